package related

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

var noteAudit = servicenow.Select(servicenow.Source{Table: audit.Table, TimeField: createdOn},
	audit.Link, "fieldname", "newvalue", "record_checkpoint", "internal_checkpoint")

// tie is some journal entries of one parent that share a second, with the audit rows that may be theirs.
type tie struct {
	entries []Record
	audited []auditedNote
}

type auditedNote struct {
	place
	field, text string
}

// OrderNotes puts each parent's journal entries in the order in which they were written. An entry has only its second,
// so those that share one are ordered by their audit rows, which are looked for up to lookback later.
//
// It returns, by parent, the first second whose entries the audit does not all show. Where the audit may not be read, that is none.
func (p *Plan) OrderNotes(ctx context.Context, pager *servicenow.Pager, byParent map[string][]Record, lookback time.Duration) (unordered map[string]time.Time, err error) {
	ties, fields, from := map[string][]*tie{}, map[string]bool{}, time.Time{}
	for parent, entries := range byParent {
		// Another table's entries come first, and are in no tie.
		slices.SortStableFunc(entries, func(a, b Record) int { return p.writtenAt(a).Compare(p.writtenAt(b)) })
		for len(entries) > 0 {
			at, n := p.writtenAt(entries[0]), 1
			for ; n < len(entries) && p.writtenAt(entries[n]).Equal(at); n++ {
				fields[entries[n-1].Get("element")], fields[entries[n].Get("element")] = true, true
			}
			if n > 1 && !at.IsZero() {
				ties[parent] = append(ties[parent], &tie{entries: entries[:n]})
				if from.IsZero() || at.Before(from) {
					from = at
				}
			}
			entries = entries[n:]
		}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool { return !query.Literal(name) })
	scan := servicenow.Scan{Select: noteAudit, Where: query.In("fieldname", names...), By: createdOn, From: query.Time(from.Add(-clockSpread))}
	missed, err := pager.EachRelated(ctx, scan, audit.Link, slices.Sorted(maps.Keys(ties)), func(parent string, row servicenow.Row) {
		for _, t := range ties[parent] {
			if after := row.Time().Sub(t.entries[0].Time()); after >= -clockSpread && after <= max(lookback, clockSpread) {
				t.audited = append(t.audited, auditedNote{placeOf(row), row.Get("fieldname"), row.Get("newvalue")})
			}
		}
	})
	if problem.IsFatal(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	unordered = map[string]time.Time{}
	for parent, all := range ties {
		for _, t := range slices.Backward(all) {
			if !t.sort() && missed.Hidden+len(missed.Unreadable) == 0 {
				unordered[parent] = t.entries[0].Time()
			}
		}
	}
	return unordered, nil
}

func (p *Plan) writtenAt(entry Record) time.Time {
	if !p.Owns(entry.Row) {
		return time.Time{}
	}
	return entry.Time()
}

// sort reports whether every entry has an audit row in its own second. One from another second may be that of another entry
// with the same text, and serves only for want of a better. Entries with none come last.
func (t *tie) sort() (certain bool) {
	slices.SortStableFunc(t.audited, func(a, b auditedNote) int { return a.compare(b.place) })
	rank, used := map[string]int{}, make([]bool, len(t.audited))
	match := func(sameSecond, sameText bool) {
		for i, note := range t.audited {
			if used[i] || note.text == "" || sameSecond && !note.At.Equal(t.entries[0].Time()) {
				continue
			}
			for _, entry := range t.entries {
				_, ranked := rank[entry.ID()]
				// An audit row may hold only the start of a long entry, or all that one save added.
				text := entry.Get("value")
				fits := text == note.text && !used[i] || !sameText && (strings.HasPrefix(text, note.text) || strings.Contains(note.text, text))
				if fits && !ranked && entry.Get("element") == note.field {
					rank[entry.ID()], used[i] = i, true
				}
			}
		}
	}
	match(true, true)
	match(true, false)
	certain = len(rank) == len(t.entries)
	match(false, true)
	match(false, false)
	place := func(entry Record) int {
		if i, ranked := rank[entry.ID()]; ranked {
			return i
		}
		return len(t.audited)
	}
	slices.SortStableFunc(t.entries, func(a, b Record) int { return cmp.Compare(place(a), place(b)) })
	return certain
}
