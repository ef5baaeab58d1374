package endpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nowstream/nowstream/internal/problem"
)

// itemPath stands for the path of the items among the indexes of the fields' paths.
const itemPath = -1

// jsonWalk descends into a reply, carrying along the paths that lead to where it is.
type jsonWalk struct {
	splitter *splitter
	findings *findings
	input    *meter
	emit     func([]byte) error
}

func newDecoder(input io.Reader) *jsontext.Decoder {
	return jsontext.NewDecoder(input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// run reads one document, or one on each line.
func (w *jsonWalk) run() error {
	all := []int{itemPath}
	for i := range w.splitter.fields {
		all = append(all, i)
	}
	decoder := newDecoder(w.input)
	for first := true; ; first = false {
		if decoder.PeekKind() == 0 {
			_, err := decoder.ReadToken()
			if !errors.Is(err, io.EOF) {
				return jsonError(err)
			} else if first {
				return errors.New("the reply is empty")
			}
			return nil
		}
		if err := w.value(decoder, all, 0); err != nil {
			return jsonError(err)
		}
	}
}

// jsonError leaves out the decoder's own words, which quote the reply.
func jsonError(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return errTooLarge
	case !ok:
		return err
	case strings.Count(string(syntax.JSONPointer), "/") > maxDepth:
		return errTooDeep
	}
	return fmt.Errorf("not valid JSON at byte %d", syntax.ByteOffset)
}

func (w *jsonWalk) steps(p int) []step {
	if p == itemPath {
		return w.splitter.items.steps
	}
	return w.splitter.fields[p].steps
}

// value reads the next value, to which the given paths lead in depth steps.
func (w *jsonWalk) value(decoder *jsontext.Decoder, paths []int, depth int) error {
	w.input.startValue()
	for _, p := range paths {
		if len(w.steps(p)) == depth {
			return w.take(decoder, paths, depth)
		}
	}
	return w.descend(decoder, paths, depth)
}

func (w *jsonWalk) descend(decoder *jsontext.Decoder, paths []int, depth int) error {
	opening, err := decoder.ReadToken()
	if err != nil {
		return err
	}
	kind := opening.Kind()
	container := kind == '{' || kind == '['
	if len(paths) > 0 && paths[0] == itemPath && w.steps(itemPath)[depth].every && (container || kind == 'n') {
		w.findings.found = true
	}
	if !container {
		return nil
	}
	if depth >= maxDepth {
		return errTooDeep
	}
	var inner []int
	for i := 0; decoder.PeekKind() != '}' && decoder.PeekKind() != ']'; i++ {
		var name jsontext.Token
		w.input.startValue()
		if kind == '{' {
			name, err = decoder.ReadToken()
			if err != nil {
				return err
			}
		}
		inner = inner[:0]
		for _, p := range paths {
			if s := w.steps(p)[depth]; s.every || s.index && kind == '[' && s.name == strconv.Itoa(i) || !s.index && kind == '{' && s.name == name.String() {
				inner = append(inner, p)
			}
		}
		if err := w.value(decoder, inner, depth+1); err != nil {
			return err
		}
	}
	_, err = decoder.ReadToken()
	return err
}

// take reads a whole value at which some of the paths end. The others go on inside it.
func (w *jsonWalk) take(decoder *jsontext.Decoder, paths []int, depth int) error {
	if paths[0] == itemPath && len(w.steps(itemPath)) == depth && decoder.PeekKind() == '[' && (depth == 0 || !w.steps(itemPath)[depth-1].every) {
		return problem.Usagef("%s is a list in the reply", w.splitter.source).Remedyf("set endpoint.items to %s[*]", w.splitter.source)
	}
	value, err := decoder.ReadValue()
	switch {
	case err != nil:
		return err
	case len(value) > maxItemBytes:
		return errTooLarge
	case tooDeep(value, maxDepth-depth):
		return errTooDeep
	case !utf8.Valid(value):
		value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
	}
	var deeper []int
	for _, p := range paths {
		if len(w.steps(p)) > depth {
			deeper = append(deeper, p)
		} else if p == itemPath {
			w.findings.found = true
			if err := w.emit(asObject(value)); err != nil {
				return err
			}
		} else if w.findings.fields[p] == nil {
			w.findings.fields[p] = bytes.Clone(value)
		}
	}
	if len(deeper) == 0 {
		return nil
	}
	return w.descend(newDecoder(bytes.NewReader(value)), deeper, depth)
}

func tooDeep(value []byte, levels int) bool {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= levels {
		return false
	}
	for decoder := newDecoder(bytes.NewBuffer(value)); decoder.StackDepth() <= levels; {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// asObject puts a valid value on one line, and wraps it unless it is an object.
func asObject(value []byte) []byte {
	if bytes.IndexByte(value, '\n') >= 0 {
		var compact bytes.Buffer
		_ = json.Compact(&compact, value)
		value = compact.Bytes()
	}
	if value[0] != '{' {
		return fmt.Appendf(nil, `{"value":%s}`, value)
	}
	return value
}
