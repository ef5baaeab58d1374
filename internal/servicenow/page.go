package servicenow

import (
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Position is a place in a scan: the values that the last row read has in the columns of the order.
// The nil Position is the beginning.
type Position []string

// Page is one step of a scan.
type Page struct {
	Rows []Row
	// Unreadable lists the rows that the instance cannot render, though it renders their neighbours.
	Unreadable []Unreadable
	// Next is where the scan goes on. Only End says that it is over: ACLs can thin or empty any page.
	Next Position
	End  bool
	// Hidden counts the rows that the instance counted and did not show.
	Hidden int
	// Unlisted names the columns in the reply that are not selected. Their values were dropped.
	Unlisted []string
	// Warnings say what the rows lack, for the user.
	Warnings problem.Warnings
	// Bulk is as in the Scan, and holds for the reads that complete the rows too.
	Bulk bool
	// CompletedFor is the selection of the plan that has added all that the rows lacked, if one has.
	CompletedFor *Selection
	// Query and Took describe the request, for execution details.
	Query string
	Took  time.Duration

	buffers []*buffer
	// objects counts the reply's rows, with those that show no id and those past maxPageBytes.
	objects int
	// clipped is set when rows past maxPageBytes were dropped, for the next page to read again.
	clipped bool
}

// Unreadable is a row that breaks every reply that holds it. Time is zero and ModCount -1 if even they do.
type Unreadable struct {
	ID       string
	Time     time.Time
	ModCount int
	Reason   string
}

// Bytes returns the memory that the page's values take.
func (p *Page) Bytes() int {
	total := 0
	for _, s := range p.buffers {
		total += len(s.text) + 8*(len(s.cells)+len(s.displays))
	}
	return total
}

// rowOverhead stands for what a row of any width takes until it is committed: its headers and its ledger entry.
const rowOverhead = 256

// charge puts a page that has just been parsed on an account.
func (p *Page) charge(account *transport.Account) {
	s := p.buffers[0]
	s.account, s.charged = account, p.Bytes()+rowOverhead*len(p.Rows)
	account.Charge(s.charged)
}

// Release lets the next page reuse this one's memory. Its rows must not be used afterwards.
func (p *Page) Release() {
	for _, s := range p.buffers {
		s.account.Charge(-s.charged)
		s.recycle()
	}
	p.buffers, p.Rows = nil, nil
}

// absorb moves other's rows to the end of p.
func (p *Page) absorb(other *Page) {
	p.Rows = append(p.Rows, other.Rows...)
	p.Unreadable = append(p.Unreadable, other.Unreadable...)
	p.buffers = append(p.buffers, other.buffers...)
	for _, name := range other.Unlisted {
		if !slices.Contains(p.Unlisted, name) {
			p.Unlisted = append(p.Unlisted, name)
		}
	}
}
