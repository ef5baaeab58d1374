package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

// people write to the table, within what the connector promises to see.
type people struct {
	*scenario
	live, deleted []string
	serial        int
	// extra names the columns added since the start.
	extra []string
}

func newPeople(s *scenario) *people {
	s.Instance.CreateTable(simulator.Table{Name: table, Extendable: true, NoModCount: s.countless, Columns: []simulator.Column{
		{Name: "name"}, {Name: "code"}, {Name: "kind"}, {Name: "pin", Type: "password2"}, {Name: "spare"},
	}})
	s.Instance.CreateTable(simulator.Table{Name: "u_child", Extends: table})
	s.Instance.HideRows(table, func(r simulator.Record) bool { return hidden(r.ID()) })
	p := &people{scenario: s}
	for range 150 {
		age := time.Duration(s.random.IntN(4)*s.random.IntN(1000)) * time.Minute
		stamp := s.Instance.Now().Add(-age)
		if s.random.IntN(40) == 0 {
			stamp = []time.Time{{}, stamp.AddDate(5, 0, 0)}[s.random.IntN(2)]
		}
		p.insert(simulator.WithTime(stamp))
	}
	return p
}

// values are unique to each write, so that the judge can tell every version from every other.
func (p *people) values() simulator.Row {
	p.serial++
	row := simulator.Row{"name": fmt.Sprint("write ", p.serial), "pin": simulator.SecretMarker + "pin"}
	if p.random.IntN(4) == 0 {
		row["kind"] = string(rune('a' + p.random.IntN(3)))
	}
	if len(p.extra) > 0 {
		column := p.extra[p.random.IntN(len(p.extra))]
		if row[column] = row["name"]; !strings.HasPrefix(column, "plain") {
			row[column] = simulator.SecretMarker + column
		}
	}
	return row
}

func (p *people) insert(options ...simulator.WriteOption) {
	row := p.values()
	row["code"], row["kind"] = fmt.Sprint("C", p.serial), string(rune('a'+p.random.IntN(3)))
	if p.random.IntN(10) == 0 {
		format := []string{"B%031X", "Row_%d", "c%d^x"}[p.random.IntN(3)]
		options = append(options, simulator.WithID(fmt.Sprintf(format, p.random.Uint64())))
	}
	p.live = append(p.live, p.Instance.Insert([]string{table, "u_child"}[p.random.IntN(2)], row, options...))
}

// pick favours a few hot rows, so that writes to one row come close together.
func (p *people) pick() string {
	if p.random.IntN(3) == 0 {
		return p.live[p.random.IntN(4)]
	}
	return p.live[p.random.IntN(len(p.live))]
}

func (p *people) write() {
	var options []simulator.WriteOption
	if p.random.IntN(5) == 0 {
		options = append(options, simulator.CommitAfter(time.Duration(p.random.Int64N(int64(lookback-5*time.Second)))))
	}
	switch id, roll := p.pick(), p.random.IntN(100); {
	case roll < 20:
		p.insert(options...)
	case roll < 32:
		if p.reconciled && roll < 22 {
			options = append(options, simulator.WithoutAudit())
		}
		p.Instance.Delete(table, id, options...)
		p.live, p.deleted = slices.DeleteFunc(p.live, func(other string) bool { return other == id }), append(p.deleted, id)
	case roll < 38 && len(p.deleted) > 0:
		id, p.deleted = p.deleted[len(p.deleted)-1], p.deleted[:len(p.deleted)-1]
		p.Instance.Undelete(table, id, options...)
		p.live = append(p.live, id)
	case roll < 41:
		// An import takes the timestamp backwards.
		p.Instance.Update(table, id, p.values(), simulator.WithTime(p.Instance.Now().Add(-time.Duration(p.random.IntN(100))*time.Second)))
	case roll < 46 && p.unstamped:
		p.Instance.Update(table, id, p.values(), simulator.WithoutSystemFields())
	default:
		p.Instance.Update(table, id, p.values(), options...)
	}
}
