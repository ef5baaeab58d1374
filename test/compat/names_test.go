package compat

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestNoPromisedNameIsGone(t *testing.T) {
	for name, list := range map[string]func(*testing.T) []string{
		"api": goAPI, "commands": commands, "settings": settings, "variables": variables, "routes": routes, "headers": headers, "metrics": metrics,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join("testdata", "names", name+".txt")
			gone, unrecorded, err := reconcile(path, list(t), *update)
			must(t, err)
			if len(gone) > 0 {
				t.Errorf("%s promises these, which are gone or changed:\n%s", path, strings.Join(gone, "\n"))
			}
			if len(unrecorded) > 0 {
				t.Errorf("these are new; to promise them for good, run: go test ./test/compat -update\n%s", strings.Join(unrecorded, "\n"))
			}
		})
	}
}

// reconcile compares today's names with a file's lines. With add, the file gains the new ones.
func reconcile(path string, today []string, add bool) (gone, unrecorded []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if len(today) == 0 {
		return nil, nil, errors.New("no names were found")
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	gone, unrecorded = without(recorded, today), without(today, recorded)
	if !add || len(unrecorded) == 0 {
		return gone, unrecorded, nil
	}
	all := slices.Sorted(slices.Values(append(recorded, unrecorded...)))
	return gone, nil, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(strings.Join(all, "\n")+"\n"), 0o644))
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(all))), func(name string) bool { return slices.Contains(some, name) })
}

func TestUpdateAddsAndNeverRemoves(t *testing.T) {
	path := filepath.Join(t.TempDir(), "names.txt")
	must(t, os.WriteFile(path, []byte("kept\r\nremoved\r\n"), 0o600))
	for _, step := range []struct {
		add        bool
		unrecorded string
	}{{false, "added"}, {true, ""}, {false, ""}} {
		gone, unrecorded, err := reconcile(path, []string{"kept", "added"}, step.add)
		if err != nil || strings.Join(gone, " ") != "removed" || strings.Join(unrecorded, " ") != step.unrecorded {
			t.Errorf("%+v: gone %v, unrecorded %v, %v", step, gone, unrecorded, err)
		}
	}
}
