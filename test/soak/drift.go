package soak

import (
	"fmt"
	"slices"

	"github.com/nowstream/nowstream/internal/simulator"
)

// The events in this file change the table, and leave no recent timestamp or audit row that would tell.

func (s *scenario) deleteUnaudited() func() int {
	for _, id := range s.people.some(1 + s.random.IntN(8)) {
		s.Instance.Delete(parent, id, simulator.WithoutAudit())
		s.people.forget(id)
		s.people.deleted = append(s.people.deleted, id)
	}
	return once
}

func (s *scenario) remove(ids []string) {
	s.people.forget(s.Instance.Clean(parent, func(r simulator.Record) bool { return slices.Contains(ids, r.ID()) })...)
}

func (s *scenario) clean() func() int {
	s.remove(s.people.some(1 + s.random.IntN(15)))
	return once
}

// purge removes more rows than the guard lets go.
func (s *scenario) purge() func() int {
	ids := s.people.some(len(s.people.live) / 2)
	s.remove(ids)
	s.truth.purged = append(s.truth.purged, ids...)
	return once
}

func (s *scenario) archive() func() int {
	for _, id := range s.people.some(1 + s.random.IntN(15)) {
		s.Instance.Archive(parent, id)
		s.people.forget(id)
	}
	return once
}

func (s *scenario) importBackdated() func() int {
	longAgo := simulator.WithTime(s.Instance.Now().AddDate(0, 0, -1-s.random.IntN(900)))
	for _, id := range s.people.some(s.random.IntN(10)) {
		s.Instance.Update(parent, id, s.people.values(), longAgo)
	}
	for range 1 + s.random.IntN(20) {
		s.people.insert(longAgo)
	}
	return once
}

func (s *scenario) reclassify() func() int {
	for _, id := range s.people.some(15 + s.random.IntN(10)) {
		class := children[0]
		if s.Instance.Get(class, id) != nil {
			class = children[1]
		}
		s.Instance.Reclassify(parent, id, class)
	}
	return once
}

// clone takes the instance back to the start, or to the last change of its columns.
func (s *scenario) clone() func() int {
	s.Instance.Restore(s.people.production)
	s.people.live, s.people.deleted = s.Instance.IDs(parent), nil
	return once
}

func (s *scenario) renameUser() func() int {
	p := s.people
	p.serial++
	s.Instance.Update(persons, p.owners[s.random.IntN(len(p.owners))], simulator.Row{"name": fmt.Sprint("Anonymous ", p.serial)})
	return once
}

func (s *scenario) turnSecret() func() int {
	if s.truth.spareSecret {
		return nil
	}
	s.Instance.RetypeColumn(parent, "spare", "password")
	s.truth.spareSecret, s.people.production = true, s.Instance.Snapshot()
	return once
}
