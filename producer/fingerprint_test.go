package producer

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
)

func fingerprintOf(t *testing.T, s config.Stream, columns []discovery.Column, edits sampleRow) uint64 {
	t.Helper()
	row := maps.Clone(fullRow)
	row["sys_updated_on"] = "2025-03-09 14:05:07"
	maps.Copy(row, edits)
	spec := sampleSpec(s, columns...)
	return mustFormat(t, spec).Draft(new(Buffer), parseRows(t, spec.Selection, row)[0]).Fingerprint
}

var stampedColumns = append(slices.Clone(sampleColumns), discovery.Column{Name: "sys_updated_on", Type: "glide_date_time"})

// Ledgers store fingerprints, so other values here would publish every row of every stream again.
func TestFingerprintIsStable(t *testing.T) {
	for want, s := range map[uint64]config.Stream{
		0xb9eb7eac409b5383: {},
		0xcf2da0ec4dd25383: {Format: config.Avro},
		0x8d1360734835a16:  {Values: config.Raw, KeyField: "number", KeyPrefix: config.PrefixInstance, Headers: []string{"state"}, DisplayValues: []string{"cost"}},
		0xfa11ed0000:       {Transforms: config.Transforms{Set: map[string]string{"n": "int(number)"}}},
		0:                  {Transforms: config.Transforms{SkipIf: "active"}},
	} {
		if got := fingerprintOf(t, s, stampedColumns, nil); got != want {
			t.Errorf("the fingerprint is %#x, want %#x", got, want)
		}
	}
}

func TestFingerprintFollowsTheMessage(t *testing.T) {
	const same, edited, changed = "same", "edited", "changed"
	transformed := func(t config.Transforms) config.Stream { return config.Stream{Transforms: t} }
	blanked := transformed(config.Transforms{Mask: map[string]string{"number": config.MaskBlank}})
	copied := transformed(config.Transforms{Set: map[string]string{"stamp": "sys_updated_on"}})
	avro, header := config.Stream{Format: config.Avro}, config.Stream{Headers: []string{"state"}}
	raw := config.Stream{Values: config.Raw}
	reversed, retyped := slices.Clone(stampedColumns), slices.Clone(stampedColumns)
	slices.Reverse(reversed)
	retyped[4].Type = "string"
	widened := append(slices.Clone(stampedColumns), discovery.Column{Name: "u_new"})
	later := sampleRow{"sys_updated_on": "2025-03-10 00:00:00"}
	for name, c := range map[string]struct {
		before, after config.Stream
		columns       []discovery.Column
		edits         sampleRow
		want          string
	}{
		"value":                {edits: sampleRow{"number": "INC002"}, want: changed},
		"swapped values":       {edits: sampleRow{"number": fullRow["description"], "description": fullRow["number"]}, want: changed},
		"timestamp":            {edits: later, want: edited},
		"copied timestamp":     {before: copied, after: copied, edits: later, want: edited},
		"order":                {columns: reversed, want: same},
		"kind":                 {columns: retyped, want: changed},
		"new empty column":     {columns: widened, edits: sampleRow{"u_new": ""}, want: same},
		"new empty raw column": {before: raw, after: raw, columns: widened, edits: sampleRow{"u_new": ""}, want: same},
		"codec":                {after: config.Stream{Format: config.Avro, References: config.ReferenceID}, want: same},
		"mask":                 {after: blanked, want: changed},
		"masked value":         {before: blanked, after: blanked, edits: sampleRow{"number": "INC002"}, want: same},
		"rename":               {after: transformed(config.Transforms{Rename: map[string]string{"number": "n"}}), want: changed},
		"key":                  {after: config.Stream{KeyField: "number"}, want: changed},
		"key prefix":           {after: config.Stream{KeyPrefix: config.PrefixInstance}, want: changed},
		"header":               {after: header, want: changed},
		"header's label":       {before: header, after: header, edits: sampleRow{"state": "2|Open"}, want: changed},
		"display value":        {before: avro, after: avro, edits: sampleRow{"caller_id": "u1|Ann Ray"}, want: changed},
		"unshown display":      {before: header, after: header, edits: sampleRow{"caller_id": "u1|Ann Ray"}, want: same},
	} {
		if c.columns == nil {
			c.columns = stampedColumns
		}
		before, after := fingerprintOf(t, c.before, stampedColumns, nil), fingerprintOf(t, c.after, c.columns, c.edits)
		if (before == after) != (c.want == same) || SameValues(before, after) != (c.want != changed) {
			t.Errorf("%s: %#x became %#x, want %s", name, before, after, c.want)
		}
	}
	if SameValues(0, 0) || SameValues(1, 1) {
		t.Error("0 and 1 must match nothing")
	}
}

func TestParseVersion(t *testing.T) {
	stamp := time.Date(2025, 3, 9, 14, 5, 7, 0, time.UTC)
	type version struct {
		stamp       time.Time
		count       int
		fingerprint uint64
	}
	for text, want := range map[string]version{
		Version(stamp, 3, 1<<63+5):         {stamp, 3, 1<<63 + 5},
		Version(time.Time{}, -1, 0xabc):    {count: -1, fingerprint: 0xabc},
		"2025-03-09T14:05:07Z/0":           {stamp: stamp},
		"deleted/2025-03-09T14:05:07.000Z": {count: -1},
		"x/-4/fffffffffffffffff":           {count: -1},
		"":                                 {count: -1},
	} {
		var got version
		got.stamp, got.count, got.fingerprint = ParseVersion(text)
		if got != want {
			t.Errorf("%q gives %v, want %v", text, got, want)
		}
	}
}
