package config

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the files that are generated from the settings")

const (
	settingsPage = "../../docs/settings.md"
	schemaFile   = "../../nowstream.schema.json"
	pageMarker   = "<!-- The rest is generated from internal/config: go test ./internal/config -update -->\n"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	introduction, _, found := strings.Cut(string(readFile(t, settingsPage)), pageMarker)
	if !found {
		t.Fatalf("%s lacks the line %s", settingsPage, pageMarker)
	}
	var page bytes.Buffer
	page.WriteString(introduction + pageMarker)
	writeSection(&page, "Top level", "", declarations(reflect.TypeFor[Config]()), envPrefix)

	for path, want := range map[string][]byte{settingsPage: page.Bytes(), schemaFile: JSONSchema()} {
		if *update {
			if err := os.WriteFile(path, want, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(readFile(t, path), want) {
			t.Errorf("%s is stale; run go test ./internal/config -update", path)
		}
	}
}

// writeSection writes a table of settings, then a section for each block among them.
func writeSection(page *bytes.Buffer, title, doc string, settings []declaration, prefix string) {
	fmt.Fprintf(page, "\n## %s\n\n", title)
	if doc != "" {
		fmt.Fprintf(page, "%s\n\n", doc)
	}
	if prefix == "" {
		page.WriteString("| Key | Value | Default | Meaning |\n|---|---|---|---|\n")
	} else {
		page.WriteString("| Key | Variable | Value | Default | Meaning |\n|---|---|---|---|---|\n")
	}
	var blocks []declaration
	for _, d := range settings {
		if title == "Top level" && (d.kind == kindBlock || d.holds(kindBlock)) {
			blocks = append(blocks, d)
		} else {
			writeRows(page, d, "", prefix, prefix != "")
		}
	}
	stream := declarations(reflect.TypeFor[Stream]())
	for _, d := range blocks {
		switch title := code(d.key); {
		case d.key == "defaults":
		case d.key == "streams":
			writeSection(page, title+" and `defaults`", d.doc+" `defaults` takes the same keys but `table` and `name`, and the variables set `defaults`.", stream, prefix)
		case d.key == "shares":
			doc := fmt.Sprintf("%s A share takes a stream's settings and those below. Its `mode` is `%s`, and its `topic` is `%s` by default.",
				d.doc, shareDefaults["mode"], shareDefaults["topic"])
			writeSection(page, title, doc, declarations(d.typ.Elem())[len(stream):], "")
		case d.kind == kindMap:
			writeSection(page, code(d.key+".<name>"), d.doc, declarations(d.typ.Elem()), d.variable(prefix)+"<NAME>_")
		default:
			writeSection(page, title, d.doc, declarations(d.typ), d.variable(prefix))
		}
	}
}

func writeRows(page *bytes.Buffer, d declaration, path, prefix string, withVariables bool) {
	variable := d.variable(prefix)
	cells := []string{code(path + d.key)}
	if withVariables && d.kind == kindBlock {
		cells = append(cells, "")
	} else if withVariables {
		cells = append(cells, code(variable))
	}
	cells = append(cells, describeValue(d), code(d.fallback), strings.ReplaceAll(d.doc, "|", `\|`))
	fmt.Fprintf(page, "| %s |\n", strings.Join(cells, " | "))

	block, path := d.typ, path+d.key+"."
	switch {
	case d.holds(kindBlock) && d.kind == kindMap:
		block, path = block.Elem(), path+"<name>."
	case d.holds(kindBlock):
		block, path = block.Elem(), strings.TrimSuffix(path, ".")+"[]."
	case d.kind != kindBlock:
		return
	}
	for _, inner := range declarations(block) {
		writeRows(page, inner, path, variable, withVariables)
	}
}

func describeValue(d declaration) string {
	var choices []string
	for _, choice := range d.choices {
		choices = append(choices, code(choice))
	}
	switch {
	case choices != nil && d.kind == kindText:
		return either(choices)
	case choices != nil:
		return fmt.Sprintf("%s of %s", d.kind, either(choices))
	case d.holds(kindSecret):
		return "map of secrets"
	case d.kind == kindNumber && d.min+d.max != "":
		return d.bounds()
	case d.typ == reflect.TypeFor[Time]():
		return "time"
	}
	return string(d.kind)
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
