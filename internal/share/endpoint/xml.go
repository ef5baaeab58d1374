package endpoint

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
)

const schemaInstance = "http://www.w3.org/2001/XMLSchema-instance"

// xmlWalk follows a reply's elements, and builds a tree only of the item that it is in.
type xmlWalk struct {
	splitter *splitter
	findings *findings
	input    *meter
	emit     func([]byte) error

	open     []string   // the names of the open elements
	item     []*element // those of them that are part of an item
	elements int        // in this item
	texts    []fieldText
	object   []byte
}

// fieldText gathers the text inside an open element that a field names.
type fieldText struct {
	field, depth int
	text         []byte
}

func (w *xmlWalk) run() error {
	decoder := xml.NewDecoder(w.input)
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if strings.EqualFold(label, "utf-16") {
			return input, nil // a declaration that can be read has been decoded already
		}
		charset, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return charset.NewDecoder().Reader(input), nil
	}
	for rooted := false; ; {
		if len(w.item) == 0 && len(w.texts) == 0 {
			w.input.startValue()
		}
		token, err := decoder.Token()
		if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			return fmt.Errorf("not valid XML on line %d", syntax.Line)
		}
		switch token := token.(type) {
		case xml.StartElement:
			if !rooted && strings.EqualFold(token.Name.Local, "html") {
				return errors.New("an HTML page came instead of data")
			}
			rooted, err = true, w.start(token)
		case xml.EndElement:
			err = w.end()
		case xml.CharData:
			w.text(token)
		}
		switch {
		case errors.Is(err, io.EOF) && !rooted:
			return errors.New("the reply holds no XML")
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
	}
}

func (w *xmlWalk) start(tag xml.StartElement) error {
	w.open = append(w.open, tag.Name.Local)
	if len(w.open) > maxDepth {
		return errTooDeep
	}
	for i, field := range w.splitter.fields {
		if w.findings.fields[i] != nil || !field.selects(w.open) {
			continue
		}
		if field.attribute == "" {
			w.texts = append(w.texts, fieldText{field: i, depth: len(w.open)})
			w.findings.fields[i] = quote("")
		} else if at := slices.IndexFunc(tag.Attr, func(a xml.Attr) bool { return a.Name.Local == field.attribute }); at >= 0 {
			w.findings.fields[i] = quote(tag.Attr[at].Value)
		}
	}
	if len(w.item) == 0 {
		if !w.splitter.items.selects(w.open) {
			return nil
		}
		w.elements = 0
	}
	w.elements += 1 + len(tag.Attr)
	if w.elements > maxItemElements {
		return errTooManyElements
	}
	e := newElement(tag)
	if len(w.item) > 0 {
		parent := w.item[len(w.item)-1]
		parent.members = append(parent.members, e)
	}
	w.item = append(w.item, e)
	return nil
}

func (w *xmlWalk) text(data []byte) {
	for i := range w.texts {
		w.texts[i].text = append(w.texts[i].text, data...)
	}
	if len(w.item) > 0 {
		e := w.item[len(w.item)-1]
		e.text = append(e.text, data...)
	}
}

func (w *xmlWalk) end() error {
	w.texts = slices.DeleteFunc(w.texts, func(t fieldText) bool {
		if t.depth == len(w.open) {
			w.findings.fields[t.field] = appendQuoted(nil, bytes.TrimSpace(t.text))
		}
		return t.depth == len(w.open)
	})
	w.open = w.open[:len(w.open)-1]
	if len(w.item) == 0 {
		return nil
	}
	e := w.item[len(w.item)-1]
	w.item = w.item[:len(w.item)-1]
	if len(w.item) > 0 {
		return nil
	}
	w.object = e.appendJSON(w.object[:0])
	return w.emit(asObject(w.object))
}

// element is an element or an attribute inside an item.
type element struct {
	name    string
	text    []byte
	null    bool
	members []*element
}

func newElement(tag xml.StartElement) *element {
	e := &element{name: tag.Name.Local}
	for _, a := range tag.Attr {
		switch {
		case a.Name.Space == schemaInstance:
			e.null = e.null || a.Name.Local == "nil" && (a.Value == "true" || a.Value == "1")
		case a.Name.Space != "xmlns" && a.Name.Local != "xmlns":
			e.members = append(e.members, &element{name: "@" + a.Name.Local, text: []byte(a.Value)})
		}
	}
	return e
}

// appendJSON writes plain text as a string, and anything else as an object with its members in the
// order of their names, a repeated name as a list.
func (e *element) appendJSON(out []byte) []byte {
	switch {
	case len(e.members) == 0 && e.null:
		return append(out, "null"...)
	case len(e.members) == 0:
		return appendQuoted(out, e.text)
	}
	if text := bytes.TrimSpace(e.text); len(text) > 0 {
		e.members = append(e.members, &element{name: "#text", text: text})
	}
	slices.SortStableFunc(e.members, func(a, b *element) int { return strings.Compare(a.name, b.name) })
	out = append(out, '{')
	for i, m := range e.members {
		continues := i > 0 && e.members[i-1].name == m.name
		goesOn := i+1 < len(e.members) && e.members[i+1].name == m.name
		if i > 0 {
			out = append(out, ',')
		}
		if !continues {
			out = append(appendQuoted(out, m.name), ':')
		}
		if !continues && goesOn {
			out = append(out, '[')
		}
		out = m.appendJSON(out)
		if continues && !goesOn {
			out = append(out, ']')
		}
	}
	return append(out, '}')
}
