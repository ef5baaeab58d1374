package servicenow

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

var sampleReplies = []string{
	`{"result":[]}`,
	`{"result":[{"sys_id":"1","name":"a","password":"SECRET"},{"sys_id":"2","password":"SECRET","name":"b"},{"name":"c","sys_id":"3"},{}]}`,
	`{"result":[{"sys_id":"1","name":"q\"\\\/\n\u00e9\ud83d\ude00\ud800","n\u006fte":"é` + "\xff\xc3" + `"}]}`,
	` { "x" : [1,{"y":null}], "result" : [ { "sys_id" : 7 , "name" : null , "note" : true, "other":{"a":[-1.5e3]} } ] } `,
	`{"result":[{"sys_id":{"display_value":"1","value":"1"},"name":{"link":"l","v\u0061lue":"v","display_value":"d"},"note":{"display_value":null},"name":"w"}]}`,
	`{"result":[{"sys_id":"1"},""],"error":{"message":"Transaction cancelled"},"status":"failure"}`,
	// As an instance writes them. The fast path leaves the last row to the decoder.
	`{"result":[{"sys_id":"1","name":"a long enough \"text\"\\ \u00E9\ud800\t","other":"\/é` + "\xff\x7f" + `","note":null},` +
		`{"sys_id":"2","name":"é` + "\xc3" + ` !#[]","note":""},{"sys_id":"3","name":"last"}]}`,
	`{"result":[{"sys_id":{"display_value":"1","value":"1"},"other":{"value":"x"},"name":{"value":null,"display_value":"d\n"},"note":"n"},` +
		`{"sys_id":"2","name":{"display_value":"d"},"name":"w","note":{"value":"v"}},{"sys_id":"3","name":"last"}]}`,
}

func parsedColumns(display bool) *Selection {
	selection := Select(Source{Table: "t"}, "name", "note")
	selection.Display = display
	return selection
}

func FuzzParsePage(f *testing.F) {
	for _, reply := range sampleReplies {
		f.Add([]byte(reply), true)
	}
	f.Fuzz(compareWithEncodingJSON)
}

func TestParsePageAgreesWithEncodingJSONOnDamagedReplies(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		reply := []byte(sampleReplies[random.IntN(len(sampleReplies))])
		for range random.IntN(3) {
			donor := sampleReplies[random.IntN(len(sampleReplies))]
			graft, at := donor[random.IntN(len(donor)):], random.IntN(len(reply)+1)
			reply = slices.Replace(reply, at, min(len(reply), at+random.IntN(4)), []byte(graft[:min(len(graft), random.IntN(12))])...)
		}
		compareWithEncodingJSON(t, reply, random.IntN(2) == 0)
	}
}

func TestParsePageAcrossTheEndsOfItsWindow(t *testing.T) {
	row := `{"sys_id":"1","name":{"display_value":"\u00e9\n","value":"é"},"other":"o","note":null},`
	rows := strings.Repeat(row, len(window{})/len(row)+2)
	for _, padding := range append(rand.New(rand.NewPCG(1, 2)).Perm(len(row)), len(window{})) {
		reply := resultStart + `{"sys_id":"0","name":"` + strings.Repeat("x", padding) + `"},` + rows + `{}]}`
		compareWithEncodingJSON(t, []byte(reply), true)
	}
	broken := resultStart + rows + `?`
	if _, err := parsePage(strings.NewReader(broken), parsedColumns(true)); !strings.HasSuffix(err.Error(), fmt.Sprint("at byte ", len(broken)-1)) {
		t.Errorf("a reply that breaks at byte %d: %v", len(broken)-1, err)
	}
}

// parsedField is a field as the tests compare it.
type parsedField struct{ value, display string }

func compareWithEncodingJSON(t *testing.T, reply []byte, display bool) {
	selection := parsedColumns(display)
	want, valid := rowsByEncodingJSON(reply, selection)
	page, err := parsePage(iotest.HalfReader(bytes.NewReader(reply)), selection)
	if (err == nil) != valid || err != nil && !errors.Is(err, transport.ErrBadReply) {
		t.Fatalf("%q: error %v, but valid is %t", reply, err, valid)
	}
	if err != nil {
		return
	}
	defer page.Release()
	var got []map[string]parsedField
	for _, row := range page.Rows {
		fields := map[string]parsedField{}
		for i, name := range selection.Fields {
			if row.Has(i) {
				fields[name] = parsedField{string(row.Value(i)), string(row.Display(i))}
			}
			var text string
			if value, plain := row.PlainValue(i); plain && (json.Unmarshal([]byte(`"`+string(value)+`"`), &text) != nil || text != string(row.Value(i))) {
				t.Fatalf("%q: %q is taken to need no escapes", reply, row.Value(i))
			}
		}
		got = append(got, fields)
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%q:\n got %q\nwant %q", reply, got, want)
	}
}

func rowsByEncodingJSON(reply []byte, selection *Selection) (rows []map[string]parsedField, valid bool) {
	if !json.Valid(reply) {
		return nil, false
	}
	for _, top := range membersOf(reply) {
		if top.name == "error" {
			return nil, false
		} else if top.name != "result" {
			continue
		}
		var items []json.RawMessage
		if top.value[0] != '[' || json.Unmarshal(top.value, &items) != nil {
			return nil, false
		}
		valid = true
		for _, item := range items {
			row, flat := rowByEncodingJSON(item, selection)
			if !flat {
				return nil, false
			}
			if valid = valid && item[0] == '{'; row["sys_id"].value != "" {
				rows = append(rows, row)
			}
		}
	}
	return rows, valid
}

func rowByEncodingJSON(item []byte, selection *Selection) (row map[string]parsedField, flat bool) {
	row = map[string]parsedField{}
	for _, field := range membersOf(item) {
		if selection.Index(field.name) < 0 {
			continue
		}
		parts := []jsonMember{{"value", field.value}}
		if field.value[0] == '{' {
			parts = membersOf(field.value)
		}
		var parsed parsedField
		for _, part := range parts {
			var text string
			if part.value[0] == '{' || part.value[0] == '[' {
				return nil, false
			} else if json.Unmarshal(part.value, &text) != nil {
				text = string(part.value)
			}
			if part.name == "value" {
				parsed.value = text
			} else if part.name == "display_value" && selection.Display {
				parsed.display = text
			}
		}
		row[field.name] = parsed
	}
	return row, true
}

type jsonMember struct {
	name  string
	value json.RawMessage
}

// membersOf lists the members of valid JSON in order, repeats included. What is no object has none.
func membersOf(valid []byte) (members []jsonMember) {
	decoder := json.NewDecoder(bytes.NewReader(valid))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil
	}
	for decoder.More() {
		name, _ := decoder.Token()
		member := jsonMember{name: name.(string)}
		_ = decoder.Decode(&member.value)
		members = append(members, member)
	}
	return members
}

// endlessReply repeats a text for ever, and counts how much of it was read.
type endlessReply struct {
	text string
	read int
}

func (e *endlessReply) Read(buf []byte) (int, error) {
	n := copy(buf, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

// What has not been read cannot be held, so the bytes read bound both time and memory.
func TestParsePageRefusesWhatPassesALimit(t *testing.T) {
	const chunk = 64 << 10
	for name, c := range map[string]struct {
		start, repeated, cause string
		mostRead               int
	}{
		"a value":            {`{"result":[{"name":"`, "x", "larger than 32 MiB", maxRowBytes + 2*chunk},
		"an unlisted value":  {`{"result":[{"other":"`, "x", "larger than 32 MiB", maxRowBytes + 2*chunk},
		"an error":           {`{"error":{"message":"`, "x", "holds an error", maxRowBytes + 2*chunk},
		"white space":        {`{"result":[`, " ", "larger than 32 MiB", maxRowBytes + 2*chunk},
		"nesting in a field": {`{"result":[{"name":`, `{"value":`, "nested too deeply", 2 * chunk},
		"nesting elsewhere":  {`{"result":[{"other":`, "[", "broken JSON", 2 * chunk},
	} {
		rest := &endlessReply{text: strings.Repeat(c.repeated, chunk/len(c.repeated))}
		_, err := parsePage(io.MultiReader(strings.NewReader(c.start), rest), parsedColumns(false))
		if !errors.Is(err, transport.ErrBadReply) || !strings.Contains(err.Error(), c.cause) || rest.read > c.mostRead {
			t.Errorf("%s: %v after %d bytes; want %q within %d", name, err, rest.read, c.cause, c.mostRead)
		}
	}
}

func TestParsePageHoldsLittleOfALargeReply(t *testing.T) {
	row := `{"sys_id":"1","name":"` + strings.Repeat("x", 100_000) + `"},`
	reply := func(rows io.Reader) io.Reader {
		return io.MultiReader(strings.NewReader(`{"result":[`), rows, strings.NewReader(`{}]}`))
	}
	page, err := parsePage(reply(io.LimitReader(&endlessReply{text: row}, int64(1000*len(row)))), parsedColumns(false))
	if err != nil {
		t.Fatal(err)
	}
	if !page.clipped || len(page.Rows) == 0 || page.Bytes() > maxPageBytes+len(row) {
		t.Errorf("of 100 MB, %d rows in %d bytes are kept (clipped: %t)", len(page.Rows), page.Bytes(), page.clipped)
	}

	metered := &meteredReader{Reader: &endlessReply{text: row}}
	for buf := make([]byte, len(row)); err == nil; metered.startRow() {
		_, err = metered.Read(buf)
	}
	if !strings.Contains(err.Error(), "larger than 1024 MiB") || metered.total > maxReplyBytes+len(row) {
		t.Errorf("endless rows: %v after %d bytes", err, metered.total)
	}
}

func TestParseTimeAgreesWithTheStandardLayout(t *testing.T) {
	for _, text := range []string{
		"2024-02-29 23:59:59", "0001-01-01 00:00:00", "2023-02-29 00:00:00", "2024-01-01 24:00:00", "2024-01-01T00:00:00",
		"2024-01-01 1:02:03", "2024-01-01 1:02:03Z", "2024-01-01 01:02:03.5", "2024-01-01", "",
	} {
		if want, _ := time.Parse(time.DateTime, text); parseTime([]byte(text)) != want {
			t.Errorf("%q: got %v, want %v", text, parseTime([]byte(text)), want)
		}
	}
}
