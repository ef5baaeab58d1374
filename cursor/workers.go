package cursor

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The kinds of record by which workers compare their configurations.
const (
	KindSettings  Kind = "settings"  // settings/STREAM: the newest settings that a worker has loaded
	KindWorker    Kind = "worker"    // worker/ID: what a worker has loaded
	kindHeartbeat Kind = "heartbeat" // heartbeat/ID
	kindInstance  Kind = "instance"  // instance/state: the instance that the state belongs to
)

const (
	maxSuperseded = 16
	// A worker's records are removed after this long. One that crashed is remembered for longer than one that stopped.
	keepStopped, keepCrashed = 10 * time.Minute, 7 * 24 * time.Hour
)

// Revision changes whenever a record of the kind does.
func (s *OffsetStore) Revision(kind Kind) (revision int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.records[kind] {
		revision += e.offset + 1
	}
	return revision
}

// Settings identifies the newest settings of a stream, or of a pattern's streams.
type Settings struct {
	Digest string `json:"digest"`
	// Superseded holds the digests that were the newest before, the latest first.
	Superseded []string  `json:"superseded,omitempty"`
	Worker     string    `json:"worker_id"`
	At         time.Time `json:"at"`
}

// Settings returns a stream's newest settings, which are zero if there is no record that can be read.
func (s *OffsetStore) Settings(name string) Settings {
	stored, _ := Unmarshal[Settings](s.Value(KindSettings, name))
	return stored
}

// Supersede makes a worker's digests the newest of the streams that they are listed under.
func (s *OffsetStore) Supersede(ctx context.Context, worker string, digests map[string]string) error {
	var records []*kgo.Record
	for name, digest := range digests {
		was := s.Settings(name)
		superseded := slices.DeleteFunc(append([]string{was.Digest}, was.Superseded...), func(d string) bool { return d == "" || d == digest })
		records = append(records, s.Record(KindSettings, name, Marshal(Settings{digest, superseded[:min(len(superseded), maxSuperseded)], worker, time.Now()})))
	}
	return s.put(ctx, records...)
}

// Loaded is what a worker has loaded.
type Loaded struct {
	// Streams names those of its configuration, with patterns expanded, sorted.
	Streams []string          `json:"streams"`
	Digests map[string]string `json:"digests"`
}

// Announce tells the other workers what a worker has loaded.
func (s *OffsetStore) Announce(ctx context.Context, worker string, loaded Loaded) error {
	return s.cluster.Put(ctx, s.Record(KindWorker, worker, Marshal(loaded)))
}

// Loaded returns what a worker last announced, which is zero if there is no record that can be read.
func (s *OffsetStore) Loaded(worker string) Loaded {
	loaded, _ := Unmarshal[Loaded](s.Value(KindWorker, worker))
	return loaded
}

// Heartbeat is a worker's last sign of life. Unlike a Report, it is written by a worker that owns no partition too.
type Heartbeat struct {
	Worker  string    `json:"-"`
	At      time.Time `json:"at"`
	Stopped bool      `json:"stopped,omitzero"`
}

// Live reports whether the worker is taken to be running.
func (h Heartbeat) Live() bool { return h.LiveSince(time.Now()) }

// LiveSince reports whether the worker was taken to be running at t or later, and has not said since that it stopped.
func (h Heartbeat) LiveSince(t time.Time) bool { return !h.Stopped && t.Sub(h.At) < reportLifetime }

// Beat writes a worker's heartbeat, which is due every ReportInterval, and removes the records of workers that are long gone.
func (s *OffsetStore) Beat(ctx context.Context, worker string, stopped bool) error {
	records := []*kgo.Record{s.Record(kindHeartbeat, worker, Marshal(Heartbeat{At: time.Now(), Stopped: stopped}))}
	for _, other := range s.Heartbeats(worker) {
		if age := time.Since(other.At); age > keepCrashed || other.Stopped && age > keepStopped {
			records = append(records, s.Record(KindWorker, other.Worker, nil), s.Record(kindHeartbeat, other.Worker, nil))
		}
	}
	return s.cluster.Put(ctx, records...)
}

// Heartbeats returns those of all workers but one, sorted by id.
func (s *OffsetStore) Heartbeats(except string) []Heartbeat {
	var all []Heartbeat
	for _, worker := range s.Names(kindHeartbeat) {
		beat, err := Unmarshal[Heartbeat](s.Value(kindHeartbeat, worker))
		if err == nil && worker != except {
			beat.Worker = worker
			all = append(all, beat)
		}
	}
	return all
}

type instance struct {
	ID string `json:"instance"`
}

// Instance returns the instance that the state belongs to, or "" if no worker has said so.
func (s *OffsetStore) Instance() string {
	stored, _ := Unmarshal[instance](s.Value(kindInstance, layoutName))
	return stored.ID
}

// SetInstance stores the instance that the state belongs to.
func (s *OffsetStore) SetInstance(ctx context.Context, id string) error {
	return s.put(ctx, s.Record(kindInstance, layoutName, Marshal(instance{id})))
}
