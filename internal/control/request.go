package control

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/stored"
)

// Action is what a request asks a stream's owner to do.
type Action string

// The actions.
const (
	Set     Action = "set"     // follow changes from Time on, with no backfill
	Reset   Action = "reset"   // start afresh
	Resync  Action = "resync"  // publish rows again
	Restart Action = "restart" // reload and run again, also after a failure
)

// idsPerRequest keeps a request far below Kafka's limit on a record.
const idsPerRequest = 2000

// Request waits in the offsets topic until the stream's owner has carried it out.
type Request struct {
	Stream string    `json:"-"`
	ID     string    `json:"-"`
	Action Action    `json:"action"`
	Time   time.Time `json:"time,omitzero"`
	// A resync covers IDs if there are any, and else every row; Filter narrows either.
	IDs    []string `json:"ids,omitempty"`
	Filter string   `json:"filter,omitempty"`
	// Keys gives, by id, the keys under which the topic holds rows that the table no longer has.
	Keys map[string]string `json:"keys,omitempty"`
}

// Submit writes a request, in several parts if it has many ids, and returns them for Await.
func (b *Board) Submit(ctx context.Context, request Request) ([]Request, error) {
	parts := []Request{request}
	if len(request.IDs) > 0 {
		parts = nil
	}
	for ids := range slices.Chunk(request.IDs, idsPerRequest) {
		part := request
		part.IDs, part.Keys = ids, map[string]string{}
		for _, id := range ids {
			if key, ok := request.Keys[id]; ok {
				part.Keys[id] = key
			}
		}
		parts = append(parts, part)
	}
	records := make([]*kgo.Record, len(parts))
	for i := range parts {
		parts[i].ID = rand.Text()
		records[i] = b.Record(KindRequest, parts[i].name(), stored.Marshal(parts[i]))
	}
	if err := b.cluster.Put(ctx, records...); err != nil {
		return nil, fmt.Errorf("write to %s: %w", b.Offsets, err)
	}
	// Only past any open transaction does the absence of a request mean that it is done.
	return parts, b.Settle(ctx, b.Partition(request.Stream))
}

// Await returns once the owner has carried out all of the requests, or ctx ends.
func (b *Board) Await(ctx context.Context, requests []Request) error {
	for slices.ContainsFunc(requests, func(r Request) bool { return b.Value(KindRequest, r.name()) != nil }) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
		if err := b.Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Requests returns the requests that wait, by stream, oldest first. One that cannot be read has no Action.
func (b *Board) Requests() map[string][]Request {
	return b.requests(func(string) bool { return true })
}

// RequestsIn is Requests for the streams of one partition.
func (b *Board) RequestsIn(partition int32) map[string][]Request {
	return b.requests(func(stream string) bool { return b.Partition(stream) == partition })
}

func (b *Board) requests(wanted func(stream string) bool) map[string][]Request {
	waiting := map[string][]Request{}
	for _, e := range b.entries(KindRequest) {
		stream, id, _ := strings.Cut(e.name, "/")
		// Done could not remove a record whose key has no id.
		if id == "" || !wanted(stream) {
			continue
		}
		request, err := stored.Unmarshal[Request](e.value)
		if err != nil {
			request = Request{}
		}
		request.Stream, request.ID = stream, id
		waiting[request.Stream] = append(waiting[request.Stream], request)
	}
	return waiting
}

// Done makes the record that removes a request, for the transaction that carries it out.
func (b *Board) Done(request Request) *kgo.Record { return b.Record(KindRequest, request.name(), nil) }

func (r Request) name() string { return r.Stream + "/" + r.ID }

// Cursor returns a stream's stored cursor, which is zero if it has none.
func (b *Board) Cursor(stream string) (cursor.Cursor, error) {
	value := b.Value(KindCursor, stream)
	if value == nil {
		return cursor.Cursor{}, nil
	}
	c, err := cursor.Parse(value)
	if err != nil {
		return cursor.Cursor{}, Unusable("cursor", stream, err)
	}
	return c, nil
}

// Moving reports whether a request waits that will replace a stream's cursor.
func (b *Board) Moving(stream string) bool {
	waiting := b.requests(func(name string) bool { return name == stream })[stream]
	return slices.ContainsFunc(waiting, func(r Request) bool { return r.Action == Set || r.Action == Reset })
}
