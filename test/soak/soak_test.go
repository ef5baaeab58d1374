// Package soak runs the real engine in virtual time against random writes, faults and crashes, and then judges the topic.
package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

var (
	seeds     = flag.Int("seeds", 36, "how many seeds to run")
	firstSeed = flag.Int("first", 1, "the first seed")
)

const (
	table    = "u_item"
	lookback = 2 * time.Minute
	// A seed spreads its writes over at least three lookbacks, and crashes at least three times.
	writes    = 500
	stormTime = 7 * time.Minute
	crashes   = 4
)

func TestSoak(t *testing.T) {
	fired := newTally()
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
	t.Logf("%d seeds; faults that struck: %s", *seeds, fired)
	if idle := fired.idle(); *seeds >= 30 && len(idle) > 0 {
		t.Errorf("these faults never struck: %v", idle)
	}
}

// scenario is what a seed chooses before the storm.
type scenario struct {
	*rig.Rig
	random                                     *rand.Rand
	settings                                   string
	filtered, reconciled, unstamped, countless bool
	workers                                    map[string]*rig.Worker
	fired                                      *tally
	counters                                   []counter
	// lost holds the rows that were made too large or unreadable.
	lost map[string]bool
}

func runSeed(t *testing.T, seed uint64, fired *tally) {
	random := rand.New(rand.NewPCG(seed, 0))
	chance := func(percent int) bool { return random.IntN(100) < percent }
	options := sandbox.Options{Instance: simulator.Options{Seed: seed, ByteOrderIDs: chance(50), Behavior: simulator.Behavior{
		OmitUncountedTotal: chance(30), ShuffleKeys: chance(30), DisableGzip: chance(90),
		ClockSkew:   []time.Duration{0, 90 * time.Second, -90 * time.Second}[random.IntN(3)],
		TimeZone:    time.FixedZone("", []int{0, -8, 2}[random.IntN(3)]*3600),
		PageLatency: time.Duration(random.IntN(300)) * time.Millisecond,
	}}}
	if chance(50) {
		options.Broker.Versions = kversion.V3_8_0()
	}
	rig.Run(t, options, func(r *rig.Rig) {
		s := &scenario{
			Rig: r, random: random, fired: fired, workers: map[string]*rig.Worker{}, lost: map[string]bool{},
			filtered: chance(30), reconciled: chance(25), countless: chance(20),
		}
		s.unstamped = s.reconciled && chance(70)
		s.configure(chance(20), chance(30))
		people := newPeople(s)
		s.workers["a"] = r.StartAs("a", s.settings)
		if chance(25) {
			s.workers["b"] = r.StartAs("b", s.settings)
		}
		s.storm(people)
		s.heal()
		r.Judge(rig.Judgement{Table: table, Covers: s.covers, Excused: s.deadLettered()})
	})
}

func (s *scenario) configure(otherKey, oauth bool) {
	settings := []string{
		"table: " + table, "lookback: " + lookback.String(), "sweep_interval: 30s",
		fmt.Sprintf("page_size: %d", 3+s.random.IntN(30)), fmt.Sprintf("poll_interval: %ds", 2+s.random.IntN(4)),
	}
	for setting, wanted := range map[string]bool{
		"filter: 'kind=a^NQkind=b', on_filter_exit: delete":         s.filtered,
		"reconcile_interval: 2m, reconcile_max_delete_percent: 100": s.reconciled,
		"key_field: code": otherKey,
	} {
		if wanted {
			settings = append(settings, setting)
		}
	}
	login := ""
	if oauth {
		login = fmt.Sprintf(", username: %s, client_id: %s, client_secret: %s", simulator.DefaultUsername, simulator.DefaultClientID, simulator.DefaultClientSecret)
	}
	s.settings = fmt.Sprintf("kafka: {state_partitions: 2}\nservicenow: {timeout: 15s, max_connections: %d%s}\nstreams: [{%s}]\n",
		1+s.random.IntN(4), login, strings.Join(settings, ", "))
}

// hidden is the row ACL: runs of ids at the start, in the middle and at the end.
func hidden(id string) bool { return strings.ContainsAny(id[:1], "07f") }

func (s *scenario) covers(row simulator.Row) bool {
	return !hidden(row["sys_id"]) && (!s.filtered || row["kind"] != "c")
}

// storm interleaves the writes with crashes and faults.
func (s *scenario) storm(people *people) {
	crashAt := map[int]bool{1 + s.random.IntN(15): true} // one during the backfill
	for len(crashAt) < crashes {
		crashAt[s.random.IntN(writes)] = true
	}
	began := time.Now()
	for step := range writes {
		people.write()
		switch {
		case crashAt[step]:
			s.crash()
		case s.random.IntN(25) == 0:
			s.disturb(people)
		}
		s.revive()
		// A third of the writes follow at once, so that timestamps tie.
		if s.random.IntN(3) > 0 {
			time.Sleep(time.Duration(s.random.Int64N(int64(3 * stormTime / writes))))
		}
	}
	time.Sleep(stormTime - time.Since(began))
}

func (s *scenario) crash() {
	id := []string{"a", "b"}[s.random.IntN(len(s.workers))]
	s.workers[id].Crash()
	s.workers[id] = s.StartAs(id, s.settings)
	s.fired.add("crash", 1)
}

// revive does what a supervisor does for a worker that could not start while the instance or the broker was away.
func (s *scenario) revive() {
	for id, w := range s.workers {
		if ended, _ := w.Ended(); ended {
			s.workers[id] = s.StartAs(id, s.settings)
		}
	}
}

// heal ends the faults, and leaves the workers to converge by themselves.
func (s *scenario) heal() {
	s.Instance.ClearFaults()
	s.Instance.CommitAll()
	healed := s.Instance.Now()
	s.Until(30*time.Minute, "convergence", func() bool {
		s.revive()
		for _, w := range s.workers {
			if st := w.Status(table); st.Error != "" {
				s.T.Fatalf("the stream stopped: %s", st.Error)
			}
		}
		time.Sleep(10 * time.Second)
		stored, err := s.OffsetStore().Cursor(table)
		return err == nil && stored.CaughtUp.After(healed.Add(time.Second)) && (!s.reconciled || stored.Reconciled.After(healed))
	})
	for _, c := range s.counters {
		s.fired.add(c.name, c.struck())
	}
}

// deadLettered excuses the rows that were made unpublishable, if each has a dead letter, and fails on any other dead letter.
func (s *scenario) deadLettered() func(id string) bool {
	letters := map[string]bool{}
	for _, m := range s.Messages("nowstream.dead-letters") {
		id := m.Fields()["sys_id"]
		if letters[id] = true; !s.lost[id] {
			s.T.Fatalf("a dead letter for a sound row: %s", m.Raw)
		}
	}
	s.fired.add("dead letter", len(letters))
	return func(id string) bool { return letters[id] }
}
