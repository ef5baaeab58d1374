// Package soak runs workers through a seeded storm of writes, faults, losses and changed settings, and then judges their
// topics. Its test does so in virtual time, and test/interop on Apache Kafka.
package soak

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

// Site is where a seed runs.
type Site interface {
	// Start runs a worker with YAML settings, and with variables beside those that point it at the site.
	Start(workerID, yaml string, env map[string]string) Worker
	// Messages returns what a consumer that has followed a topic since its creation has read.
	Messages(topic string) []rig.Message
	DeleteTopic(topic string)
	OffsetStore() *cursor.OffsetStore
}

// Worker is a process, or a pretended one.
type Worker interface {
	Kill()
	Ended() bool
}

// Options describe a site, and how to run a seed on it.
type Options struct {
	T         *testing.T
	Seed      uint64
	Instance  *simulator.Instance // made with InstanceOptions
	Admin     *kadm.Client
	StateDirs rig.StateDirs
	Name      string // the connector's
	// Second is how long a second of the schedule takes. The storm lasts 420 of them.
	Second time.Duration
	// Faults are those that only this site can cause.
	Faults []Fault
	// EveryEvent has each kind of event happen, where otherwise the seed picks a few.
	EveryEvent  bool
	TopicConfig string // kafka.topic_config, in YAML
	Tally       *Tally
}

// Fault is a fault of the brokers or the network. Start returns how to count its strikes, or nil if it cannot start now.
type Fault struct {
	Name  string
	Start func(*rand.Rand) (struck func() int)
}

// InstanceOptions returns a seed's choice among the ways in which instances differ.
func InstanceOptions(seed uint64, second time.Duration) simulator.Options {
	random := rand.New(rand.NewPCG(seed, 1))
	return simulator.Options{Seed: seed, KeepHistory: true, ByteOrderIDs: random.IntN(2) == 0, Behavior: simulator.Behavior{
		OmitUncountedTotal: random.IntN(10) < 3, ShuffleKeys: random.IntN(10) < 3, DisableGzip: random.IntN(10) < 9,
		ClockSkew:    []time.Duration{0, 90 * time.Second, -90 * time.Second}[random.IntN(3)],
		TimeZone:     time.FixedZone("", []int{0, -8, 2}[random.IntN(3)]*3600),
		PageLatency:  time.Duration(random.IntN(300)) * second / 1000,
		CountLatency: time.Duration(random.IntN(200)) * time.Microsecond,
	}}
}
