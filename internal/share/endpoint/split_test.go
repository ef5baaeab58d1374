package endpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

// splitAll returns the items and then the fields, a line each.
func splitAll(t *testing.T, body io.Reader, items string, fields ...string) ([]string, error) {
	t.Helper()
	s, err := newSplitter(items)
	for _, field := range fields {
		_, fieldErr := s.addField(field)
		err = errors.Join(err, fieldErr)
	}
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	found := findings{fields: make([]json.RawMessage, len(fields))}
	err = s.split(body, &found, func(object []byte) error {
		lines = append(lines, string(object))
		return nil
	})
	for _, field := range found.fields {
		lines = append(lines, string(field))
	}
	return lines, err
}

var splitCases = []struct{ paths, body, want string }{
	{"$.a.b[*]", `{"x":{"b":[0]},"a":{"c":[{}],"b":[{"n":1.50},2,"s",null,[3]]}}`, `{"n":1.50} {"value":2} {"value":"s"} {"value":null} {"value":[3]}`},
	{"$.a[*].b[*]", `{"a":[{"b":[{"n":1}]},{},7,{"b":[{"n":2}]}]}`, `{"n":1} {"n":2}`},
	{"$['a.b'][*]", `{"a\u002eb":{"x":{"n":1},"y":{"n":2}}}`, `{"n":1} {"n":2}`},
	{"$", "{\"n\":1}\r\n{\"n\":2}\r\n", `{"n":1} {"n":2}`},
	{"$[*]", "\uFEFF[{\r\n  \"n\": \"a\xffb\"\r\n}]", "{\"n\":\"a\uFFFDb\"}"},
	{"$.a[*] $.e $.e[1].c $.a[0].n $.none", `{"a":[{"n":1}],"e":[{},{"c":"x"}]}`, `{"n":1} [{},{"c":"x"}] "x" 1 `},
	{"/a/b", `<a><b id="1"><t>x</t><u/><t>&lt;y<![CDATA[>]]></t></b><c><b/></c><b>text</b></a>`, `{"@id":"1","t":["x","<y>"],"u":""} {"value":"text"}`},
	{"//b", "<a><c><b>\n<b>in</b>\n</b></c><b u='m'> 5 </b></a>", `{"b":"in"} {"#text":"5","@u":"m"}`},
	{"/p:a/b", `<q:a xmlns:q="q" xmlns:i="` + schemaInstance + `"><b xmlns="z"><q:n i:nil="true"/><m i:type="t">1</m></b></q:a>`, `{"m":"1","n":null}`},
	{"//b", "<?xml version='1.0' encoding='ISO-8859-1'?><b>\xe9</b>", `{"value":"é"}`},
	{"//b", "\xff\xfe<\x00b\x00>\x00\xe9\x00<\x00/\x00b\x00>\x00", `{"value":"é"}`},
	{"//b /a/@next //f //f/c //none", `<a next="7"><f> <c>x</c>y</f><b/><f>z</f></a>`, `{"value":""} "7" "xy" "x" `},
}

func TestSplit(t *testing.T) {
	for _, tc := range splitCases {
		paths := strings.Fields(tc.paths)
		for _, body := range []io.Reader{strings.NewReader(tc.body), iotest.OneByteReader(strings.NewReader(tc.body))} {
			if got, err := splitAll(t, body, paths[0], paths[1:]...); err != nil || strings.Join(got, " ") != tc.want {
				t.Errorf("%s of %s:\ngot  %s, %v\nwant %s", tc.paths, tc.body, strings.Join(got, " "), err, tc.want)
			}
		}
	}
}

func TestNoPartOfAReplyPassesForTheWhole(t *testing.T) {
	for items, body := range map[string]string{"$.a[*]": `{"a":[{"n":1},22],"b":true}`, "//b": `<?xml version="1.0"?><a><b>1</b></a>`} {
		for end := range len(body) {
			if _, err := splitAll(t, strings.NewReader(body[:end]), items); err == nil {
				t.Errorf("no error for %s", body[:end])
			}
		}
	}
	_, err := splitAll(t, strings.NewReader(`{"a":[1]}`), "$.a")
	wantError(t, err, "set endpoint.items to $.a[*]")
}

// endless repeats a text for ever.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestLimitsStopAnEndlessReply(t *testing.T) {
	for _, tc := range []struct {
		items, head, repeat string
		want                error
	}{
		{"$[*]", `[{"a":"`, "x", errTooLarge},
		{"$.a[*]", `{"`, "x", errTooLarge},
		{"$[*]", `[`, "[", errTooDeep},
		{"$[*]", `[` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), ",1", errTooDeep},
		{"$.a[*]", `{"b":`, "[", errTooDeep},
		{"//b", "<b>", "x", errTooLarge},
		{"//b", "<a>", "<a>", errTooDeep},
		{"//b", "<b>", "<c/>", errTooManyElements},
	} {
		tail := &endless{text: strings.Repeat(tc.repeat, 4096)}
		_, err := splitAll(t, io.MultiReader(strings.NewReader(tc.head), tail), tc.items)
		if !errors.Is(err, tc.want) || tail.read > maxItemBytes+1<<20 {
			t.Errorf("%.20s%s…: got %v after %d bytes", tc.head, tc.repeat, err, tail.read)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, tc := range splitCases {
		f.Add(strings.Fields(tc.paths)[0], tc.body)
	}
	f.Fuzz(func(t *testing.T, items, body string) {
		if _, err := newSplitter(items); err == nil {
			got, _ := splitAll(t, strings.NewReader(body), items)
			for _, object := range got {
				if object[0] != '{' || !json.Valid([]byte(object)) || !utf8.ValidString(object) {
					t.Fatalf("%q is no JSON object", object)
				}
			}
		}
		// For a plain list, encoding/json is the judge.
		var want []json.RawMessage
		if json.Unmarshal([]byte(body), &want) != nil || !utf8.ValidString(body) {
			return
		}
		got, err := splitAll(t, strings.NewReader(body), "$[*]")
		if errors.Is(err, errTooDeep) {
			return
		}
		if err != nil || len(got) != len(want) {
			t.Fatalf("got %d of %d items, %v", len(got), len(want), err)
		}
		for i, item := range want {
			if item[0] != '{' {
				item = fmt.Appendf(nil, `{"value":%s}`, item)
			}
			if !reflect.DeepEqual(decode([]byte(got[i])), decode(item)) {
				t.Fatalf("got %s, want %s", got[i], item)
			}
		}
	})
}

// BenchmarkGigabyteReply reads one reply over loopback. The memory is all that the Go runtime has
// taken from the system, the server's included.
func BenchmarkGigabyteReply(b *testing.B) {
	text := strings.Repeat("words ", 30)
	for _, format := range []struct{ name, items, head, item, tail string }{
		{"JSON", "$.result[*]", `{"result":[`, `{"id":1234,"state":"open",` + fmt.Sprintf(`"a":%q,"b":%[1]q,"c":{"d":%[1]q}},`, text), `{}]}`},
		{"XML", "//order", `<orders>`, `<order id="1234"><state>open</state>` + fmt.Sprintf(`<a>%s</a><b>%[1]s</b><c><d>%[1]s</d></c></order>`, text), `<order/></orders>`},
	} {
		b.Run(format.name, func(b *testing.B) {
			chunk := []byte(strings.Repeat(format.item, 100))
			chunks := 1<<30/len(chunk) + 1
			url := serve(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = io.WriteString(w, format.head)
				for range chunks {
					_, _ = w.Write(chunk)
				}
				_, _ = io.WriteString(w, format.tail)
			}))
			source, start := newRig(b, http.NotFound).open(fmt.Sprintf("url: %q, items: %q", url, format.items))
			b.SetBytes(int64(chunks * len(chunk)))
			for b.Loop() {
				var end Cursor
				err := source.Read(b.Context(), start, Sink{
					Item: func([]byte, Cursor) error { return nil },
					Page: func(page Page) error { end = page.Next; return nil },
				})
				if err != nil || end.Total != chunks*100+1 {
					b.Fatalf("%d items, %v", end.Total, err)
				}
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			if b.ReportMetric(float64(memory.Sys>>20), "peak-MB"); memory.Sys > 150<<20 {
				b.Errorf("took %d MB, and the limit is 150", memory.Sys>>20)
			}
		})
	}
}
