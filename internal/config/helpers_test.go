package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
)

type variables = map[string]string

func mustParse(t *testing.T, text string, env variables) *Config {
	t.Helper()
	c, err := Parse([]byte(text), env)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

// wantProblems expects exactly one usage problem, with a remedy, for each text in order. "…" stands for any text.
func wantProblems(t *testing.T, err error, texts ...string) {
	t.Helper()
	problems := problem.List(err)
	if len(problems) != len(texts) {
		t.Fatalf("got %d problems, want %d:\n%v", len(problems), len(texts), err)
	}
	for i, p := range problems {
		if _, remedy := problem.Split(p); !problem.IsUsage(p) || remedy == "" {
			t.Errorf("not a usage problem with a remedy: %v", p)
		}
		for part := range strings.SplitSeq(texts[i], "…") {
			if !strings.Contains(p.Error(), part) {
				t.Errorf("%v\nlacks %q", p, part)
			}
		}
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	writeFile(t, path, content)
	return path
}
