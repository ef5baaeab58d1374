package soak

import (
	"flag"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

var (
	seeds      = flag.Int("seeds", 36, "how many seeds to run")
	firstSeed  = flag.Int("first", 1, "the first seed")
	everyEvent = flag.Bool("every-event", false, "have each kind of event happen in each seed")
)

func TestSoak(t *testing.T) {
	// The heap is small and its turnover high, so the default would collect all the time.
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	fired := new(Tally)
	t.Run("seed", func(t *testing.T) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				defer func() {
					if t.Failed() {
						t.Logf("seed %[1]d failed; run it again with: go test ./test/soak -first %[1]d -seeds 1 -count 20", seed)
					}
				}()
				runSeed(t, uint64(seed), fired)
			})
		}
	})
	// Scheduling can keep an event from striking in the one seed that has it, so it gets up to three more.
	for i, e := range events {
		for turn := 2; turn < 5 && *seeds >= len(events) && slices.Contains(fired.Idle(), e.name); turn++ {
			seed := i + turn*len(events)
			t.Run(fmt.Sprint("extra seed ", seed), func(t *testing.T) { runSeed(t, uint64(seed), fired) })
		}
	}
	t.Logf("%d seeds; what struck: %s", *seeds, fired)
	if idle := fired.Idle(); *seeds >= len(events) && len(idle) > 0 {
		t.Errorf("these never struck: %q", idle)
	}
}

func runSeed(t *testing.T, seed uint64, fired *Tally) {
	options := sandbox.Options{Instance: InstanceOptions(seed, time.Second)}
	// Not by the seed's parity, which also decides its first event.
	if seed%7 < 3 {
		options.Broker.Versions = kversion.V3_8_0()
	}
	rig.Run(t, options, func(r *rig.Rig) {
		client, err := kgo.NewClient(kgo.SeedBrokers(r.Broker.Addr()), kgo.Dialer(r.Network.Dial))
		if err != nil {
			r.T.Fatal(err)
		}
		defer client.Close()
		site := &virtualSite{Rig: r, admin: kadm.NewClient(client), workers: map[string]*rig.Worker{}}
		Run(site, Options{
			T: r.T, Seed: seed, Instance: r.Instance, Admin: site.admin, StateDirs: r.StateDirs, Name: r.Config.Name,
			Second: time.Second, Faults: site.faults(), EveryEvent: *everyEvent, Tally: fired,
		})
		if strings.Contains(r.Logs(), simulator.SecretMarker) {
			r.T.Error("the log holds a secret")
		}
	})
}

// virtualSite is the rig as a Site.
type virtualSite struct {
	*rig.Rig
	admin   *kadm.Client
	workers map[string]*rig.Worker // the newest under each id
}

func (s *virtualSite) Start(workerID, yaml string, env map[string]string) Worker {
	usual := maps.Clone(s.Env)
	defer func() { s.Env = usual }()
	maps.Copy(s.Env, env)
	if env != nil {
		if _, err := connector.ParseConfig([]byte(yaml), s.Env); err != nil {
			s.T.Logf("worker %s is refused: %v", workerID, err)
			return refusedWorker{}
		}
	}
	s.workers[workerID] = s.StartAs(workerID, yaml)
	return virtualWorker{s.workers[workerID]}
}

// readAll has the consumers of the rows catch up before compaction, and returns the names of all topics.
func (s *virtualSite) readAll() []string {
	topics, err := s.admin.ListTopics(s.T.Context())
	if err != nil {
		s.T.Fatal(err)
	}
	for _, topic := range topics.Names() {
		if strings.Contains(topic, ".u_") {
			s.Messages(topic)
		}
	}
	return topics.Names()
}

type virtualWorker struct{ *rig.Worker }

func (w virtualWorker) Kill() { w.Crash() }

func (w virtualWorker) Ended() bool {
	ended, _ := w.Worker.Ended()
	return ended
}

// refusedWorker has settings that do not load.
type refusedWorker struct{}

func (refusedWorker) Kill() {}

func (refusedWorker) Ended() bool { return true }
