//go:build interop && linux

package interop_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	fullRow = "f0000000000000000000000000000001"
	zeroRow = "f0000000000000000000000000000002"
	nullRow = "f0000000000000000000000000000003"
	// lastRow ends every topic, and is the only one with lastPriority.
	lastRow      = "f0000000000000000000000000000004"
	lastPriority = "9"
)

// columnType is what the docs promise for some of the dictionary's types.
type columnType struct {
	dictionary       []string
	connect, iceberg string
	// The values of fullRow and zeroRow, as the Table API spells them.
	full, zero string
}

const connectData = "org.apache.kafka.connect.data."

var (
	booleans = &columnType{[]string{"boolean"}, "boolean", "boolean", "true", "false"}
	integers = &columnType{[]string{"integer", "longint", "auto_increment", "order_index"}, "int64", "long", "-9007199254740993", "0"}
	floats   = &columnType{[]string{"float", "percent_complete"}, "float64", "double", "-0.125", "0"}
	decimals = &columnType{[]string{"decimal"}, connectData + "Decimal", "decimal(38, 9)", "-123456.123456789", "0"}
	dates    = &columnType{[]string{"glide_date", "date"}, connectData + "Date", "date", "1969-07-20", "1970-01-01"}
	moments  = &columnType{[]string{"glide_date_time", "due_date", "datetime", "calendar_date_time"}, connectData + "Timestamp", "timestamptz", "2038-03-09 14:05:07", "1970-01-01 00:00:00"}
	clocks   = &columnType{[]string{"glide_time", "glide_utc_time"}, connectData + "Time", "time", "1970-01-01 14:05:07", "1970-01-01 00:00:00"}
	texts    = &columnType{[]string{"string"}, "string", "string", "Café ☕ \"closed\"\n\\", "0"}
	// These two are text, except with values: native.
	durations = &columnType{[]string{"glide_duration", "timer"}, "string", "string", "1970-01-02 18:31:09", "1970-01-01 00:00:00"}
	money     = &columnType{[]string{"currency", "price"}, "string", "string", "1234.5", "0"}

	columnTypes = []*columnType{booleans, integers, floats, decimals, dates, moments, clocks, texts, durations, money}
)

var (
	addedColumns  = []simulator.Column{{Name: "u_added_float", Type: "float"}, {Name: "u_added_decimal", Type: "decimal"}}
	droppedColumn = simulator.Column{Name: "u_dropped", Type: "integer"}
	// wholeThenFraction are the first values of the added columns. A sink that took the first for an integer would store the second as 21.
	wholeThenFraction = []string{"3", "21.75"}
)

// specimens are rows with a column u_<type> of each type.
func specimens() map[string]simulator.Row {
	rows := map[string]simulator.Row{fullRow: {droppedColumn.Name: "7"}, zeroRow: {}, nullRow: {}}
	for _, c := range columnTypes {
		for _, name := range c.dictionary {
			rows[fullRow]["u_"+name], rows[zeroRow]["u_"+name], rows[nullRow]["u_"+name] = c.full, c.zero, ""
		}
	}
	return rows
}

func (h *history) addSpecimens() {
	for _, c := range h.Instance.Columns("incident") {
		h.columns[c.Name] = c.Type
	}
	// Ahead of the others, so that its loss would shift them if Protobuf's fields were numbered afresh.
	h.addColumn(droppedColumn)
	for _, c := range columnTypes {
		for _, name := range c.dictionary {
			h.addColumn(simulator.Column{Name: "u_" + name, Type: name})
		}
	}
	for id, row := range specimens() {
		h.Instance.Insert("incident", row, simulator.WithID(id))
	}
}

func (h *history) addColumn(c simulator.Column) {
	h.Instance.AddColumn("incident", c)
	h.columns[c.Name] = c.Type
}

func (h *history) typeOf(column string) *columnType {
	for _, c := range columnTypes {
		if slices.Contains(c.dictionary, h.columns[column]) {
			return c
		}
	}
	return texts
}

// values are a row as a tool printed it.
type values map[string]json.RawMessage

func (v values) text(name string) string { return unquote(v[name]) }

func unquote(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text // empty for null
}

// change is one step in what a tool holds. A delete has no row.
type change struct {
	id  string
	row values
}

// reading says what a tool read, and how.
type reading struct {
	stream string
	native bool // the stream has values: native
	// unknown are columns that the tool cannot see, since its classes are of another version of the schema.
	unknown []string
}

// judgeChanges demands that each change is a version that its row held, that they are in order and as many as the topic has,
// that they show the added and the dropped columns, and that they replay to the table.
func (h *history) judgeChanges(t *testing.T, r reading, changes []change) {
	t.Helper()
	judgement := rig.Judgement{Table: "incident", Repeats: true, Ignore: append([]string{droppedColumn.Name}, r.unknown...)}
	for name := range h.columns {
		if c := h.typeOf(name); c == floats || c == decimals || c == money {
			judgement.Decimals = append(judgement.Decimals, name)
		}
	}
	var messages []rig.Message
	var dropped []string // in fullRow
	for _, c := range changes {
		m := rig.Message{Headers: map[string]string{"nowstream.sys_id": c.id, "action": "delete"}}
		if c.row != nil {
			row := h.respell(t, r, c.row)
			raw, err := json.Marshal(row)
			must(t, err)
			m.Raw, m.Headers["action"] = raw, "update"
			if c.id == fullRow {
				dropped = append(dropped, row[droppedColumn.Name])
			}
		}
		messages = append(messages, m)
	}
	if findings := judgement.Findings(messages, h.Instance.History("incident"), h.Instance.Rows("incident")); len(findings) > 0 {
		t.Fatalf("%d findings, among them:\n%s", len(findings), strings.Join(findings[:min(len(findings), 3)], "\n"))
	}
	if got := slices.Compact(dropped); !slices.Contains(r.unknown, droppedColumn.Name) && !slices.Equal(got, []string{"7", ""}) {
		t.Errorf("the dropped column was %q, want 7 and then null", got)
	}
	if !slices.Contains(r.unknown, addedColumns[0].Name) {
		h.judgeWholeThenFraction(t, changes)
	}
	if got, want := countRows(messages), countRows(h.published[r.stream]); got != want {
		t.Errorf("the tool has %d versions of rows, and the topic %d", got, want)
	}
	t.Logf("%d changes replay to the table's %d rows", len(changes), h.Instance.Count("incident"))
}

func countRows(messages []rig.Message) (count int) {
	for _, m := range messages {
		if m.Action() != "delete" {
			count++
		}
	}
	return count
}

// respell returns the table's columns in a row as the Table API spells them, without the nulls.
func (h *history) respell(t *testing.T, r reading, printed values) simulator.Row {
	t.Helper()
	row := simulator.Row{}
	for name := range h.columns {
		value := printed[name]
		if value == nil || string(value) == "null" {
			continue
		}
		text, err := respellValue(h.typeOf(name), r.native, value)
		if err != nil || text == "" {
			t.Fatalf("%s of %s is %s, which is no %s: %v", name, printed.text("sys_id"), value, h.columns[name], err)
		}
		row[name] = text
	}
	return row
}

func respellValue(c *columnType, native bool, value json.RawMessage) (string, error) {
	if value[0] == '{' {
		return respellRecord(c, value)
	}
	text := unquote(value)
	switch {
	case c == moments:
		moment, err := time.Parse(time.RFC3339, text)
		return moment.UTC().Format(time.DateTime + ".999999999"), err
	case c == clocks:
		return "1970-01-01 " + strings.TrimSuffix(text, "Z"), nil
	case c == durations && native:
		length, err := time.ParseDuration(text + "s")
		return simulator.Timestamp(time.Unix(0, 0).Add(length)), err
	}
	return text, nil
}

// respellRecord reads Avro's references, and the messages that Protobuf has for dates, times of day and decimals.
func respellRecord(c *columnType, value json.RawMessage) (string, error) {
	var record struct {
		Value                                            string
		Scale, Year, Month, Day, Hours, Minutes, Seconds int
	}
	if err := json.Unmarshal(value, &record); err != nil {
		return "", err
	}
	switch c {
	case dates:
		return fmt.Sprintf("%04d-%02d-%02d", record.Year, record.Month, record.Day), nil
	case clocks:
		return fmt.Sprintf("1970-01-01 %02d:%02d:%02d", record.Hours, record.Minutes, record.Seconds), nil
	case decimals:
		twosComplement, err := base64.StdEncoding.DecodeString(record.Value)
		unscaled := new(big.Int).SetBytes(twosComplement)
		if len(twosComplement) > 0 && twosComplement[0] >= 0x80 {
			unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twosComplement))))
		}
		return fmt.Sprintf("%se%d", unscaled, -record.Scale), err
	}
	return record.Value, nil
}

// judgeTypes demands that a tool has a column of the promised type for each that the table has.
func (h *history) judgeTypes(t *testing.T, r reading, types map[string]string, promised func(*columnType) string) {
	t.Helper()
	for _, column := range h.Instance.Columns("incident") {
		c := h.typeOf(column.Name)
		if r.native {
			c = cmp.Or(map[*columnType]*columnType{durations: integers, money: decimals}[c], c)
		}
		if got, want := types[column.Name], promised(c); got != want && !column.Unlisted {
			t.Errorf("%s, a %s, has the type %q, want %s", column.Name, column.Type, got, want)
		}
	}
}

// judgeWholeThenFraction demands that the added columns of fullRow held each of wholeThenFraction in turn.
func (h *history) judgeWholeThenFraction(t *testing.T, changes []change) {
	t.Helper()
	for _, column := range addedColumns {
		var held []string
		for _, c := range changes {
			if number, ok := new(big.Float).SetString(h.respell(t, reading{}, values{column.Name: c.row[column.Name]})[column.Name]); ok {
				held = append(held, number.String())
			}
		}
		if held = slices.Compact(held); !slices.Equal(held, wholeThenFraction) {
			t.Errorf("%s held %v, want %v", column.Name, held, wholeThenFraction)
		}
	}
}
