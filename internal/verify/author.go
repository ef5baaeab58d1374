package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/producer"
	"github.com/nowstream/nowstream/schema"
)

// author says whose a record is.
type author uint8

const (
	// own is any record about a row of the stream's table that no neighbour wrote, since consumers would apply it:
	// the stream's, a share's, one from before the stream was renamed, one without headers.
	own author = iota
	// neighbour is another stream that is configured on the topic, or another instance under another key prefix.
	neighbour
	// stranger has no right to be in the topic.
	stranger
)

// message is what a record says about itself.
type message struct {
	author author
	// id is set if the record's place is that of a row of the stream's table.
	id       string
	isDelete bool
	// source describes a stranger.
	source string
	// key is the key's text, or the key itself if keyErr says that it is not in the stream's format.
	key    string
	keyErr error
}

// authors tells the records of a topic apart.
type authors struct {
	Options
	prints    *fingerprinter
	keyPrefix string
	keyedByID bool
	// knows reports whether the topic has had a message about a row.
	knows func(id string) bool
	// neighbours caches IsNeighbour, by stream and table.
	neighbours map[[2]string]bool
}

func newAuthors(o Options, prints *fingerprinter, knows func(id string) bool) *authors {
	return &authors{
		Options: o, prints: prints, knows: knows, neighbours: map[[2]string]bool{}, keyedByID: cmp.Or(o.Plan.Stream.KeyField, idField) == idField,
		keyPrefix: o.Plan.Format.KeyPrefix(),
	}
}

func (a *authors) identify(ctx context.Context, record *kgo.Record) (m message, err error) {
	m.key, m.keyErr = a.Plan.Format.KeyText(ctx, a.Registry, record.Key)
	if errors.Is(m.keyErr, schema.ErrUndecodable) {
		m.key = string(record.Key)
	} else if m.keyErr != nil {
		return m, m.keyErr
	}
	h, key := producer.ReadHeaders(record), m.key
	m.isDelete = h.Action == config.Delete
	ownTable, ownInstance := h.Table == "" || a.Plan.Owns(h), cmp.Or(h.Instance, a.Instance) == a.Instance
	if ownTable {
		m.id = h.ID
	}
	switch {
	case !ownInstance && !a.hasOwnPrefix(key, h.ID):
		m.author, m.id = neighbour, ""
	case !ownInstance:
		m.author, m.source = stranger, fmt.Sprintf("the instance %.80q", h.Instance)
	case a.isNeighbour(h.Stream, h.Table):
		m.author = neighbour
	case !ownTable:
		m.author, m.source = stranger, fmt.Sprintf("the stream %.80q of the table %.80q", h.Stream, h.Table)
	case h.ID == "":
		m.id, err = a.idOf(ctx, record, key)
		if m.id == "" {
			m.author, m.source = stranger, "another producer"
		}
	case h.Instance == "" && !a.hasOwnPrefix(key, h.ID):
		// The first release did not name its instance, so the row may be another's, which a repair must not delete.
		m.author, m.id = neighbour, ""
		if a.Topic.Compacted {
			m.author, m.source = stranger, fmt.Sprintf("the stream %.80q, under another key prefix", h.Stream)
		}
	}
	return m, err
}

func (a *authors) hasOwnPrefix(key, id string) bool {
	rest, ok := strings.CutPrefix(key, a.keyPrefix)
	return ok && (!a.keyedByID || rest == id || !strings.HasSuffix(rest, id))
}

func (a *authors) isNeighbour(stream, table string) bool {
	if stream == "" || stream == a.Plan.Stream.Name || a.IsNeighbour == nil {
		return false
	}
	is, known := a.neighbours[[2]string{stream, table}]
	if !known {
		is = a.IsNeighbour(stream, table)
		a.neighbours[[2]string{stream, table}] = is
	}
	return is
}

// idOf finds the row that a record without our headers is about: in its value, or else in the key of a row that the topic has had.
func (a *authors) idOf(ctx context.Context, record *kgo.Record, key string) (string, error) {
	if record.Value != nil {
		id, err := a.prints.idIn(ctx, record)
		if id != "" || err != nil && !errors.Is(err, schema.ErrUndecodable) {
			return id, err
		}
	}
	if id, ok := strings.CutPrefix(key, a.keyPrefix); ok && a.keyedByID && a.knows(id) {
		return id, nil
	}
	return "", nil
}
