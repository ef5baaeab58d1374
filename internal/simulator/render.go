package simulator

import (
	"cmp"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
)

// A renderer appends rows as JSON, as one request asks for them.
type renderer struct {
	*call
	fields        []field
	raw, display  bool
	values, shown int // rendered so far: all values, and display values among them
	shuffle       *rand.Rand
}

type field struct {
	path
	key  string // `"name":`
	link string // a reference's link up to the id, escaped; empty if links are off

	names map[string]string // of a reference: the display values looked up so far
}

func (c *call) newRenderer(t *table) *renderer {
	mode := strings.ToLower(c.params.Get("sysparm_display_value"))
	w := &renderer{call: c, raw: mode != "true", display: mode == "true" || mode == "all"}
	if list := c.params.Get("sysparm_fields"); list == "" {
		for _, column := range t.columns {
			w.addField(column.Name, path{column: column, table: t})
		}
	} else {
		seen := map[string]bool{}
		for name := range strings.SplitSeq(list, ",") {
			name = strings.TrimSpace(name)
			if p, ok := c.in.resolve(t, name); ok && !seen[name] {
				seen[name] = true
				w.addField(name, p)
			}
		}
	}
	slices.SortStableFunc(w.fields, func(a, b field) int { return cmp.Compare(a.keyRank, b.keyRank) })
	if c.behavior.ShuffleKeys {
		w.shuffle = rand.New(rand.NewPCG(c.in.options.Seed, c.serial))
	}
	return w
}

func (w *renderer) addField(name string, p path) {
	if p.Unserved || w.access.hidesColumn(p.table, p.column) {
		return
	}
	f := field{path: p, key: string(appendString(nil, name)) + ":"}
	if p.isReference() && w.display {
		f.names = map[string]string{}
	}
	if p.isReference() && !w.flag("sysparm_exclude_reference_link") {
		link := w.origin() + "/api/now" + w.version + "/table/" + p.Reference
		if p.referenceKey == "" {
			link += "/"
		} else {
			link += "?" + p.referenceKey + "="
		}
		f.link = string(appendEscaped(nil, link))
	}
	w.fields = append(w.fields, f)
}

func (w *renderer) onlyIDs() bool {
	return !slices.ContainsFunc(w.fields, func(f field) bool { return len(f.hops) > 0 || f.Name != "sys_id" })
}

func (w *renderer) appendRow(out []byte, r *record) []byte {
	if w.shuffle != nil {
		w.shuffle.Shuffle(len(w.fields), func(i, j int) { w.fields[i], w.fields[j] = w.fields[j], w.fields[i] })
	}
	out = append(out, '{')
	start := len(out)
	for i := range w.fields {
		f := &w.fields[i]
		holder := f.holder(r)
		if len(w.access) > 0 && holder != nil && (w.access.hidesField(holder, f.column) || holder != r && w.access.hidesRow(holder)) {
			continue
		}
		value := f.of(holder)
		if value == "" && w.behavior.OmitEmptyValues {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		out = append(out, f.key...)
		out = w.appendValue(out, f, holder, value)
	}
	return append(out, '}')
}

func (w *renderer) appendValue(out []byte, f *field, holder *record, value string) []byte {
	linked := f.link != "" && value != ""
	if w.raw {
		w.values++
	}
	if !w.display {
		if !linked {
			return appendString(out, value)
		}
		out = appendLink(append(out, '{'), f, value)
		return append(appendString(append(out, `,"value":`...), value), '}')
	}
	w.values++
	w.shown++
	text := w.displayOf(f, holder, value)
	if !w.raw && !linked {
		return appendString(out, text)
	}
	out = append(out, `{"display_value":`...)
	if w.raw && value == "" && len(f.Choices) > 0 && f.Type == "string" {
		out = append(out, "null"...) // some empty choices are null and others ""
	} else {
		out = appendString(out, text)
	}
	if linked {
		out = appendLink(append(out, ','), f, value)
	}
	if w.raw {
		if f.Type == "currency" || f.Type == "price" {
			out = appendString(append(out, `,"currency_display_value":`...), "USD;"+twoPlaces(value))
		}
		out = appendString(append(out, `,"value":`...), value)
	}
	return append(out, '}')
}

func (w *renderer) displayOf(f *field, holder *record, value string) string {
	if f.names == nil || value == "" {
		return w.displayValue(f.column, holder, value)
	}
	name, known := f.names[value]
	if !known {
		name = w.displayValue(f.column, holder, value)
		f.names[value] = name
	}
	return name
}

func appendLink(out []byte, f *field, id string) []byte {
	out = append(append(out, `"link":"`...), f.link...)
	if strings.ContainsAny(id, " /?#%") {
		id = url.PathEscape(id)
	}
	return append(appendEscaped(out, id), '"')
}

func (w *renderer) account() {
	w.log.Values += w.values
	w.log.DisplayValues += w.shown
}

func appendString(out []byte, text string) []byte {
	return append(appendEscaped(append(out, '"'), text), '"')
}

var escapes = func() (table [256]string) {
	const digits = "0123456789abcdef"
	for b := range 0x20 {
		table[b] = `\u00` + string(digits[b>>4]) + string(digits[b&15])
	}
	table['"'], table['\\'], table['\n'], table['\r'], table['\t'] = `\"`, `\\`, `\n`, `\r`, `\t`
	return table
}()

// appendEscaped lets invalid UTF-8 through, which a JSON library would not.
func appendEscaped(out []byte, text string) []byte {
	start := 0
	for i := 0; i < len(text); i++ {
		if escape := escapes[text[i]]; escape != "" {
			out = append(append(out, text[start:i]...), escape...)
			start = i + 1
		}
	}
	return append(out, text[start:]...)
}
