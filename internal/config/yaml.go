package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	maxMergeDepth = 10

	quoteRemedy = "put quotes around a value that begins with one of % * @ & ! { [ or holds \": \""
)

var unexpanded = regexp.MustCompile(`^\$\{[^}]+\}$`)

// parseYAML returns the one document in text, or an empty block.
func parseYAML(text []byte) (*yaml.Node, error) {
	if err := checkLength(text); err != nil {
		return nil, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")) {
		return nil, problem.Usagef("the text begins with a Markdown code fence").Remedyf("remove the lines of backticks around the settings")
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for found := false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, checkExpansion(root)
		case err != nil:
			return nil, syntaxError(err)
		case isNull(document.Content[0]):
		case found:
			return nil, problem.Usagef("line %d: a second YAML document begins", document.Line).Remedyf("remove the --- between them")
		default:
			root, found = document.Content[0], true
		}
	}
}

func syntaxError(err error) error {
	cause, remedy := strings.TrimPrefix(err.Error(), "yaml: "), "indent with spaces, use no tab or no-break space, and "+quoteRemedy
	switch {
	case strings.Contains(cause, "unknown anchor"):
		// The library would quote the alias, which may be a password that begins with *.
		cause, remedy = "a value begins with * and names no anchor", quoteRemedy
	case strings.Contains(cause, "UTF-"), strings.Contains(cause, "control characters"):
		remedy = "save the file as UTF-8 text"
	}
	return problem.Usagef("not valid YAML: %s", cause).Remedyf("%s", remedy)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// decoder stores YAML in settings. Unlike the library's, it goes on after a problem, remembers each key's
// line, and never shows a value that may be a secret.
type decoder struct {
	report
	locate func(line int) origin
}

type entry struct{ key, value *yaml.Node }

// resolve follows an alias.
func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entries lists a mapping's keys and values, those that << merges in coming first.
func (d decoder) entries(n *yaml.Node, path string, depth int) []entry {
	if isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode || depth > maxMergeDepth {
		key := strings.TrimSuffix(path, ".")
		d.failAt(d.locate(n.Line), key, "%s", strings.TrimPrefix(key+": expected a block of keys and values", ": ")).
			Remedyf(`write each as "key: value" on a line of its own, with a space after the colon`)
		return nil
	}
	var merged, written []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		switch first, repeated := lines[key.Value]; {
		case repeated:
			d.failAt(d.locate(key.Line), path+key.Value, "%s is already set on line %d", problem.Quote(path+key.Value), first).Remedyf("keep one of them")
		case key.ShortTag() == "!!merge":
			for _, source := range slices.Backward(items(value)) {
				merged = append(merged, d.entries(resolve(source), path, depth+1)...)
			}
		default:
			lines[key.Value] = key.Line
			written = append(written, entry{key, value})
		}
	}
	return append(merged, written...)
}

// items returns a sequence's items; anything else is a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// block stores entries in the settings of a struct. A key without a value changes nothing.
func (d decoder) block(v reflect.Value, entries []entry, path string) {
	known := declarations(v.Type())
	forms := map[string]bool{} // whether each setting was given as a file
	for _, e := range entries {
		setting, inFile, ok := find(known, e.key.Value)
		if !ok {
			d.unknownKey(e.key, path, known)
			continue
		}
		// A switch that a template left as "" has not been turned off, nor set.
		blankSwitch := (setting.kind == kindBool || setting.off && setting.fallback != Off) && e.value.ShortTag() == "!!str" && strings.TrimSpace(e.value.Value) == ""
		if isNull(e.value) && e.value.Anchor == "" || blankSwitch {
			continue
		}
		if clearers[setting.key] != "" && e.value.Kind == yaml.ScalarNode && strings.TrimSpace(e.value.Value) == "" {
			continue // as a template leaves it, which must not unmask anything
		}
		key := path + setting.key
		d.origins[key] = d.locate(e.key.Line)
		if earlier, given := forms[key]; given && earlier != inFile {
			d.failf(key, "both %s and %[1]s%s are set", key, fileSuffix).Remedyf("keep one of them")
		}
		forms[key] = inFile
		if !inFile {
			d.value(setting, setting.in(v), e.value, key)
		} else if file, ok := d.scalar(e.value, key); ok {
			setSecretFile(setting.in(v), file)
		}
	}
}

func (d decoder) value(setting declaration, v reflect.Value, n *yaml.Node, key string) {
	switch kindOf(v.Type()) {
	case kindBlock:
		if v.Kind() == reflect.Pointer {
			v.Set(reflect.New(v.Type().Elem()))
			v = v.Elem()
			applyDefaults(v)
		}
		d.block(v, d.entries(n, key+".", 0), key+".")
	case kindList:
		d.list(v, n, key)
	case kindMap:
		d.mapping(v, n, key)
	default:
		if text, ok := d.scalar(n, key); ok {
			d.reject(key, setting.set(v, text))
		}
	}
}

func (d decoder) list(v reflect.Value, n *yaml.Node, key string) {
	v.Set(reflect.MakeSlice(v.Type(), 0, len(n.Content)))
	for i, item := range items(n) {
		item = resolve(item)
		if isNull(item) {
			continue
		}
		if kindOf(v.Type().Elem()) == kindBlock {
			v.Set(reflect.Append(v, d.newBlock(v.Type().Elem(), item, fmt.Sprintf("%s.%d", key, i))))
		} else if text, ok := d.scalar(item, key); ok {
			more := reflect.New(v.Type()).Elem()
			d.reject(key, parseInto(more, text))
			v.Set(reflect.AppendSlice(v, more))
		}
	}
}

func (d decoder) mapping(v reflect.Value, n *yaml.Node, key string) {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range d.entries(n, key+".", 0) {
		name := e.key.Value
		d.origins[key+"."+name] = d.locate(e.key.Line)
		if kindOf(v.Type().Elem()) == kindBlock {
			v.SetMapIndex(reflect.ValueOf(name), d.newBlock(v.Type().Elem(), e.value, key+"."+name))
		} else if text, ok := d.scalar(e.value, key+"."+name); ok {
			d.reject(key, setEntry(v, name, text))
		}
	}
}

func (d decoder) newBlock(t reflect.Type, n *yaml.Node, key string) reflect.Value {
	block := reflect.New(reflect.PointerTo(t)).Elem()
	d.value(declaration{}, block, n, key)
	return block.Elem()
}

// scalar returns a value as it was typed, so that 007 and 1e3 stay what they are.
func (d decoder) scalar(n *yaml.Node, key string) (string, bool) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.failf(key, "%s takes a single value, not a list or a block", key).Remedyf("give one, and %s", quoteRemedy)
	case !strings.HasPrefix(n.ShortTag(), "!!"), n.Value == "" && n.Anchor != "" && n.Style == 0:
		d.failf(key, "YAML reads the value of %s as a tag or an anchor", key).Remedyf("%s", quoteRemedy)
	case unexpanded.MatchString(n.Value):
		d.failf(key, "%s holds ${…}, but variables are not expanded in the file", key).
			Remedyf("remove it and set the setting's own variable, or give a secret's file with a key that ends in _file")
	default:
		return n.Value, true
	}
	return "", false
}

func (d decoder) unknownKey(key *yaml.Node, path string, known []declaration) {
	if d.full() {
		return // finding the nearest key is slow
	}
	// In {password:abc}, which lacks a space, the key holds the secret.
	name, _, _ := strings.Cut(strings.ReplaceAll(key.Value, "=", ":"), ":")
	p := d.failAt(d.locate(key.Line), path+name, "unknown key %s", problem.Quote(path+name))
	homes := homesOf(name, reflect.TypeFor[Config](), "")
	switch {
	case name != key.Value:
		p.Remedyf(`write "key: value", with a space after the colon`)
	case path == "" && name == "tables":
		p.Remedyf("list the tables under streams")
	case len(homes) > 0:
		p.Remedyf("did you mean %s? Otherwise check the indentation: %s belongs %s", nearestKey(name, known), name, either(homes))
	case len(known) > 0:
		p.Remedyf("did you mean %s?", nearestKey(name, known))
	default:
		p.Remedyf("remove it")
	}
}

// homesOf names the blocks in which a key is known.
func homesOf(key string, block reflect.Type, path string) []string {
	var homes []string
	known := declarations(block)
	if d, _, ok := find(known, key); ok && path == "" {
		homes = append(homes, "at the top level")
	} else if ok && (!d.own || path != ".defaults") {
		homes = append(homes, "under "+path[1:])
	}
	for _, d := range known {
		if d.kind == kindBlock {
			homes = append(homes, homesOf(key, d.typ, path+"."+d.key)...)
		} else if d.kind == kindList && d.holds(kindBlock) {
			homes = append(homes, homesOf(key, d.typ.Elem(), path+"."+d.key)...)
		}
	}
	return homes
}
