package soak

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/status"
)

// heal ends the faults, and leaves the workers to converge by themselves. An operator only releases held deletes.
func (s *scenario) heal() {
	for _, t := range s.timers {
		t.do()
	}
	s.Instance.ClearFaults()
	s.Instance.CommitAll()
	for _, start := range s.lasting {
		start()
	}
	healed, began := s.Instance.Now().Add(time.Second), time.Now()
	s.T.Logf("%s the storm ends", began.UTC().Format(clock))
	restarted := began
	for round := 1; ; round++ {
		s.revive()
		// Only a full pass is promised to outlast its worker, so the restarts end with it.
		if s.interrupt != nil && time.Since(restarted) > 2*takeover && !s.cursor(s.tables[0]).Reconciled.After(healed) {
			s.interrupt()
			restarted = time.Now()
		}
		time.Sleep(max(s.seconds(10), 2*time.Second))
		waits, late := s.waitsFor(healed), time.Since(began) > max(s.seconds(patience), 10*time.Minute)
		for _, table := range s.tables {
			if round%9 == 0 {
				s.release(table)
			}
			if len(waits) == 0 || late {
				waits = append(waits, s.judgeOf(table).Differences(s.site.Messages(s.topic(table)))...)
			}
		}
		if len(waits) == 0 {
			return
		}
		if late {
			s.T.Errorf("the workers have not converged: %s\n%s", summary(waits), s.state())
			return
		}
	}
}

// waitsFor lists the streams that have yet to read all that there was at a moment.
func (s *scenario) waitsFor(moment time.Time) (waits []string) {
	for _, table := range s.tables {
		if c := s.cursor(table); !c.CaughtUp.After(moment) || s.has(fullPasses) && !c.Reconciled.After(moment) {
			waits = append(waits, "behind: "+s.stream(table))
		}
	}
	return waits
}

// release does what verify --repair --force does, but only if so many rows are gone that the guard has to hold them.
func (s *scenario) release(table string) {
	j := s.judgeOf(table)
	held := j.replay(j.plain(s.site.Messages(s.topic(table))))
	wanted, keys := j.wanted(), map[string]string{}
	for id, m := range held {
		if wanted[id] == nil {
			keys[id] = m.Key
		}
	}
	if !overTheGuard(len(keys), len(held)) {
		return
	}
	s.T.Logf("%s releasing %d deletes among %d rows", time.Now().UTC().Format(clock), len(keys), len(held))
	s.truth.released = append(s.truth.released, time.Now())
	s.resync(table, cursor.Request{IDs: slices.Sorted(maps.Keys(keys)), Keys: keys, Force: true})
	s.Tally.add(releasedByHand, 1)
}

func (s *scenario) resync(table string, request cursor.Request) {
	request.Stream, request.Action = s.stream(table), cursor.Resync
	s.truth.allowRepeat(request.IDs...)
	_, err := s.site.OffsetStore().Submit(s.T.Context(), request)
	s.must(err)
}

func (s *scenario) cursor(table string) cursor.Cursor {
	c, err := s.site.OffsetStore().Cursor(s.stream(table))
	s.must(err)
	return c
}

func (s *scenario) status(table string) status.Stream {
	for _, stream := range s.site.OffsetStore().Statuses(nil, "") {
		if stream.Name == s.stream(table) {
			return stream
		}
	}
	return status.Stream{}
}

// state describes the streams, for a failure.
func (s *scenario) state() string {
	var text strings.Builder
	for _, table := range s.tables {
		reported, err := json.Marshal(s.status(table))
		s.must(err)
		fmt.Fprintf(&text, "cursor: %s\nstatus: %s\n", s.cursor(table).Marshal(), reported)
	}
	return text.String()
}

func (s *scenario) judgeOf(table string) Judge {
	return Judge{truth: s.truth, table: table, settings: s.settings, deadLetters: s.deadLetters()}
}

// deadLetters returns the rows that have one, and fails unless they were made unpublishable.
func (s *scenario) deadLetters() map[string]bool {
	letters := map[string]bool{}
	for _, m := range s.site.Messages(s.Name + ".dead-letters") {
		id := m.Fields()["sys_id"]
		letters[id] = true
		if !s.people.spoilt[id] {
			s.T.Fatalf("a dead letter for a sound row: %s", m.Raw)
		}
	}
	return letters
}

// judgeHistory judges the messages in the topics that are in use. Call it before one is deleted or left.
func (s *scenario) judgeHistory() {
	for _, table := range s.tables {
		if findings := s.judgeOf(table).Wrongs(s.site.Messages(s.topic(table))); len(findings) > 0 {
			s.T.Errorf("%s: %s", s.topic(table), summary(findings))
		}
	}
}

func (s *scenario) judge() map[string]Judge {
	s.judgeHistory()
	s.Tally.add(deadLetter, len(s.deadLetters()))
	judges := map[string]Judge{}
	for _, table := range s.tables {
		topic := s.topic(table)
		judges[topic] = s.judgeOf(table)
		if got := s.cleanupPolicy(topic); (got == "compact") != s.has(compacted) {
			s.T.Errorf("%s has the cleanup.policy %q", topic, got)
		}
	}
	if s.T.Failed() {
		s.T.Logf("traits %010b; the settings at the end:\n%s", s.traits, s.yaml())
	}
	return judges
}

func (s *scenario) cleanupPolicy(topic string) string {
	described, err := s.Admin.DescribeTopicConfigs(s.T.Context(), topic)
	s.must(err)
	for _, c := range described[0].Configs {
		if c.Key == "cleanup.policy" {
			return c.MaybeValue()
		}
	}
	return ""
}

func summary(findings []string) string {
	return fmt.Sprintf("%d findings, among them:\n%s", len(findings), strings.Join(findings[:min(len(findings), 3)], "\n"))
}

func (s *scenario) must(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}
