package schema

import (
	"cmp"
	"strconv"

	"github.com/nowstream/nowstream/internal/status/version"
)

// The members of an envelope that hold rows.
const (
	beforeField = "before"
	afterField  = "after"
)

// sourceRecord begins as the source of every Debezium connector does. Iceberg's transform needs db and table.
var sourceRecord = &record{namespace, "Source", []recordField{
	required("version", Text), required("connector", Text), required("name", Text), required("ts_ms", Integer),
	optional("snapshot", Text), required("db", Text), required("table", Text),
}}

// envelope turns a row's message into that of Debezium's envelope, which any codec then writes as the nested record that it is.
type envelope struct {
	record                                      *record
	version, connector, stream, instance, table Value
}

func newEnvelope(spec Spec, row *record) *envelope {
	text := func(s string) Value { return Value{Text: []byte(s)} }
	release, _ := version.Info()
	return &envelope{
		record: &record{row.namespace, "Envelope", []recordField{
			{Field{Name: beforeField, Kind: nested}, row},
			{Field{Name: afterField, Kind: nested}, row},
			{Field{Name: "source", Kind: nested, Required: true}, sourceRecord},
			required("op", Text),
			optional("ts_ms", Integer),
		}},
		version: text(release), connector: text("nowstream"), stream: text(cmp.Or(spec.Stream.Name, spec.table())),
		instance: text(spec.Instance), table: text(spec.table()),
	}
}

// wrapped holds the parts of an envelope's message.
type wrapped struct {
	envelope, before, source   Message
	op                         [1]byte
	changed, collected, isRead []byte
}

// wrap returns a message that is valid until m is wrapped again. What does not fit in the new row is noted in m.Unfit.
func (e *envelope) wrap(m *Message) *Message {
	if m.wrapped == nil {
		m.wrapped = new(wrapped)
	}
	w, op := m.wrapped, m.Op
	w.before.Values, w.before.Unfit = m.Before, w.before.Unfit[:0]
	changedAt := m.ChangedAt
	if changedAt.IsZero() {
		changedAt = m.CollectedAt
	}
	w.op[0] = byte(op)
	w.changed = strconv.AppendInt(w.changed[:0], changedAt.UnixMilli(), 10)
	w.collected = strconv.AppendInt(w.collected[:0], m.CollectedAt.UnixMilli(), 10)
	w.isRead = strconv.AppendBool(w.isRead[:0], m.Snapshot)
	w.source.Values = append(w.source.Values[:0], e.version, e.connector, e.stream, Value{Text: w.changed}, Value{Text: w.isRead}, e.instance, e.table)
	w.envelope.Values = append(w.envelope.Values[:0],
		Value{nested: &w.before, Null: m.Before == nil},
		Value{nested: m, Null: op == OpDelete},
		Value{nested: &w.source},
		Value{Text: w.op[:]},
		Value{Text: w.collected},
	)
	return &w.envelope
}

// unwrap returns the row that a decoded envelope is about: the one after the change, or else the one that was deleted.
func unwrap(members []Member) ([]Member, bool) {
	if findMember(members, "op") == nil {
		return nil, false
	}
	if row, ok := splitObject(findMember(members, afterField), 0); ok {
		return row, true
	}
	return splitObject(findMember(members, beforeField), 0)
}
