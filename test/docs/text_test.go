package docs

import (
	"bytes"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLinksResolve(t *testing.T) {
	eachPage(t, "", func(t *testing.T, p page) {
		for _, link := range p.links {
			address, err := url.Parse(link)
			if must(t, err); address.Scheme != "" {
				continue
			}
			target := p.path
			if address.Path != "" {
				target = path.Join(path.Dir(p.path), address.Path)
			}
			if _, err := fs.Stat(os.DirFS(root), target); err != nil {
				t.Errorf("%s: %v", link, err)
			} else if address.Fragment != "" && !slices.Contains(readPage(t, target).anchors, address.Fragment) {
				t.Errorf("%s: %s has no such heading", link, target)
			}
		}
	})
}

func TestNoBlockEscapesByItsLanguage(t *testing.T) {
	eachPage(t, "", func(t *testing.T, p page) {
		for _, b := range p.blocks {
			if slices.Contains([]string{"", "bash", "shell", "zsh", "console", "yml"}, b.language) {
				t.Errorf("%s:%d: mark the block as sh or yaml, which are tested, or as text", p.path, b.line)
			}
		}
	})
}

// private matches what means nothing to a reader: a ticket's number, or a path on an author's machine.
var private = regexp.MustCompile(`(?i)\bissues? #?\d+\b|\b(fixes|closes|see) #\d+\b|(^|[^\w./-])/(work|root|home/\w+|tmp/(briefs|tools))/|\.\./shar[e]d\b`)

func TestNothingPrivateIsMentioned(t *testing.T) {
	for _, sample := range []string{"as issue" + " 8 says", "fixes" + " #12", "in `/" + "work/main`", "../" + "shared/x.md"} {
		if !private.MatchString(sample) {
			t.Errorf("%q would pass", sample)
		}
	}
	files := os.DirFS(root)
	must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, name):
			return fs.SkipDir
		case !entry.Type().IsRegular() || name == ".git" || name == ".env":
			return nil
		}
		content, err := fs.ReadFile(files, name)
		if err != nil || bytes.ContainsRune(content, 0) {
			return err
		}
		for i, line := range strings.Split(string(content), "\n") {
			if strings.ContainsAny(line, "/0123456789") && private.MatchString(line) {
				t.Errorf("%s:%d mentions %q", name, i+1, private.FindString(line))
			}
		}
		return nil
	}))
}
