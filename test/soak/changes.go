package soak

import (
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

// The events in this file change the settings, in ways that must be followed and in ways that must be refused.

// takeover is long enough for the group to give a dead worker's streams to another.
const takeover = 20 * time.Second

func (s *scenario) another(now string, choices ...string) string {
	choices = slices.DeleteFunc(choices, func(choice string) bool { return choice == now })
	return choices[s.random.IntN(len(choices))]
}

// changeOnceOrTwice may change a setting again, before or after the first change has been worked off.
func (s *scenario) changeOnceOrTwice(edit func(*settings)) func() int {
	s.change(edit)
	if s.chance(40) {
		s.writeFor(s.seconds(s.random.IntN(2 * sweepInterval)))
		s.change(edit)
	}
	return once
}

func (s *scenario) changeMask() func() int {
	return s.changeOnceOrTwice(func(c *settings) { c.mask = s.another(c.mask, "", "blank", "hash") })
}

func (s *scenario) changeSkipIf() func() int {
	return s.changeOnceOrTwice(func(c *settings) { c.skipsD = !c.skipsD })
}

func (s *scenario) changeFilter() func() int {
	return s.changeOnceOrTwice(func(c *settings) { c.kinds = s.another(c.kinds, "", "abd", "a") })
}

// changeActions leaves an action out for a while.
func (s *scenario) changeActions() func() int {
	// A topic that is made while an action is left out is a feed.
	if !s.awaitPublished() {
		return nil
	}
	s.change(func(c *settings) { c.actions = s.another("", "update, delete", "insert, update", "insert, delete") })
	s.writeFor(takeover + s.seconds(s.random.IntN(lookback)))
	s.change(func(c *settings) { c.actions = "" })
	return once
}

// changeTopic moves the streams to new topics, and at times back to the old ones, which are stale by then.
func (s *scenario) changeTopic() func() int {
	old := s.settings.topics
	s.judgeHistory()
	s.change(func(c *settings) { c.topics = len(s.truth.periods) })
	if s.has(compacted) && s.chance(30) && s.awaitPublished() {
		s.judgeHistory()
		s.truth.allowRepeat()
		s.change(func(c *settings) { c.topics = old })
	}
	return once
}

func (s *scenario) renameStream() func() int {
	s.truth.allowRepeat()
	s.change(func(c *settings) {
		c.streams++
		s.clean()
	})
	return once
}

// changeFormat must stop the streams. The judge would take any Avro in the topic for invented.
func (s *scenario) changeFormat() func() int {
	if !s.awaitPublished() {
		return nil
	}
	s.change(func(c *settings) { c.format = "avro" })
	defer s.change(func(c *settings) { c.format = "" })
	stopped := s.await(2*time.Minute, func() bool {
		s.revive()
		stream := s.status(s.tables[0])
		return stream.State == status.Failed && stream.Remedy != ""
	})
	if !stopped {
		return nil
	}
	return once
}

// failOverToOlderMask adds a mask on the worker that has a stream, and then leaves the stream to one that lacks it.
func (s *scenario) failOverToOlderMask() func() int {
	if s.settings.mask != "" {
		// With nothing else changed, the mask's return would be a rollback, for which its worker waits.
		s.change(func(c *settings) { c.mask, c.skipsD = "", !c.skipsD })
	}
	table := s.tables[0]
	if !s.awaitPublished() {
		return nil
	}
	owner, began := s.site.OffsetStore().Owner(s.stream(table)), time.Now()
	if s.workers[owner] == nil {
		return nil
	}
	s.settings.mask = "hash"
	s.truth.adopt(s.settings)
	s.restart(owner)
	defer s.change(func(*settings) {})

	notes := func(since time.Time, inClear bool) []rig.Message {
		return slices.DeleteFunc(slices.Clone(s.truth.plain(s.site.Messages(s.topic(table)))), func(m rig.Message) bool {
			if !m.At.After(since) {
				return true
			}
			note := m.Fields()["note"]
			return note == "" || strings.HasPrefix(note, clearNote) != inClear
		})
	}
	if !s.await(time.Minute, func() bool { return len(notes(began, false)) > 0 }) {
		return nil
	}
	s.workers[owner].Kill()
	s.writeFor(takeover + s.seconds(10))
	if leaks := notes(notes(began, false)[0].At, true); len(leaks) > 0 {
		s.T.Errorf("after a failover, %d messages have a masked field in clear, such as %s", len(leaks), leaks[0].Raw)
	}
	return once
}

// startOtherInstance starts a worker for another instance, under our name or only on our topic.
func (s *scenario) startOtherInstance() func() int {
	env := map[string]string{"SERVICENOW_INSTANCE_NAME": "elsewhere"}
	if s.chance(50) {
		env["NOWSTREAM_NAME"] = s.Name + "-elsewhere"
	}
	return s.intrude(env, s.yaml)
}

// startRivalStreams starts a worker with two streams on our topic that would delete each other's rows.
func (s *scenario) startRivalStreams() func() int {
	return s.intrude(map[string]string{"NOWSTREAM_NAME": s.Name + "-rival"}, func() string {
		return s.yamlOf(
			s.block(s.tables[0], "rival-a", "filter: kind=a", "on_filter_exit: delete"),
			s.block(s.tables[0], "rival-b", "filter: kind=b", "on_filter_exit: delete"))
	})
}

// intrude gives a worker that must be refused the time to do harm. The judge knows its messages by their headers.
func (s *scenario) intrude(env map[string]string, yaml func() string) func() int {
	if !s.awaitPublished() {
		return nil
	}
	intruder := s.site.Start("intruder", yaml(), env)
	defer intruder.Kill()
	s.await(takeover, intruder.Ended)
	return once
}
