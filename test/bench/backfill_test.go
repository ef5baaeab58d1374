package bench

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/test/e2e"
)

const backfillRows = 100_000

// shape is what a backfill's messages look like.
type shape struct {
	name, label string
	format      string
	headers     []string
	ratio       float64
}

var shapes = []shape{
	{name: "json", label: "JSON", format: "json", ratio: 5},
	{name: "avro", label: "Avro", format: "avro", ratio: 3},
	{name: "headers", label: "JSON with headers", format: "json", headers: []string{"caller_id", "assignment_group", "state", "priority"}, ratio: 3},
}

func (sh shape) settings() []string {
	return []string{"NOWSTREAM_FORMAT=" + sh.format, "NOWSTREAM_HEADERS=" + strings.Join(sh.headers, ",")}
}

// BenchmarkBackfill compares rows per CPU-second with the baseline's. The two take turns, so that both meet the same machine.
func BenchmarkBackfill(b *testing.B) {
	for _, sh := range shapes {
		b.Run(sh.name, func(b *testing.B) {
			s := incidents(b, backfillRows).With(sh.settings()...).With("SERVICENOW_GZIP=false")
			ours, theirs, peakMB := compare(s, sh, *runs)
			rate := Figure{Panel: "Backfill of 90 columns", Name: sh.label, Value: ours, Unit: "rows/CPU-s", AtLeast: 20_000}
			report(b, rate)
			report(b, Figure{Panel: rate.Panel, Name: sh.label + ", baseline", Value: theirs, Unit: rate.Unit})
			report(b, Figure{Name: sh.label + ", ratio", Value: ours / theirs, Unit: "times the baseline", AtLeast: sh.ratio})
			report(b, Figure{Name: sh.label + ", peak memory", Value: peakMB, Unit: "MB", AtMost: 150})
		})
	}
}

// BenchmarkGzip is the same with compressed replies. It has no target, and so makes do with one run.
func BenchmarkGzip(b *testing.B) {
	for _, sh := range shapes {
		b.Run(sh.name, func(b *testing.B) {
			ours, theirs, _ := compare(incidents(b, backfillRows).With(sh.settings()...), sh, 1)
			report(b, Figure{Name: sh.label + ", gzip", Value: ours, Unit: "rows/CPU-s"})
			report(b, Figure{Name: sh.label + ", gzip, baseline", Value: theirs, Unit: "rows/CPU-s"})
			report(b, Figure{Name: sh.label + ", gzip, ratio", Value: ours / theirs, Unit: "times the baseline"})
		})
	}
}

// BenchmarkCodec shows what each setting of kafka.compression costs and saves.
func BenchmarkCodec(b *testing.B) {
	for _, codec := range []string{"none", "snappy", "lz4", "zstd", "gzip"} {
		b.Run(codec, func(b *testing.B) {
			s := afresh(incidents(b, backfillRows)).With("SERVICENOW_GZIP=false", "KAFKA_COMPRESSION="+codec)
			defer s.Broker.Close()
			cpu, _ := nowstream(s, "run", "--once").cost(b)
			checkCopy(s, "incident")
			logs, err := kadm.NewClient(s.Client()).DescribeAllLogDirs(context.Background(), nil)
			must(b, err)
			var stored int64
			for _, dirs := range logs {
				stored += dirs.Size()
			}
			report(b, Figure{Name: "Codec " + codec, Value: backfillRows / cpu, Unit: "rows/CPU-s"})
			report(b, Figure{Name: "Codec " + codec + ", stored", Value: float64(stored) / backfillRows, Unit: "bytes/row"})
		})
	}
}

// compare returns the medians of both sides' rows per CPU-second, and of nowstream's peak memory.
func compare(site *e2e.Site, sh shape, runs int) (ours, theirs, peakMB float64) {
	var ourRates, theirRates, peaks samples
	for range runs {
		s := afresh(site)
		cpu, peak := nowstream(s, "run", "--once").cost(s.T)
		checkCopy(s, "incident", sh.headers...)
		s.Broker.Close()
		ourRates.add(backfillRows / cpu)
		peaks.add(peak)

		s = afresh(site)
		cpu, _ = baseline(s, sh)().cost(s.T)
		checkCopy(s, "incident", sh.headers...)
		s.Broker.Close()
		theirRates.add(backfillRows / cpu)
	}
	return ourRates.median(), theirRates.median(), peaks.median()
}

// baseline creates the topic, and returns what starts the baseline.
func baseline(s *e2e.Site, sh shape) func() process {
	_, err := kadm.NewClient(s.Client()).CreateTopic(context.Background(), -1, -1, nil, s.Topic("incident"))
	must(s.T, err)
	args := []string{"-table", "incident", "-topic", s.Topic("incident"), "-headers", strings.Join(sh.headers, ",")}
	if sh.format == "avro" {
		args = append(args, "-avro")
	}
	// nowstream has just run, and the instance remembers what it asked for.
	for _, r := range slices.Backward(s.Instance.Requests()) {
		if r.Table == "incident" && r.Rows == pageSize && r.DisplayValues > 0 {
			args = append(args, "-display", r.Params.Get("sysparm_fields"))
			break
		}
	}
	path := program(s.T, "baseline")
	return func() process { return measure(e2e.StartProgram(s.T, s.Settings, path, args...)) }
}
