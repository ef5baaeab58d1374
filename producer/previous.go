package producer

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/schema"
)

// previous says how a stream's values are kept in the ledger: as a JSON object of their text, after masks.
//
// The name of a value that is masked, computed or copied from another table ends in a digest of how it was made.
// Once that changes, nothing asks for the old name, so what a new mask hides cannot leave again as an earlier value.
type previous struct {
	// fields has one for each field of the value, and watched one for each that old or changed() names.
	fields, watched []kept
	// masks is the value of the header nowstream.masks, or empty.
	masks string
}

// kept is one value in the ledger.
type kept struct {
	source
	// displayName is empty unless the field holds a display value beside its id.
	name, displayName string
	// recalls says that it is computed from old or changed().
	recalls bool
	// answers are the indexes of the catalog answers that it is made from.
	answers []int
}

// keepPrevious completes the format of a stream that keeps each row as last published.
func (f *Format) keepPrevious(spec Spec, watched []source) error {
	p := &previous{}
	f.previous = p
	for _, s := range watched {
		p.watched = append(p.watched, f.keep(spec, s))
	}
	var made []string
	for i := range f.fields {
		field := &f.fields[i]
		k := f.keep(spec, field.source)
		if field.withDisplay {
			k.displayName = f.keep(spec, field.display()).name
		}
		if k.recalls {
			field.term = term{seed: xxhash.Sum64String(field.label() + k.name), constant: true}
		}
		if k.name != field.Name || hasDigest(k.displayName) {
			made = append(made, field.Name, k.name, k.displayName)
		}
		p.fields = append(p.fields, k)
	}
	if f.enveloped && made != nil {
		p.masks = digest(made)
	}
	for i := range f.headers {
		if k := f.keep(spec, f.headers[i].source); k.recalls {
			f.headers[i].term = term{seed: xxhash.Sum64String("header " + k.name), constant: true}
		}
	}
	if f.keep(spec, f.key).recalls {
		return problem.Usagef("key_field %s is computed from old or changed(), so a row's key would not follow from the row", spec.Stream.KeyField).
			Remedyf("choose another key_field")
	}
	return nil
}

// keep names a value in the ledger. The name does not depend on rename.
func (f *Format) keep(spec Spec, s source) kept {
	k, columns := kept{source: s, name: idField}, []int{s.index}
	var how []string
	if s.mask != transform.Clear || s.from == fromDisplay && s.displayMask != transform.Clear || s.as != asText {
		how = append(how, f.describe(s, false))
	}
	switch s.from {
	case fromColumn:
		k.name = f.names[s.index]
	case fromDisplay:
		k.name = displayPrefix + f.names[s.index]
	case fromComputed:
		k.name, columns = f.transforms.Computed[s.index].Name, f.transforms.Reads(s.index)
		k.recalls, how = f.recalls(columns), append(how, f.transforms.DescribeField(s.index)...)
	case fromID:
	}
	for _, index := range columns {
		switch {
		case index <= firstInput && f.inputs[firstInput-index].watched >= 0:
			how = append(how, f.previous.watched[f.inputs[firstInput-index].watched].name)
		case index < 0:
		case slices.Contains(spec.Answers, f.names[index]):
			k.answers = append(k.answers, index)
		case slices.Contains(spec.Copies, f.names[index]):
			how = append(append(how, "copy"), spec.CopyRules...)
		}
	}
	if how != nil {
		k.name += digestMark + digest(how)
	}
	return k
}

// nameAs takes the names of the format that this one is a variant of, since a delete cannot tell which of them a row had.
func (p *previous) nameAs(other *previous) {
	if p == nil {
		return
	}
	p.fields, p.masks = other.fields, other.masks
	for i := range p.watched {
		p.watched[i].name = other.watched[i].name
	}
}

const digestMark = "#"

func hasDigest(name string) bool { return strings.Contains(name, digestMark) }

func digest(lines []string) string {
	return fmt.Sprintf("%08x", uint32(xxhash.Sum64(fmt.Appendf(nil, "%q", lines))))
}

// mayRecall is false where an answer is empty now: its variable may have been masked since.
func (d *Draft) mayRecall(k *kept) bool {
	return !slices.ContainsFunc(k.answers, func(index int) bool { return len(d.Row.Value(index)) == 0 })
}

// RecallPublished gives the draft what Published gave for the row's last message, or "" if the topic has none.
func (d *Draft) RecallPublished(row string) { d.published = row }

// Published returns the values of the draft's message, for the ledger.
func (d *Draft) Published() string { return d.format.marshalValues(d.buf, d.values) }

// Confirmed is Published for a row whose last message has the draft's fingerprint, and so has its values. It restores
// what the ledger lacks of them. What no fingerprint covers stays as recalled.
func (d *Draft) Confirmed() string {
	if row := d.Published(); row == d.published || d.published == "" && !d.format.Watches() {
		return row
	}
	values := d.format.recall(d.Row.ID(), d.published)
	for i, value := range d.values {
		if len(value.Text) > 0 && !d.format.previous.fields[i].recalls {
			values[i] = value
		}
	}
	return d.format.marshalValues(d.buf, values)
}

func (f *Format) marshalValues(buf *Buffer, values []schema.Value) string {
	out := buf.text[:0]
	for i := 1; i < len(values); i++ { // the key of the ledger's record has the id
		k, value := &f.previous.fields[i], &values[i]
		if !value.Null {
			out = appendMember(out, k.name, value.Text)
		}
		if k.displayName != "" && len(value.Display) > 0 {
			out = appendMember(out, k.displayName, value.Display)
		}
	}
	return buf.endObject(out)
}

func appendMember(object []byte, name string, text []byte) []byte {
	separator := byte(',')
	if len(object) == 0 {
		separator = '{'
	}
	// Quoting fails only on invalid UTF-8, which it replaces as every codec does.
	object, _ = jsontext.AppendQuote(append(object, separator), name)
	object, _ = jsontext.AppendQuote(append(object, ':'), text)
	return object
}

func (b *Buffer) endObject(members []byte) string {
	if len(members) == 0 {
		return "{}"
	}
	b.text = append(members, '}')
	return string(b.text)
}

// parseValues reads an object of the ledger. One that is damaged gives what could be read of it.
func parseValues(object string) (values map[string]string) {
	if object != "" {
		_ = json.Unmarshal([]byte(object), &values, jsontext.AllowDuplicateNames(true))
	}
	return values
}

// recall gives a row of the ledger today's fields. One that it lacks, or that was made differently, is null.
func (f *Format) recall(id, row string) []schema.Value {
	stored, values := parseValues(row), make([]schema.Value, len(f.fields))
	values[0].Text = []byte(id)
	for i := 1; i < len(values); i++ {
		k := &f.previous.fields[i]
		text, ok := stored[k.name]
		values[i] = schema.Value{Text: []byte(text), Null: !ok || text == "" && !f.raw}
		if k.displayName != "" && !values[i].Null {
			values[i].Display = []byte(stored[k.displayName])
		}
	}
	return values
}

// before returns the row as last published, or nil if that is not known. It leaves out the catalog answers that may have turned secret.
func (d *Draft) before(maskedVariables []string) []schema.Value {
	if d.published == "" {
		return nil
	}
	values := d.format.recall(d.Row.ID(), d.published)
	for i := range values {
		// Another catalog item may have a masked variable of the same name as an answer that the row still shows.
		lost := func(name string) bool { return holds(values[i].Text, name) && !holds(d.values[i].Text, name) }
		secret := d.format.fields[i].Kind == schema.TextMap && (holdsAny(values[i].Text, d.Row.Withheld()) || slices.ContainsFunc(maskedVariables, lost))
		if secret || !d.mayRecall(&d.format.previous.fields[i]) {
			values[i] = schema.Value{Null: true}
		}
	}
	return values
}

// beforeDelete is before for a delete, which has no row to tell whether an answer in a column may still leave.
func (f *Format) beforeDelete(id string, c Change) []schema.Value {
	values := f.recall(id, c.Before)
	for i := range values {
		if len(f.previous.fields[i].answers) > 0 || f.fields[i].Kind == schema.TextMap && holdsAny(values[i].Text, c.MaskedVariables) {
			values[i] = schema.Value{Null: true}
		}
	}
	return values
}

func holdsAny(object []byte, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return holds(object, name) })
}

// holds reports whether a JSON object has a member of that name, at any depth, or inside an object that it holds as text.
func holds(object []byte, name string) bool {
	quoted, _ := jsontext.AppendQuote(nil, name) // it is valid UTF-8
	open := quoted[:len(quoted)-1]
	return bytes.Contains(object, slices.Concat(open, []byte(`":`))) || bytes.Contains(object, slices.Concat(open, []byte(`\":`)))
}

// addChanged lists the fields that differ from the last message, and the watched ones that differ from the last read.
func (d *Draft) addChanged(before []schema.Value) {
	if before == nil && len(d.lastRead) == 0 {
		return
	}
	f, names := d.format, d.buf.text[:0]
	for i := range f.fields {
		k := &f.previous.fields[i]
		n := slices.IndexFunc(f.previous.watched, func(w kept) bool { return w.name == k.name })
		if before != nil && !k.recalls && !sameValue(f.fields[i].Kind, &before[i], &d.values[i]) || n >= 0 && d.watchedChanged(n) {
			names = append(append(names, f.fields[i].Name...), ',')
		}
	}
	d.buf.text = names
	d.buf.addHeader(headerChanged, d.buf.keep(bytes.TrimSuffix(names, []byte(","))))
}

// sameValue allows for another spelling, as a row has that was read back from the topic.
func sameValue(kind schema.Kind, a, b *schema.Value) bool {
	switch {
	case bytes.Equal(a.Text, b.Text):
		return bytes.Equal(a.Display, b.Display)
	case kind == schema.Decimal:
		return bytes.Equal(withoutPadding(a.Text), withoutPadding(b.Text))
	case kind == schema.Float, kind == schema.Time, kind == schema.Boolean:
		parsed := kind.Parse(a.Text)
		return parsed != nil && parsed == kind.Parse(b.Text)
	}
	return false
}

func withoutPadding(number []byte) []byte {
	if !bytes.ContainsRune(number, '.') || bytes.ContainsAny(number, "eE") {
		return number
	}
	return bytes.TrimSuffix(bytes.TrimRight(number, "0"), []byte("."))
}

// Prune returns a row and its watched fields without the values that the stream no longer publishes in that form.
func (f *Format) Prune(row, watched string) (prunedRow, prunedWatched string) {
	if f.previous == nil {
		return "", ""
	}
	if f.Watches() {
		prunedWatched = keepOnly(watched, f.previous.watched)
	}
	return keepOnly(row, f.previous.fields), prunedWatched
}

func keepOnly(object string, wanted []kept) string {
	stored, remaining := parseValues(object), map[string]string{}
	for _, k := range wanted {
		for _, name := range []string{k.name, cmp.Or(k.displayName, k.name)} {
			if text, ok := stored[name]; ok {
				remaining[name] = text
			}
		}
	}
	if len(remaining) == len(stored) {
		return object
	}
	var out []byte
	for _, name := range slices.Sorted(maps.Keys(remaining)) {
		out = appendMember(out, name, []byte(remaining[name]))
	}
	return new(Buffer).endObject(out)
}
