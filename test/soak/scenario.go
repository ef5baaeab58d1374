package soak

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// The schedule, in Options.Second. A seed spreads its writes over at least three lookbacks.
const (
	lookback          = 120
	sweepInterval     = 30
	reconcileInterval = 120
	stormTime         = 420
	patience          = 1800

	writes  = 500
	crashes = 4
)

// traits are what a seed keeps from start to end.
type traits uint

const (
	// drift allows changes that only a count finds, and fullPasses those that only a read of every row does.
	drift traits = 1 << iota
	fullPasses
	compacted // or else the topics are feeds, under another key
	classes   // each of two child classes has a stream, in place of their parent
	displayValues
	twoWorkers
	rowACL     // some rows are never readable
	noModCount // the table lacks sys_mod_count
	previous
	enveloped
)

type scenario struct {
	Options
	site   Site
	random *rand.Rand
	traits traits
	people *people
	truth  *truth

	tables      []string // each has a stream
	connections string
	pageSize    int
	steady      []string
	settings    settings
	workers     map[string]Worker

	counters []counter
	timers   []timer
	// lasting holds what starts again once the faults are cleared, and interrupt, if set, goes on restarting the workers then.
	lasting   []func()
	interrupt func()
}

type counter struct {
	name   string
	struck func() int
}

type timer struct {
	at time.Time
	do func()
}

// Run runs a seed and judges it. It ends the workers, and returns a judge for each topic that is still in use.
func Run(site Site, options Options) map[string]Judge {
	s := &scenario{Options: options, site: site, random: rand.New(rand.NewPCG(options.Seed, 0)), workers: map[string]Worker{}}
	s.Tally.expect(s.Faults)
	chosen := s.choose()
	s.truth = newTruth(s)
	s.people = newPeople(s)
	s.configure()
	for _, e := range chosen {
		if e.first {
			s.begin(e)
		}
	}
	s.startWorkers()
	s.storm(slices.DeleteFunc(chosen, func(e event) bool { return e.first }))
	s.heal()
	for _, c := range s.counters {
		s.Tally.add(c.name, c.struck())
	}
	s.killWorkers()
	return s.judge()
}

// choose picks the events, and traits that suit them. They are few, since one that reads every row again would
// repair what another had lost. Seeds in a row take turns at the first, so that a short run has every kind.
func (s *scenario) choose() []event {
	chosen := []event{events[s.Seed%uint64(len(events))]}
	for range s.random.IntN(3) {
		chosen = append(chosen, events[s.random.IntN(len(events))])
	}
	for trait, percent := range []int{50, 20, 80, 15, 20, 25, 50, 15} {
		if s.chance(percent) {
			s.traits |= 1 << trait
		}
	}
	s.traits |= []traits{0, 0, previous, previous | enveloped, previous | enveloped}[rand.New(rand.NewPCG(s.Seed, 2)).IntN(5)]
	if s.EveryEvent {
		chosen = slices.Clone(events)
	}
	s.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
	for _, e := range chosen {
		s.traits |= e.needs
	}
	// Without sys_mod_count, no count can tell that a row was edited, or swapped for another.
	if s.has(drift | noModCount) {
		s.traits |= fullPasses
	}
	s.tables = []string{parent}
	if s.has(classes) {
		s.tables = children
	}
	if s.chance(30) {
		s.settings.kinds = "abd"
	}
	s.settings.skipsD = s.chance(20)
	return chosen
}

func (s *scenario) has(wanted traits) bool { return s.traits&wanted == wanted }

func (s *scenario) chance(percent int) bool { return s.random.IntN(100) < percent }

func (s *scenario) seconds(n int) time.Duration { return time.Duration(n) * s.Second }

func (s *scenario) upTo(limit time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(limit)))
}

// storm interleaves the writes with crashes, faults and events.
func (s *scenario) storm(chosen []event) {
	crashAt := map[int]bool{1 + s.random.IntN(15): true} // one during the backfill
	for len(crashAt) < crashes {
		crashAt[s.random.IntN(writes)] = true
	}
	eventsAt := map[int][]event{}
	for _, e := range chosen {
		step := s.random.IntN(writes)
		eventsAt[step] = append(eventsAt[step], e)
	}
	began := time.Now()
	for step := range writes {
		for _, e := range eventsAt[step] {
			s.begin(e)
		}
		switch {
		case crashAt[step]:
			s.restart(s.anyWorker())
			s.Tally.add(crash, 1)
		case s.random.IntN(25) == 0:
			s.disturb()
		}
		s.revive()
		s.step()
	}
	time.Sleep(s.seconds(stormTime) - time.Since(began))
}

// step makes one write. A third of the writes follow at once, so that timestamps tie.
func (s *scenario) step() {
	s.people.write()
	if s.random.IntN(3) > 0 {
		time.Sleep(s.upTo(3 * s.seconds(stormTime) / writes))
	}
	s.timers = slices.DeleteFunc(s.timers, func(t timer) bool {
		due := !time.Now().Before(t.at)
		if due {
			t.do()
		}
		return due
	})
}

// await goes on writing, with no new fault or event, until the condition holds or the time is up.
func (s *scenario) await(limit time.Duration, condition func() bool) bool {
	for deadline := time.Now().Add(limit); !condition(); s.step() {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (s *scenario) writeFor(period time.Duration) { s.await(period, func() bool { return false }) }

// later does something after a while, and at the latest when the storm ends.
func (s *scenario) later(after time.Duration, do func()) {
	s.timers = append(s.timers, timer{time.Now().Add(after), do})
}

func (s *scenario) begin(e event) {
	s.T.Logf("%s %s", time.Now().UTC().Format(clock), e.name)
	if struck := e.start(s); struck != nil {
		s.counters = append(s.counters, counter{e.name, struck})
	}
}

func (s *scenario) workerIDs() []string {
	if s.has(twoWorkers) {
		return []string{"a", "b"}
	}
	return []string{"a"}
}

func (s *scenario) anyWorker() string { return s.workerIDs()[s.random.IntN(len(s.workerIDs()))] }

func (s *scenario) startWorkers() {
	for _, id := range s.workerIDs() {
		s.workers[id] = s.site.Start(id, s.yaml(), nil)
	}
}

func (s *scenario) killWorkers() {
	for _, w := range s.workers {
		w.Kill()
	}
}

func (s *scenario) restart(id string) {
	s.workers[id].Kill()
	s.workers[id] = s.site.Start(id, s.yaml(), nil)
}

// revive does what a supervisor does for a worker that could not start while the instance or the broker was away.
func (s *scenario) revive() {
	for _, id := range slices.Sorted(maps.Keys(s.workers)) {
		if s.workers[id].Ended() {
			s.restart(id)
		}
	}
}

// change restarts all workers with other settings.
func (s *scenario) change(edit func(*settings)) {
	s.killWorkers()
	edit(&s.settings)
	s.truth.adopt(s.settings)
	s.truth.retireOlder()
	s.startWorkers()
}
