package producer

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files")

var sampleInstance = config.ServiceNow{URL: "https://acme.service-now.com", InstanceName: "acme"}

var sampleChange = Change{Action: config.Update, Origin: "live", Version: "v7", At: time.UnixMilli(1741529107123)}

var sampleColumns = []discovery.Column{
	{Name: "sys_id", Type: "GUID"},
	{Name: "number", Type: "string"},
	{Name: "description", Type: "string"},
	{Name: "active", Type: "boolean"},
	{Name: "state", Type: "integer", Choice: true},
	{Name: "score", Type: "float"},
	{Name: "hours", Type: "decimal"},
	{Name: "cost", Type: "currency"},
	{Name: "due", Type: "glide_date"},
	{Name: "opened_at", Type: "glide_date_time"},
	{Name: "starts", Type: "glide_time"},
	{Name: "caller_id", Type: "reference", Reference: "sys_user"},
	{Name: "caller_id.email", Type: "email"},
	{Name: "assigned_to", Type: "reference", Reference: "sys_user"},
}

// sampleRow gives each column as "value" or "value|display value".
type sampleRow map[string]string

var (
	fullRow = sampleRow{
		"sys_id": "a1", "number": "INC001", "description": "say \"hi\"\n<b>é</b>", "active": "true", "state": "2|In Progress",
		"score": "1.5", "hours": "-12.30", "cost": "12.50|$12.50", "due": "2025-03-09", "opened_at": "2025-03-09 14:05:07",
		"starts": "1970-01-01 08:30:00", "caller_id": "u1|Ann Lee", "caller_id.email": "ann@example.com", "assigned_to": "gone|",
	}
	emptyRow = sampleRow{"sys_id": "a2", "number": "", "active": "", "state": "", "due": "|UNKNOWN", "caller_id": ""}
	unfitRow = sampleRow{
		"sys_id": "a3", "active": "maybe", "state": "1,200", "score": "NaN", "hours": "0.0000000001",
		"due": "2025-02-30", "opened_at": "yesterday", "starts": "25:00:00",
	}
)

func sampleSpec(s config.Stream, columns ...discovery.Column) Spec {
	if columns == nil {
		columns = sampleColumns
	}
	s.Table, s.Name = "incident", "incidents"
	spec := Spec{Stream: s, Instance: sampleInstance, Topic: "servicenow.incident", Known: map[string]discovery.Column{}, EditColumns: []string{"sys_updated_on"}}
	var names []string
	for _, column := range columns {
		spec.Known[column.Name], names = column, append(names, column.Name)
		if !slices.Contains(s.ExcludeFields, column.Name) {
			spec.Columns = append(spec.Columns, column)
		}
	}
	spec.Selection = servicenow.Select(servicenow.Source{Table: s.Table}, names...)
	spec.Selection.Display = NeedsDisplay(s, spec.Columns, spec.Known)
	return spec
}

func mustFormat(t testing.TB, spec Spec) *Format {
	t.Helper()
	f, err := NewFormat(spec)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// parseRows passes the rows through the real client, which alone can make a Row.
func parseRows(t testing.TB, selection *servicenow.Selection, rows ...sampleRow) []servicenow.Row {
	t.Helper()
	var result []map[string]any
	for _, row := range rows {
		object := map[string]any{}
		for name, text := range row {
			value, display, differs := strings.Cut(text, "|")
			if !differs {
				display = value
			}
			if object[name] = value; selection.Display {
				object[name] = map[string]string{"value": value, "display_value": display}
			}
		}
		result = append(result, object)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Total-Count", strconv.Itoa(len(rows)))
		_ = json.NewEncoder(w).Encode(map[string]any{"result": result})
	}))
	defer server.Close()
	client, err := servicenow.New(config.ServiceNow{URL: server.URL, APIPath: "/api/now", MaxConnections: 1, Timeout: time.Minute},
		transport.Options{Foreign: true, Once: true})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	page, err := client.Pager(len(rows)+1).Page(context.Background(), servicenow.Scan{Select: selection}, nil)
	if err != nil || len(page.Rows) != len(rows) {
		t.Fatalf("parse %d rows: %+v, %v", len(rows), page, err)
	}
	return page.Rows
}

func encodeRows(t testing.TB, spec Spec, rows ...sampleRow) []*kgo.Record {
	t.Helper()
	f := mustFormat(t, spec)
	var buf Buffer
	var records []*kgo.Record
	for _, row := range parseRows(t, spec.Selection, rows...) {
		draft := f.Draft(&buf, row)
		record, err := draft.Encode(sampleChange)
		if err != nil {
			t.Fatal(err)
		}
		if record != nil && string(record.Key) != cmp.Or(draft.Key, f.keyPrefix+row.ID()) {
			t.Fatalf("the draft has the key %q, and the message %q", draft.Key, record.Key)
		}
		records = append(records, record)
	}
	return records
}

func headerText(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name && h.Value != nil {
			return string(h.Value)
		}
	}
	return "<none>"
}

func transcript(records ...*kgo.Record) string {
	var text strings.Builder
	for _, record := range records {
		text.WriteString("topic " + record.Topic + "\nkey " + string(record.Key) + "\n")
		for _, h := range record.Headers {
			text.WriteString("header " + h.Key + " " + strconv.Quote(string(h.Value)) + "\n")
		}
		switch {
		case record.Value == nil:
			text.WriteString("tombstone\n\n")
		case json.Valid(record.Value):
			text.WriteString("value " + string(record.Value) + "\n\n")
		default:
			text.WriteString("bytes " + strconv.QuoteToASCII(string(record.Value)) + "\n\n")
		}
	}
	return text.String()
}

func matchGolden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *updateGolden {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil || strings.ReplaceAll(string(want), "\r\n", "\n") != got {
		t.Errorf("%s differs (%v); consumers depend on it. Got:\n%s", path, err, got)
	}
}
