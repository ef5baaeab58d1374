package producer

import (
	"slices"
	"strconv"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/schema"
)

// input gives an expression something that is not a column's text. The n-th has the index firstInput - n.
type input struct {
	read func(*Draft) []byte
	// watched is the index of the field whose past it tells, or -1.
	watched int
}

const firstInput = idIndex - 1

// input finds what a name in an expression stands for.
func (l *layout) input(name string) (transform.Column, bool) {
	if field, ok := transform.ChangedField(name); ok {
		n, ok := l.watch(field)
		return l.addInput(schema.Boolean, n, func(d *Draft) []byte { return strconv.AppendBool(nil, d.watchedChanged(n)) }), ok
	}
	if field, ok := transform.OldField(name); ok && l.Stream.KeepsPrevious() {
		n, ok := l.watch(field)
		f, _ := l.column(field)
		if f.mask.Hashes() {
			f.Kind = schema.Text
		}
		return l.addInput(f.Kind, n, func(d *Draft) []byte { return d.watchedBefore(n) }), ok
	}
	f, ok := l.column(name)
	column := transform.Column{Kind: f.Kind, Index: f.index}
	if as := l.conversionOf(name); as != asText {
		// The expression applies the mask.
		converted := source{index: f.index, as: as}
		column = l.addInput(f.Kind, -1, func(d *Draft) []byte { return d.text(converted) })
	}
	column.Rule = ruleMasks[l.columns[name].Rule.Action]
	return column, ok
}

func (l *layout) addInput(kind schema.Kind, watched int, read func(*Draft) []byte) transform.Column {
	l.inputs = append(l.inputs, input{read, watched})
	return transform.Column{Kind: kind, Index: firstInput - (len(l.inputs) - 1)}
}

// watch notes that an expression asks about a column's past. Only one that the value holds has any.
func (l *layout) watch(name string) (n int, ok bool) {
	f, ok := l.column(name)
	if !ok || !l.Stream.KeepsPrevious() || !slices.ContainsFunc(l.Columns, func(c discovery.Column) bool { return c.Name == name }) {
		return 0, false
	}
	f.as = l.conversionOf(name)
	if !slices.Contains(l.watched, f.source) {
		l.watched = append(l.watched, f.source)
	}
	return slices.Index(l.watched, f.source), true
}

// recalls reports whether one of an expression's inputs is old.<field> or changed().
func (f *Format) recalls(indexes []int) bool {
	return slices.ContainsFunc(indexes, func(index int) bool { return index <= firstInput && f.inputs[firstInput-index].watched >= 0 })
}

// Watches reports whether an expression uses old or changed().
func (f *Format) Watches() bool { return f.previous != nil && len(f.previous.watched) > 0 }

// SelectsChanges reports whether skip_if uses old or changed(). The topic then holds events, and does not equal the table.
func (f *Format) SelectsChanges() bool { return f.Watches() && f.recalls(f.transforms.SkipIfReads()) }

// Recalling names the computed fields that use old or changed(). They describe a change, so no read of the row alone gives them again.
func (f *Format) Recalling() (names []string) {
	if !f.Watches() {
		return nil
	}
	for i, computed := range f.transforms.Computed {
		if f.recalls(f.transforms.Reads(i)) {
			names = append(names, computed.Name)
		}
	}
	return names
}

// RecallWatched evaluates the expressions again, for a row that is not new to the stream. Its argument is what Watched
// gave when the row was last read. A field that is not in there counts as unchanged.
func (d *Draft) RecallWatched(watched string) {
	if d.format == nil || !d.format.Watches() {
		return
	}
	d.known, d.lastRead = true, parseValues(watched)
	d.evaluate()
}

// watchedBefore is the value of old.<field>, which is empty for a new row.
func (d *Draft) watchedBefore(n int) []byte {
	if !d.known {
		return nil
	}
	w := &d.format.previous.watched[n]
	if text, ok := d.lastRead[w.name]; ok && d.mayRecall(w) {
		return []byte(text)
	}
	return d.text(w.source)
}

func (d *Draft) watchedChanged(n int) bool {
	return string(d.watchedBefore(n)) != string(d.text(d.format.previous.watched[n].source))
}

// WatchedChanged reports whether any field that old or changed() names differs from when the row was last read.
func (d *Draft) WatchedChanged() bool {
	for n := range d.format.previous.watched {
		if d.watchedChanged(n) {
			return true
		}
	}
	return false
}

// Watched returns the fields that old or changed() names, after masks, as a JSON object. It is empty if there are none.
func (d *Draft) Watched() string {
	if d.format == nil || !d.format.Watches() {
		return ""
	}
	out := d.buf.text[:0]
	for _, w := range d.format.previous.watched {
		out = appendMember(out, w.name, d.text(w.source))
	}
	return d.buf.endObject(out)
}
