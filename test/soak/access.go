package soak

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/simulator"
)

// The events in this file take away some of what the user may read.

// hide is a row ACL that counts the rows that it hides.
func (s *scenario) hide(table string, hidden func(simulator.Record) bool) (lift func(), struck func() int) {
	var count atomic.Int64
	lift = s.Instance.HideRows(table, func(r simulator.Record) bool {
		if !hidden(r) {
			return false
		}
		count.Add(1)
		return true
	})
	return lift, func() int { return int(min(count.Load(), 1)) }
}

// loseRoleInBackfill hides all rows for five seconds, once some have been read.
func (s *scenario) loseRoleInBackfill() func() int {
	var read atomic.Int64
	before, back := int64(20+s.random.IntN(40)), sync.OnceValue(func() time.Time { return time.Now().Add(s.seconds(5)) })
	_, struck := s.hide(parent, func(simulator.Record) bool { return read.Add(1) > before && time.Now().Before(back()) })
	return struck
}

// loseRole hides all rows, at times with their audit rows, and mostly for longer than lookback.
func (s *scenario) loseRole() func() int {
	all, lasts := func(simulator.Record) bool { return true }, s.seconds([]int{5, lookback + 40, lookback + 90}[s.random.IntN(3)])
	lift, struck := s.hide(parent, all)
	s.later(lasts, lift)
	if s.has(drift) && s.chance(50) {
		s.later(lasts, s.Instance.HideAllRows("sys_audit_delete"))
	}
	s.writeFor(lasts)
	return struck
}

// hideAudit hides some or all of the audit rows from now on, or denies their table.
func (s *scenario) hideAudit() func() int {
	if s.chance(25) {
		s.Instance.DenyTable("sys_audit_delete")
		return once
	}
	below := []string{"8", "g"}[s.random.IntN(2)]
	_, struck := s.hide("sys_audit_delete", func(r simulator.Record) bool { return r.ID() < below })
	s.await(s.seconds(2*sweepInterval), func() bool { return struck() > 0 })
	return struck
}

func (s *scenario) hideSome() (ids []string, lift func(), struck func() int) {
	ids = s.people.some(3 + s.random.IntN(8))
	hidden := &span{from: time.Now()}
	for _, id := range ids {
		s.truth.hidden[id] = append(s.truth.hidden[id], hidden)
	}
	show, struck := s.hide(parent, func(r simulator.Record) bool { return slices.Contains(ids, r.ID()) })
	return ids, func() {
		show()
		hidden.until = time.Now()
	}, struck
}

func (s *scenario) hideForGood() func() int {
	_, _, struck := s.hideSome()
	return struck
}

// resyncHidden asks for hidden rows, readable ones and a record's number.
func (s *scenario) resyncHidden() func() int {
	hidden, lift, struck := s.hideSome()
	ids := slices.Concat(hidden, s.people.some(3), []string{"INC0010123"})
	slices.Sort(ids)
	table := s.tables[0]
	s.resync(table, cursor.Request{IDs: slices.Compact(ids)})
	s.await(time.Minute, func() bool { return len(s.site.OffsetStore().Requests()[s.stream(table)]) == 0 })
	s.later(s.seconds(s.random.IntN(lookback)), lift)
	return struck
}

// spoilCounts has every count refused, or zero, to the very end, and then removes rows that only a listing can miss.
func (s *scenario) spoilCounts() func() int {
	fault := simulator.Fault{Kind: []simulator.FaultKind{simulator.CountRefused, simulator.FalseZero}[s.random.IntN(2)]}
	s.lasting = append(s.lasting, func() {
		s.inject(fault)
		s.clean()
	})
	return s.inject(fault)
}
