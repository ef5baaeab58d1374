package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
)

// mirror turns records into SQL for one table.
type mirror struct {
	db, table string
	columns   map[string]bool // in lower case, as SQLite compares them
	next      map[int32]int64 // the offset to read, by partition
	registry  *sr.Client
	schemas   map[int]avro.Schema
}

func openMirror(db, table string, registry *sr.Client) (*mirror, error) {
	m := &mirror{db: db, table: table, columns: map[string]bool{}, next: map[int32]int64{}, registry: registry, schemas: map[int]avro.Schema{}}
	columns, err := sqlite(db, fmt.Sprintf(`
		CREATE TABLE IF NOT EXISTS %s (sys_id TEXT PRIMARY KEY);
		CREATE TABLE IF NOT EXISTS kafka_offsets (mirror TEXT, partition INTEGER, next INTEGER, PRIMARY KEY (mirror, partition));
		SELECT lower(name) FROM pragma_table_info(%s);`, identifier(table), literal(table)))
	if err != nil {
		return nil, err
	}
	for name := range strings.FieldsSeq(columns) {
		m.columns[name] = true
	}
	offsets, err := sqlite(db, fmt.Sprintf("SELECT partition, next FROM kafka_offsets WHERE mirror = %s;", literal(table)))
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(offsets) {
		var partition int32
		var next int64
		if _, err := fmt.Sscanf(line, "%d|%d", &partition, &next); err != nil {
			return nil, fmt.Errorf("read kafka_offsets: %w", err)
		}
		m.next[partition] = next
	}
	return m, nil
}

// apply stores the records and the offsets after them in one transaction.
func (m *mirror) apply(ctx context.Context, records []*kgo.Record) error {
	var script strings.Builder
	script.WriteString("BEGIN IMMEDIATE;\n")
	for _, record := range records {
		m.next[record.Partition] = record.Offset + 1
		switch {
		case record.Attrs.IsControl():
		case header(record, "action") == "delete":
			// The header names the row whatever the key, and even if the value is a tombstone.
			fmt.Fprintf(&script, "DELETE FROM %s WHERE sys_id = %s;\n", identifier(m.table), literal(header(record, "nowstream.sys_id")))
		default:
			row, err := m.decode(ctx, record.Value)
			if err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
			}
			m.upsert(&script, row)
		}
	}
	for partition, next := range m.next {
		fmt.Fprintf(&script, "REPLACE INTO kafka_offsets VALUES (%s, %d, %d);\n", literal(m.table), partition, next)
	}
	_, err := sqlite(m.db, script.String()+"COMMIT;\n")
	return err
}

// upsert replaces the whole row, since every message holds one, and first adds any column that is new.
func (m *mirror) upsert(script *strings.Builder, row map[string]any) {
	var names, values []string
	for _, name := range slices.Sorted(maps.Keys(row)) {
		if !m.columns[strings.ToLower(name)] {
			// With no declared type, a column stores each value as given, even after the instance retypes it.
			fmt.Fprintf(script, "ALTER TABLE %s ADD COLUMN %s;\n", identifier(m.table), identifier(name))
			m.columns[strings.ToLower(name)] = true
		}
		names, values = append(names, identifier(name)), append(values, literal(row[name]))
	}
	fmt.Fprintf(script, "REPLACE INTO %s (%s) VALUES (%s);\n", identifier(m.table), strings.Join(names, ", "), strings.Join(values, ", "))
}

// decode reads a value with the version of the schema that it was written with.
func (m *mirror) decode(ctx context.Context, value []byte) (row map[string]any, err error) {
	id, body, err := new(sr.ConfluentHeader).DecodeID(value)
	if err != nil {
		return nil, fmt.Errorf("the value is not Avro; use a topic that only a stream with format: avro has written to: %w", err)
	}
	written, ok := m.schemas[id]
	if !ok {
		found, err := m.registry.SchemaByID(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("look up schema %d: %w", id, err)
		}
		written, err = avro.ParseWithCache(found.Schema, "", new(avro.SchemaCache))
		if err != nil {
			return nil, err
		}
		m.schemas[id] = written
	}
	err = longStrings.Unmarshal(written, body, &row)
	return row, err
}

var longStrings = avro.Config{MaxByteSliceSize: 64 << 20}.Freeze()

func header(record *kgo.Record, name string) string {
	if i := slices.IndexFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == name }); i >= 0 {
		return string(record.Headers[i].Value)
	}
	return ""
}
