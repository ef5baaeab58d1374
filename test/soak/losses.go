package soak

import (
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

// The events in this file take away what the workers have stored.

// awaitPublished reports whether every stream catches up soon, and then has rows in its topic.
func (s *scenario) awaitPublished() bool {
	since := s.Instance.Now()
	return s.await(time.Minute+s.seconds(lookback), func() bool {
		s.revive()
		for _, table := range s.tables {
			if !s.cursor(table).CaughtUp.After(since) || len(s.site.Messages(s.topic(table))) == 0 {
				return false
			}
		}
		return true
	})
}

// whileUpOrDown does something under running workers, or between their end and their next start.
func (s *scenario) whileUpOrDown(do func()) {
	if s.chance(50) {
		s.killWorkers()
		defer s.startWorkers()
	}
	do()
}

func (s *scenario) loseTopic() func() int {
	if !s.awaitPublished() {
		return nil
	}
	s.judgeHistory()
	s.whileUpOrDown(func() { s.site.DeleteTopic(s.topic(s.tables[0])) })
	return once
}

func (s *scenario) loseLedger() func() int {
	if !s.awaitPublished() {
		return nil
	}
	s.truth.allowRepeat()
	s.whileUpOrDown(func() {
		s.site.DeleteTopic(s.Name + ".ledger")
		s.clean()
	})
	return once
}

func (s *scenario) loseCopy() func() int {
	if !s.awaitPublished() {
		return nil
	}
	s.whileUpOrDown(func() {
		for _, id := range s.workerIDs() {
			s.StateDirs.LoseState(id)
		}
	})
	return once
}

func (s *scenario) damageCopy() func() int {
	if !s.awaitPublished() {
		return nil
	}
	s.killWorkers()
	defer s.startWorkers()
	files := 0
	for _, id := range s.workerIDs() {
		files += s.StateDirs.DamageState(id, func(content []byte) []byte {
			if len(content) == 0 || s.chance(30) {
				return content[:len(content)/(2+s.random.IntN(8))]
			}
			// Much of a file is unused, so a single flipped bit would seldom matter.
			for range 1 + s.random.IntN(200) {
				content[s.random.IntN(len(content))] ^= 1 << s.random.IntN(8)
			}
			return content
		})
	}
	return func() int { return files }
}

// keepRestarting ends the storm with unstamped edits, and makes a full pass take longer than a worker then lives.
func (s *scenario) keepRestarting() func() int {
	if s.interrupt != nil {
		return nil
	}
	interrupted := 0
	s.interrupt = func() {
		if s.cursor(s.tables[0]).FullPass != nil {
			interrupted++
		}
		s.killWorkers()
		s.startWorkers()
	}
	s.lasting = append(s.lasting, func() {
		pages := max(1, len(s.judgeOf(s.tables[0]).wanted())/s.pageSize)
		s.inject(simulator.Fault{
			Kind: simulator.SlowReply, Table: s.tables[0], API: simulator.TableAPI, Delay: min(3*takeover/time.Duration(pages), 10*time.Second),
			Match: func(r simulator.Request) bool {
				query, fields := r.Params.Get("sysparm_query"), r.Params.Get("sysparm_fields")
				wholeRows := fields == "" || strings.Contains(fields, "note")
				return wholeRows && !strings.Contains(query, "sys_updated_on") && !strings.Contains(query, "sys_idIN")
			},
		})
		for _, id := range s.people.some(5) {
			s.Instance.Update(parent, id, s.people.values(), simulator.WithoutSystemFields())
		}
	})
	return func() int { return interrupted }
}
