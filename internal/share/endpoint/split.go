package endpoint

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nowstream/nowstream/internal/problem"
)

// These limits keep a reply of any size in little memory.
const (
	maxItemBytes    = 8 << 20 // also for a field, and for any single text elsewhere
	maxItemElements = 100_000 // and attributes, in one XML item
	maxDepth        = 100
)

var (
	errTooLarge = problem.Stopf("an item or another value in the reply is larger than %d MB", maxItemBytes>>20).
			Remedyf("point endpoint.items at smaller parts, or ask the endpoint for fewer fields")
	errTooManyElements = problem.Stopf("an item has more than %d elements and attributes", maxItemElements).
				Remedyf("point endpoint.items at smaller parts")
	errTooDeep = problem.Stopf("the reply is nested more than %d levels deep", maxDepth).Remedyf("ask the endpoint for a flatter form")
)

// splitter picks the items and a few fields out of a reply, in one pass.
type splitter struct {
	source string
	xml    bool
	items  path
	fields []path
}

// findings are what a reply held beside its items. They grow as it is read.
type findings struct {
	fields []json.RawMessage // nil until seen; the first match counts
	found  bool              // the list of a JSON reply's items was there, even if empty
	bytes  int64
}

func newSplitter(items string) (*splitter, error) {
	s := &splitter{source: items, xml: strings.HasPrefix(strings.TrimSpace(items), "/")}
	var err error
	s.items, err = s.parse(items, true)
	return s, err
}

// addField returns the place that the field will have in the findings.
func (s *splitter) addField(source string) (int, error) {
	field, err := s.parse(source, false)
	s.fields = append(s.fields, field)
	return len(s.fields) - 1, err
}

// split calls emit with each item as a JSON object, which is valid only during the call.
func (s *splitter) split(body io.Reader, into *findings, emit func(object []byte) error) error {
	input := &meter{source: transform.NewReader(body, unicode.BOMOverride(transform.Nop))}
	defer func() { into.bytes = input.total }()
	if s.xml {
		return (&xmlWalk{splitter: s, findings: into, input: input, emit: emit}).run()
	}
	return (&jsonWalk{splitter: s, findings: into, input: input, emit: emit}).run()
}

// meter stops a decoder that would gather one endless value. A decoder reads only when it has used
// up what it has, so all that it read since the mark belongs to the value in hand.
type meter struct {
	source      io.Reader
	total, mark int64
}

func (m *meter) startValue() { m.mark = m.total }

func (m *meter) Read(p []byte) (int, error) {
	if m.total-m.mark > maxItemBytes {
		return 0, errTooLarge
	}
	n, err := m.source.Read(p)
	m.total += int64(n)
	return n, err
}

func appendQuoted[Text string | []byte](out []byte, s Text) []byte {
	out, _ = jsontext.AppendQuote(out, s) // invalid UTF-8 is reported, and replaced
	return out
}
