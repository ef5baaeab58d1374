package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestOnlyWholeFilesGetTheirNames(t *testing.T) {
	root, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = root.Close() }()
	f := folder{root: root, open: map[string]bool{}, whole: map[string]bool{}}
	last := chunk{ID: "a", FileName: "../../notes.txt", Size: 4, Offset: 2, Last: true, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("abcd"))), Data: []byte("cd")}

	if err := f.add(last); err == nil || !strings.Contains(err.Error(), "SHA-256") {
		t.Errorf("a file without its first chunk: %v", err)
	}
	for _, c := range []chunk{{ID: "a", Data: []byte("an older, longer start")}, {ID: "a", Data: []byte("ab")}, last, last} {
		if err := f.add(c); err != nil {
			t.Fatal(err)
		}
	}
	if content, err := root.ReadFile("a/notes.txt"); string(content) != "abcd" || len(f.open) > 0 {
		t.Errorf("got %q, %v, with %d files open", content, err, len(f.open))
	}
	if err := f.remove(chunk{ID: "a"}); err != nil {
		t.Fatal(err)
	}
	if _, err := root.Stat("a"); !os.IsNotExist(err) {
		t.Errorf("after its delete: %v", err)
	}
}
