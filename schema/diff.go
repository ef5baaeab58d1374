package schema

import (
	"fmt"
	"strings"

	"github.com/hamba/avro/v2"
)

// changes lists how the fields of one record schema differ from those of an earlier one, in words.
func changes(earlier, later string) []string {
	before, after := recordFields(earlier), recordFields(later)
	oldTypes := make(map[string]string, len(before))
	for _, f := range before {
		oldTypes[f.Name()] = describe(f.Type())
	}
	var list []string
	for _, f := range after {
		newType := describe(f.Type())
		if oldType, ok := oldTypes[f.Name()]; !ok {
			list = append(list, fmt.Sprintf("%s added as %s", f.Name(), newType))
		} else if oldType != newType {
			list = append(list, fmt.Sprintf("%s changed from %s to %s", f.Name(), oldType, newType))
		}
		delete(oldTypes, f.Name())
	}
	for _, f := range before {
		if _, ok := oldTypes[f.Name()]; ok {
			list = append(list, f.Name()+" removed")
		}
	}
	return list
}

// recordFields is empty unless the text is an Avro record; someone else may have registered anything under a subject.
func recordFields(text string) []*avro.Field {
	// The shared cache would resolve a name to whichever schema last defined it.
	parsed, _ := avro.ParseWithCache(text, "", &avro.SchemaCache{})
	if record, ok := parsed.(*avro.RecordSchema); ok {
		return record.Fields()
	}
	return nil
}

// describe names a field's type, leaving out the null that nearly every field allows.
func describe(s avro.Schema) string {
	switch s := s.(type) {
	case *avro.UnionSchema:
		var names []string
		for _, branch := range s.Types() {
			if branch.Type() != avro.Null {
				names = append(names, describe(branch))
			}
		}
		return strings.Join(names, " or ")
	case *avro.RefSchema:
		return s.Schema().Name()
	case avro.NamedSchema:
		return s.Name()
	case avro.LogicalTypeSchema:
		if logical := s.Logical(); logical != nil {
			return string(logical.Type())
		}
	}
	return string(s.Type())
}
