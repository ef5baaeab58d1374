package servicenow

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// parentBytes of ids leave a URL room for the fields, and for a position in time, which repeats the condition.
const parentBytes = 2900

// ChunkParents divides ids among queries that each fit a URL. It leaves out any that a query would run as a script.
func ChunkParents(ids []string) (chunks [][]string) {
	size := parentBytes
	for _, id := range ids {
		if !query.Literal(id) {
			continue
		}
		if size >= parentBytes {
			chunks, size = append(chunks, nil), 0
		}
		chunks[len(chunks)-1] = append(chunks[len(chunks)-1], id)
		size += len(url.QueryEscape(id + ","))
	}
	return chunks
}

// Parents is one chunk of the rows whose related records are read.
type Parents struct {
	// link is the column, or dot-walk, in which a record holds its parent's id.
	link string
	ids  []string
	// byLowerCase finds an id as it was asked for, since most instances ignore its case.
	byLowerCase map[string]string
	// since is what Since has made of the condition.
	since query.Query
}

// NewParents takes a chunk of ChunkParents.
func NewParents(link string, ids []string) Parents {
	p := Parents{link: link, ids: ids, byLowerCase: make(map[string]string, len(ids))}
	for _, id := range ids {
		p.byLowerCase[strings.ToLower(id)] = id
	}
	return p
}

// Since leaves out most records whose field lies before the time that from gives for their parent, which may be zero.
// Parents with like times share a condition, so some earlier records still come.
func (p Parents) Since(field string, now time.Time, from func(id string) time.Time) Parents {
	const whole, old, recent = 0, 1, 2
	var ids [3][]string
	var floors [3]time.Time
	for _, id := range p.ids {
		group, floor := recent, from(id)
		if floor.IsZero() {
			group = whole
		} else if now.Sub(floor) > 24*time.Hour {
			group = old
		}
		if ids[group] == nil || floor.Before(floors[group]) {
			floors[group] = floor
		}
		ids[group] = append(ids[group], id)
	}
	var branches []query.Query
	for group := range ids {
		branch := query.In(p.link, ids[group]...)
		if group != whole {
			branch = query.And(branch, query.Where(field, ">=", query.Time(floors[group])))
		}
		if len(ids[group]) > 0 {
			branches = append(branches, branch)
		}
	}
	p.since = query.Or(branches...)
	return p
}

func (p Parents) where() query.Query {
	if p.since.IsZero() {
		return query.In(p.link, p.ids...)
	}
	return p.since
}

// Of returns the id of a record's parent. The link must be among the record's fields.
func (p Parents) Of(record Row) (string, error) {
	id, ok := p.byLowerCase[strings.ToLower(record.Get(p.link))]
	if !ok {
		table := record.buffer.selection.Table
		return "", problem.Stopf("the instance returned a row of %s that does not show the %s that was asked for", table, p.link).
			Remedyf("grant the user read access and the query_match ACL on %s.%s", table, p.link).OnTable(table)
	}
	return id, nil
}

// Related is Page for the records of some parents. Even its probes name the link, which may be the table's only index.
func (p *Pager) Related(ctx context.Context, scan Scan, parents Parents, after Position) (*Page, error) {
	scan.Where = query.And(parents.where(), scan.Where)
	page, err := p.page(ctx, scan, after)
	if err != nil {
		return nil, err
	}
	if page.End && len(page.Rows)+len(page.Unreadable)+page.Hidden == 0 {
		// The probe may pick a record that the instance cannot render, and would then pick it every time.
		err := p.client.probeAmong(ctx, scan.Select.Versions(), query.In(parents.link, parents.ids...))
		if err != nil && !errors.Is(err, transport.ErrBadReply) {
			return nil, err
		}
	}
	if page.Next == nil {
		page.Next = after
	}
	return page, nil
}

// Missed is what a read of related records did not get. It cannot say whose those records are.
type Missed struct {
	// Hidden counts those that ACLs hide.
	Hidden     int
	Unreadable []Unreadable
}

// EachRelated visits the records of a scan whose link holds one of the ids. A record is valid only during its visit.
func (p *Pager) EachRelated(ctx context.Context, scan Scan, link string, ids []string, visit func(parent string, record Row)) (missed Missed, err error) {
	for _, chunk := range ChunkParents(ids) {
		parents := NewParents(link, chunk)
		for page := new(Page); !page.End; {
			page, err = p.Related(ctx, scan, parents, page.Next)
			if err != nil {
				return missed, err
			}
			missed.Hidden, missed.Unreadable = missed.Hidden+page.Hidden, append(missed.Unreadable, page.Unreadable...)
			err = parents.each(page, visit)
			page.Release()
			if err != nil {
				return missed, err
			}
		}
	}
	return missed, nil
}

func (p Parents) each(page *Page, visit func(parent string, record Row)) error {
	for _, record := range page.Rows {
		parent, err := p.Of(record)
		if err != nil {
			return err
		}
		visit(parent, record)
	}
	return nil
}

// Plus selects the same fields under the same indexes, and some more after them.
func (s *Selection) Plus(extra ...string) *Selection {
	wide := Select(s.Source, slices.Concat(s.Fields, extra)...)
	wide.Display, wide.TextReferences = s.Display, s.TextReferences
	return wide
}

// probeAmong is ProbeAgain with a row that matches a condition. If none does, an empty page needs no more proof.
func (c *Client) probeAmong(ctx context.Context, selection *Selection, where query.Query) error {
	// Each further round means that the row went under the probe.
	for suspect := ""; ; {
		sample, err := c.Sample(ctx, selection, where, 1)
		if err != nil || len(sample.Rows) == 0 || !query.Literal(sample.Rows[0].id) {
			return err
		}
		row := sample.Rows[0]
		if row.id == suspect {
			return problem.Stopf("the instance answers range conditions on %s with nothing", selection.Table).Remedyf(rangeRemedy, selection.Table).OnTable(selection.Table)
		}
		scan := Scan{Select: selection, Where: query.And(where, query.Where("sys_id", ">=", row.id))}
		if !row.Time().IsZero() {
			scan.By, scan.From = selection.TimeField, query.Time(row.Time())
		}
		ranged, err := c.sample(ctx, selection, scan.sorted(scan.beyond(nil)), 1, 0)
		if err != nil || ranged.objects+ranged.Hidden > 0 {
			return err
		}
		suspect = row.id
	}
}
