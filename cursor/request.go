package cursor

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/problem"
)

// Action is what a request asks a stream's owner to do.
type Action string

// The actions.
const (
	Set     Action = "set"     // follow changes from Time on, with no backfill
	Reset   Action = "reset"   // start afresh
	Resync  Action = "resync"  // publish rows again
	Cancel  Action = "cancel"  // drop the resyncs that were asked for earlier, or only that of Group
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
	// Force releases the deletes that reconcile_max_delete_percent holds back. With neither IDs nor Filter, that is all that is done.
	Force bool `json:"force,omitzero"`
	// Group names the resync that this is a part of, unless that is ID. Rest counts the ids in its later parts.
	Group string `json:"group,omitempty"`
	Rest  int    `json:"rest,omitzero"`
}

// Submit writes a request, in several parts if it has many ids, and returns them for Await.
func (s *OffsetStore) Submit(ctx context.Context, request Request) ([]Request, error) {
	parts := []Request{request}
	if len(request.IDs) > 0 {
		parts = nil
	}
	if len(request.IDs) > idsPerRequest && request.Group == "" {
		request.Group = rand.Text()
	}
	rest := len(request.IDs)
	for ids := range slices.Chunk(request.IDs, idsPerRequest) {
		rest -= len(ids)
		part := request
		part.Rest = rest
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
		records[i] = s.Record(KindRequest, parts[i].name(), Marshal(parts[i]))
	}
	if err := s.cluster.Put(ctx, records...); err != nil {
		return nil, fmt.Errorf("write to %s: %w", s.Offsets, err)
	}
	// Only past any open transaction does the absence of a request mean that it is done.
	return parts, s.ReadToEnd(ctx, s.Partition(request.Stream))
}

// Await returns once the owner has carried out all of the requests, or ctx ends.
func (s *OffsetStore) Await(ctx context.Context, requests []Request) error {
	for s.Pending(requests) {
		if err := problem.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if err := s.Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Pending reports whether any of the requests has yet to be carried out, as far as the store has read.
func (s *OffsetStore) Pending(requests []Request) bool {
	return slices.ContainsFunc(requests, func(r Request) bool { return s.Value(KindRequest, r.name()) != nil })
}

// Requests returns the requests that wait, by stream, oldest first. One that cannot be read has no Action.
func (s *OffsetStore) Requests() map[string][]Request {
	return s.requests(func(string) bool { return true })
}

// RequestsIn is Requests for the streams of one partition.
func (s *OffsetStore) RequestsIn(partition int32) map[string][]Request {
	return s.requests(func(stream string) bool { return s.Partition(stream) == partition })
}

func (s *OffsetStore) requests(wanted func(stream string) bool) map[string][]Request {
	waiting := map[string][]Request{}
	for _, e := range s.entries(KindRequest) {
		stream, id, _ := strings.Cut(e.name, "/")
		// Done could not remove a record whose key has no id.
		if id == "" || !wanted(stream) {
			continue
		}
		request, err := Unmarshal[Request](e.value)
		if err != nil {
			request = Request{}
		}
		request.Stream, request.ID = stream, id
		waiting[request.Stream] = append(waiting[request.Stream], request)
	}
	return waiting
}

// Done makes the record that removes a request, for the transaction that carries it out.
func (s *OffsetStore) Done(request Request) *kgo.Record {
	return s.Record(KindRequest, request.name(), nil)
}

func (r Request) name() string { return r.Stream + "/" + r.ID }

// Cursor returns a stream's stored cursor, which is zero if it has none.
func (s *OffsetStore) Cursor(stream string) (Cursor, error) {
	value := s.Value(KindCursor, stream)
	if value == nil {
		return Cursor{}, nil
	}
	c, err := Parse(value)
	if err != nil {
		return Cursor{}, Unusable("cursor", stream, err)
	}
	return c, nil
}

// Moving reports whether a request waits that will replace a stream's cursor.
func (s *OffsetStore) Moving(stream string) bool {
	waiting := s.requests(func(name string) bool { return name == stream })[stream]
	return slices.ContainsFunc(waiting, func(r Request) bool { return r.Action == Set || r.Action == Reset })
}
