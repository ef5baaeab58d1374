package soak

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

const (
	parent  = "u_item"
	persons = "u_person"
	// kinds has each letter as often as rows should have it. Without c or d, a table loses less than the guard allows.
	kinds = "aaaaaaaaabbbbbbbbccd"
)

var children = []string{"u_tool", "u_part"}

// people write to the table.
type people struct {
	*scenario
	live, deleted, owners []string
	serial                int
	// extra names the columns added since the start.
	extra []string
	// spoilt holds the rows that were made too large or unreadable.
	spoilt map[string]bool
	// production is what a clone brings.
	production *simulator.Snapshot
}

// neverReadable is the row ACL: runs of ids at the start, in the middle and at the end.
func neverReadable(id string) bool { return strings.ContainsAny(id[:1], "07f") }

func newPeople(s *scenario) *people {
	p := &people{scenario: s, spoilt: map[string]bool{}}
	s.Instance.CreateTable(simulator.Table{Name: persons, Columns: []simulator.Column{{Name: "name", Display: true}}})
	for i := range 8 {
		p.owners = append(p.owners, s.Instance.Insert(persons, simulator.Row{"name": fmt.Sprint("Person ", i)}))
	}
	s.Instance.CreateTable(simulator.Table{Name: parent, Extendable: true, NoModCount: s.has(noModCount), Columns: []simulator.Column{
		{Name: "name"}, {Name: "code"}, {Name: "kind"}, {Name: "note"}, {Name: "owner", Reference: persons}, {Name: "pin", Type: "password2"}, {Name: "spare"},
	}})
	for _, child := range children {
		s.Instance.CreateTable(simulator.Table{Name: child, Extends: parent})
	}
	if s.has(rowACL) {
		s.Instance.HideRows(parent, func(r simulator.Record) bool { return neverReadable(r.ID()) })
	}
	for range 150 {
		age := time.Duration(s.random.IntN(4)*s.random.IntN(1000)) * time.Minute
		stamp := s.Instance.Now().Add(-age)
		if s.random.IntN(40) == 0 {
			stamp = []time.Time{{}, stamp.AddDate(5, 0, 0)}[s.random.IntN(2)]
		}
		p.insert(simulator.WithTime(stamp))
	}
	p.production = s.Instance.Snapshot()
	return p
}

// values are unique to each write, so that the judge can tell every version from every other.
func (p *people) values() simulator.Row {
	p.serial++
	row := simulator.Row{"name": fmt.Sprint("write ", p.serial), "pin": simulator.SecretMarker + "pin"}
	if p.chance(25) {
		row["kind"] = p.kind()
	}
	// Only some rows have these, so that a mask or a new secret leaves the others as they are.
	if p.chance(40) {
		row["note"] = fmt.Sprint(clearNote, p.serial)
	}
	if p.chance(20) {
		row["spare"] = row["name"]
		if p.truth.spareSecret {
			row["spare"] = simulator.SecretMarker + "spare"
		}
	}
	if len(p.extra) > 0 {
		column := p.extra[p.random.IntN(len(p.extra))]
		row[column] = row["name"]
		if !strings.HasPrefix(column, "plain") {
			row[column] = simulator.SecretMarker + column
		}
	}
	return row
}

// clearNote starts every note that is not masked.
const clearNote = "note "

func (p *people) kind() string { return string(kinds[p.random.IntN(len(kinds))]) }

func (p *people) insert(options ...simulator.WriteOption) {
	row := p.values()
	row["code"], row["kind"], row["owner"] = fmt.Sprint("C", p.serial), p.kind(), p.owners[p.random.IntN(len(p.owners))]
	// No count can see a row come and another go that has the same sys_mod_count. That is left to seeds with full passes.
	if p.has(drift) && !p.has(fullPasses) {
		row["sys_mod_count"] = strconv.Itoa(1 + p.random.IntN(1_000_000))
	}
	if p.chance(10) {
		format := []string{"B%031X", "Row_%d", "c%d^x"}[p.random.IntN(3)]
		options = append(options, simulator.WithID(fmt.Sprintf(format, p.random.Uint64())))
	}
	class := parent
	if p.chance(80) {
		class = children[p.random.IntN(len(children))]
	}
	p.live = append(p.live, p.Instance.Insert(class, row, options...))
}

// pick favours a few hot rows, so that writes to one row come close together.
func (p *people) pick() string {
	if p.random.IntN(3) == 0 {
		return p.live[p.random.IntN(4)]
	}
	return p.live[p.random.IntN(len(p.live))]
}

// some returns up to so many different rows whose going a count can see.
func (p *people) some(count int) (ids []string) {
	for _, i := range p.random.Perm(len(p.live)) {
		row := p.Instance.Get(parent, p.live[i])
		if len(ids) < count && row != nil && (p.has(fullPasses) || !p.has(drift) || len(row["sys_mod_count"]) > 2) {
			ids = append(ids, p.live[i])
		}
	}
	return ids
}

func (p *people) forget(ids ...string) {
	p.live = slices.DeleteFunc(p.live, func(id string) bool { return slices.Contains(ids, id) })
}

func (p *people) write() {
	var options []simulator.WriteOption
	if p.chance(20) {
		options = append(options, simulator.CommitAfter(p.upTo(p.seconds(lookback)-5*time.Second)))
	}
	switch id, roll := p.pick(), p.random.IntN(100); {
	case roll < 20 || len(p.live) < 40:
		p.insert(options...)
	case roll < 32:
		p.Instance.Delete(parent, id, options...)
		p.forget(id)
		p.deleted = append(p.deleted, id)
	case roll < 38 && len(p.deleted) > 0:
		id, p.deleted = p.deleted[len(p.deleted)-1], p.deleted[:len(p.deleted)-1]
		if p.Instance.Undelete(parent, id, options...) {
			p.live = append(p.live, id)
		}
	case roll < 41:
		// An import takes the timestamp backwards.
		p.Instance.Update(parent, id, p.values(), simulator.WithTime(p.Instance.Now().Add(-p.upTo(p.seconds(lookback*3/4)))))
	case roll < 44:
		p.writeTwice(id)
	case roll < 48 && p.has(fullPasses):
		p.Instance.Update(parent, id, p.values(), simulator.WithoutSystemFields())
		p.Tally.add(unstamped, 1)
	default:
		p.Instance.Update(parent, id, p.values(), options...)
	}
}

// writeTwice leaves one timestamp and one sys_mod_count on two versions, with the rest of the second between them.
func (p *people) writeTwice(id string) {
	now := p.Instance.Now()
	p.Instance.Update(parent, id, p.values())
	time.Sleep(now.Truncate(time.Second).Add(950 * time.Millisecond).Sub(now))
	p.Instance.Update(parent, id, p.values(), simulator.WithSameCount())
	p.Tally.add(sameCount, 1)
}
