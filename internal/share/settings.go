package share

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.yaml.in/yaml/v3"
)

var (
	// tuning lists the settings that may change in the middle of a run, since no message depends on them.
	tuning = []string{
		"jobs", "page_size", "backfill_window", "schedule", "worker", "active",
		"poll_interval", "sweep_interval", "reconcile_interval", "reconcile_max_delete_percent",
	}
	// selecting lists the settings that decide which rows a run covers.
	selecting = []string{"instance", "table", "filter", "start", "timestamp_field", "ids", "skip_if", "archive", "as"}
)

// digests holds a hash of each setting by its key, so that a cursor can tell which differ without holding any.
type digests map[string]string

func (s *Share) digests() (digests, error) {
	settings := s.settings
	settings.IDs = nil
	var document yaml.Node
	var values map[string]any
	err := document.Encode(settings)
	if err == nil {
		err = document.Decode(&values)
	}
	if err != nil {
		return nil, fmt.Errorf("note the settings of share %s: %w", settings.Name, err)
	}
	values["instance"], values["ids"], values["inputs"] = s.cfg.ServiceNow.URL, strings.Join(s.settings.IDs, ","), s.options.Inputs
	all := digests{}
	for key, value := range values {
		// Leaving out what is unset lets a release with a new setting resume an older one's run.
		if text := fmt.Sprint(value); !slices.Contains(tuning, key) && !slices.Contains([]string{"", "<nil>", "[]", "map[]", "false", "0"}, text) {
			all[key] = digest(text)
		}
	}
	return all, nil
}

func digest(text string) string { return strconv.FormatUint(xxhash.Sum64String(text), 36) }

// differences names the settings that are not the same in both.
func (d digests) differences(other digests) []string {
	both := maps.Clone(d)
	maps.Copy(both, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool { return d[key] == other[key] })
}

// scope is the same for runs that cover the same rows.
func (d digests) scope() string {
	var text strings.Builder
	for _, key := range selecting {
		text.WriteString(d[key] + ",")
	}
	return digest(text.String())
}
