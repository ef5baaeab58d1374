package docs

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	// The import makes a change to the program invalidate cached results.
	_ "github.com/nowstream/nowstream/internal/cli"
	"github.com/nowstream/nowstream/test/e2e"
)

const root = "../.."

func TestMain(m *testing.M) {
	// Pages mostly wait, so more of them can run at once than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	e2e.Main(m)
}

type page struct {
	path    string // from the root
	blocks  []block
	links   []string
	anchors []string
}

type block struct {
	language, text string
	line           int // of the text's first line
}

var notInAnchor = regexp.MustCompile(`[^\p{L}\p{N} _-]`)

func readPage(t *testing.T, path string) page {
	source, err := os.ReadFile(filepath.Join(root, path))
	must(t, err)
	p := page{path: filepath.ToSlash(path)}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	must(t, ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock:
			line := 1 + bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))
			p.blocks = append(p.blocks, block{string(node.Language(source)), string(node.Lines().Value(source)), line})
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.Heading:
			title := notInAnchor.ReplaceAllString(strings.ToLower(string(node.Lines().Value(source))), "")
			p.anchors = append(p.anchors, strings.ReplaceAll(title, " ", "-"))
		}
		return ast.WalkContinue, nil
	}))
	return p
}

// eachPage runs a test on every page that has a block in the language, or on all if that is empty.
func eachPage(t *testing.T, language string, test func(*testing.T, page)) {
	t.Parallel()
	paths := []string{"README.md", "CONTRIBUTING.md"}
	for _, pattern := range []string{"docs/*.md", "examples/*/*.md"} {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		must(t, err)
		for _, path := range found {
			paths = append(paths, strings.TrimPrefix(filepath.ToSlash(path), root+"/"))
		}
	}
	for _, path := range paths {
		if p := readPage(t, path); language == "" || len(p.in(language)) > 0 {
			t.Run(path, func(t *testing.T) {
				t.Parallel()
				test(t, p)
			})
		}
	}
}

func (p page) in(language string) (blocks []block) {
	for _, b := range p.blocks {
		if b.language == language {
			blocks = append(blocks, b)
		}
	}
	return blocks
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
