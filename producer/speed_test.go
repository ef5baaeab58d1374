package producer

import (
	"fmt"
	"maps"
	"testing"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/test/testtool"
)

var hotStreams = map[string]config.Stream{
	"json":    {},
	"avro":    {Format: config.Avro},
	"headers": {KeyPrefix: config.PrefixInstance, KeyField: "number_0", Headers: []string{"state_3", "caller_id_10"}},
}

// widePage returns a function that encodes a page of rows with 90 columns of every kind.
func widePage(t testing.TB, s config.Stream, size int) func() {
	columns, template := sampleColumns[:1:1], sampleRow{}
	for i := range 89 {
		like := sampleColumns[1+i%(len(sampleColumns)-1)]
		column := discovery.Column{Name: fmt.Sprint(like.Name, "_", i), Type: like.Type, Choice: like.Choice}
		columns, template[column.Name] = append(columns, column), fullRow[like.Name]
	}
	var samples []sampleRow
	for i := range size {
		row := sampleRow{"sys_id": fmt.Sprintf("%032x", i)}
		maps.Copy(row, template)
		samples = append(samples, row)
	}
	spec := sampleSpec(s, columns...)
	f, rows := mustFormat(t, spec), parseRows(t, spec.Selection, samples...)
	var buf Buffer
	return func() {
		buf.Reset()
		for _, row := range rows {
			if record, err := f.Draft(&buf, row).Encode(sampleChange); record == nil {
				t.Fatal(err)
			}
		}
	}
}

func TestMessageDoesNotAllocate(t *testing.T) {
	if testtool.UnderRace() {
		t.Skip("the race detector has sync.Pool drop items at random")
	}
	for name, s := range hotStreams {
		const rows = 50
		want := 0.0
		if s.KeyField != "" {
			want = rows // Draft.Key, which the ledger keeps
		}
		if allocations := testing.AllocsPerRun(10, widePage(t, s, rows)); allocations != want {
			t.Errorf("%s: %v allocations a page", name, allocations)
		}
	}
}

func BenchmarkMessage(b *testing.B) {
	const size = 500
	measure := func(s config.Stream) func(*testing.B) {
		return func(b *testing.B) {
			encode := widePage(b, s, size)
			encode()
			b.ReportAllocs()
			for b.Loop() {
				encode()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/row")
		}
	}
	for name, s := range hotStreams {
		b.Run(name, measure(s))
	}
	b.Run("transforms", measure(config.Stream{Transforms: config.Transforms{
		SkipIf:  "state_3 == 7",
		Set:     map[string]string{"code": "lower(number_0)"},
		Mask:    map[string]string{"caller_id_10": config.MaskHash},
		MaskKey: config.NewSecret("key"),
	}}))
}
