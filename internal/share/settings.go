package share

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/config"
)

var (
	// tuning lists the settings that may change in the middle of a run, since no message of a share depends on them.
	tuning = []string{
		"jobs", "page_size", "backfill_window", "schedule", "worker", "active",
		"poll_interval", "sweep_interval", "reconcile_interval", "reconcile_max_delete_percent", "delete_format", "on_filter_exit",
	}
	// selecting lists the settings that decide which rows a run covers.
	selecting = []string{"instance", "table", "filter", "start", "timestamp_field", "ids", "skip_if", "archive", "as"}
	// alwaysDigested lists, by block, the nested settings of format 1, whose digest took them in even at their default.
	// Never add to it: a newer setting counts only once it is changed, so that older runs still resume.
	alwaysDigested = map[string]string{
		"Endpoint":         "url method query headers body items inputs paging variables reply next_page_if errors login secret_headers tls allow_http",
		"EndpointInput":    "default check",
		"EndpointPaging":   "preset param size size_param first next",
		"EndpointVariable": "first next",
		"EndpointError":    "status field equals action",
		"Login":            "username password client_id client_secret refresh_token token_url scope api_key bearer_token jwt",
		"JWT":              "key_file key_id subject algorithm",
		"TLS":              "enabled ca_file cert_file key_file",
	}
)

// digests holds a hash of each setting by its key, so that a cursor can tell which differ without holding any.
type digests map[string]string

// runSettings is what a run must keep from its beginning to its end.
type runSettings struct {
	digests   digests
	atDefault map[string]bool
	// keyCheck stands for the mask's key, which the digests know only as set or unset.
	keyCheck string
}

func (s *Share) runSettings() (runSettings, error) {
	settings := s.settings
	settings.IDs = nil
	var document yaml.Node
	var values map[string]any
	err := document.Encode(settings)
	if err == nil {
		err = document.Decode(&values)
	}
	if err != nil {
		return runSettings{}, fmt.Errorf("note the settings of share %s: %w", settings.Name, err)
	}
	all := digestsOf(values, s.settings.AtDefault())
	for key, text := range map[string]string{"instance": s.cfg.ServiceNow.URL, "ids": strings.Join(s.settings.IDs, ","), "inputs": fmt.Sprint(s.options.Inputs), "privacy": fmt.Sprint(s.privacyRules())} {
		if !isUnset(text) {
			all.digests[key] = digest(text)
		}
	}
	all.keyCheck, err = s.keyCheck()
	return all, err
}

// privacyRules are none for an endpoint, whose items have no source column.
func (s *Share) privacyRules() map[string]string {
	if s.settings.Endpoint != nil {
		return nil
	}
	return s.cfg.Privacy
}

// digestsOf takes the settings as decoded YAML.
func digestsOf(values map[string]any, atDefault []config.Place) runSettings {
	all := runSettings{digests: digests{}, atDefault: map[string]bool{}}
	for _, place := range atDefault {
		key := place.Path[len(place.Path)-1]
		if len(place.Path) == 1 {
			all.atDefault[key] = true
		} else if !slices.Contains(strings.Fields(alwaysDigested[place.Block]), key) {
			remove(values, place.Path)
		}
	}
	for key, value := range values {
		text := fmt.Sprint(value)
		// A switch that is on by default says something when it is off.
		switchedOff := !all.atDefault[key] && (text == "false" || text == "0")
		if !slices.Contains(tuning, key) && (switchedOff || !isUnset(text)) {
			all.digests[key] = digest(text)
		}
	}
	return all
}

func isUnset(text string) bool {
	return slices.Contains([]string{"", "<nil>", "[]", "map[]", "false", "0"}, text)
}

// remove deletes the key at the end of a path from decoded YAML.
func remove(value any, path []string) {
	switch inner := value.(type) {
	case map[string]any:
		if len(path) == 1 {
			delete(inner, path[0])
		} else {
			remove(inner[path[0]], path[1:])
		}
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil {
			remove(inner[i], path[1:])
		}
	}
}

func digest(text string) string { return strconv.FormatUint(xxhash.Sum64String(text), 36) }

// changedSince names the settings that an unfinished run began with and that are no longer the same.
func (s runSettings) changedSince(at position) []string {
	both := maps.Clone(s.digests)
	maps.Copy(both, at.Settings)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(key string) bool {
		was, stored := at.Settings[key]
		switch {
		case key == "mask_key" && at.KeyCheck != "" && at.KeyCheck != s.keyCheck:
			return false
		case !stored: // the release that began the run may not have had the setting
			return s.atDefault[key]
		}
		return was == s.digests[key] || slices.Contains(tuning, key)
	})
}

// scope is the same for runs that cover the same rows.
func (d digests) scope() string {
	var text strings.Builder
	for _, key := range selecting {
		text.WriteString(d[key] + ",")
	}
	return digest(text.String())
}
