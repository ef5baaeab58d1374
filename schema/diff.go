package schema

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/config"
)

// column is a field of a registered schema, with its type in that format's words.
type column struct{ name, kind string }

// changes lists how the columns of one schema differ from those of an earlier one, in words.
func changes(earlier, later sr.Schema) []string {
	if earlier.Type != later.Type {
		return []string{fmt.Sprintf("the schema's type changed from %s to %s", earlier.Type, later.Type)}
	}
	before := columnsOf(earlier)
	oldKinds := make(map[string]string, len(before))
	for _, c := range before {
		oldKinds[c.name] = c.kind
	}
	var list []string
	for _, c := range columnsOf(later) {
		if oldKind, ok := oldKinds[c.name]; !ok {
			list = append(list, fmt.Sprintf("%s added as %s", c.name, c.kind))
		} else if oldKind != c.kind {
			list = append(list, fmt.Sprintf("%s changed from %s to %s", c.name, oldKind, c.kind))
		}
		delete(oldKinds, c.name)
	}
	for _, c := range before {
		if _, ok := oldKinds[c.name]; ok {
			list = append(list, c.name+" removed")
		}
	}
	return list
}

func columnsOf(schema sr.Schema) []column {
	for name, f := range formats {
		if s := (config.Stream{Format: name}); s.NeedsRegistry() && s.SchemaType() == schema.Type {
			return f.columns(schema.Schema)
		}
	}
	return nil
}
