package idlist

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/problem"
)

func TestReadFromFiles(t *testing.T) {
	want := []string{"aB1", "1234e567", "Default view"}
	for name, text := range map[string]string{
		"one a line":        "aB1\n1234e567\n\n Default view \naB1",
		"CRLF and BOM":      "\ufeffsys_id\r\naB1\r\n1234e567\r\nDefault view\r\n\r\n",
		"bare CR":           "aB1\r1234e567\rDefault view\r",
		"CR, LF in a cell":  "text,sys_id\r\"a\nb\",aB1\r,1234e567\r,Default view\r",
		"empty cells":       "aB1;;\n;;\n1234e567;;\nDefault view;;\n",
		"quotes":            "\"number\",\"text\",\"sys_id\"\n1,\"a, \"\"b\"\"\nc\",\"aB1\"\n2,,1234e567\n3,,\"Default view\"\n",
		"semicolons, title": "sep=;\nIncidents, open\n\nText;Sys ID\na, b;aB1\nc;1234e567\n;\nText;Sys ID\nd;Default view\n",
		"tabs":              "a\tSYS_ID\tb\n\taB1\t\n1\t1234e567\t2\n1\tDefault view\n",
		"guarded as text":   "sys_id\n'aB1\n\"=\"\"1234e567\"\"\"\nDefault view\n",
	} {
		got, err := Read([]string{"@" + tempFile(t, text)})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	got, err := Read([]string{"aB1, 1234e567,", "@" + tempFile(t, "aB1\nDefault view")})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%s: got %q, %v", "a list and a file", got, err)
	}
}

func TestReadNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"a\n1.2E+31\n":               "line 2…spreadsheet has rounded",
		"a\n1,2E+31\n":               "line 2…spreadsheet has rounded",
		"n;sys_id\n1;1,23457E+31\n":  "spreadsheet has rounded",
		"number,id\nINC1,a\n":        "line 1…several columns",
		"text,sys_id\na, b,c\n":      "line 2…has 3 columns",
		"text,sys_id\n\"open,a\nb,c": "mend the quotes",
		"a^ORactive=true\n":          "cannot be a sys_id",
		"```\na\n```\n":              "line 1…cannot be a sys_id",
		"JavaScript:gs.x()\n":        "cannot be a sys_id",
		"sys_id\n\n":                 "is empty",
		"":                           "is empty",
		"PK\x03\x04":                 "save it as CSV",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := Read([]string{"@" + tempFile(t, text)})
			wantProblem(t, err, want)
		})
	}
	_, err := Read([]string{"@testdata/absent"})
	wantProblem(t, err, "testdata/absent")
}

func TestReadUpToItsLimit(t *testing.T) {
	var text strings.Builder
	for i := range maxIDs + 1 {
		fmt.Fprintf(&text, "%x\n", i)
	}
	_, err := Read([]string{"@" + tempFile(t, text.String())})
	wantProblem(t, err, "line 1000001: there are more than 1000000 ids")
}

func TestHugeFilesAreRefusedUnread(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat(",", 2*maxRowBytes):                        "line 1…limit of 1 MB",
		"sys_id\na\n" + strings.Repeat("\"a\n\",", maxRowBytes/2): "line 3…limit of 1 MB",
		"sys_id\n" + strings.Repeat("a,", 9000):                   "has 9001 columns",
		"sys_id\n\"" + strings.Repeat("a\n", 9000) + "\"":         "cannot be a sys_id",
	} {
		_, err := Read([]string{"@" + tempFile(t, text)})
		if wantProblem(t, err, want); len(err.Error()) > 500 || strings.Contains(err.Error(), "\n") {
			t.Errorf("the error quotes too much: %.600s", err)
		}
	}
	path := tempFile(t, "a\n")
	if err := os.Truncate(path, maxFileBytes+1); err != nil {
		t.Fatal(err)
	}
	_, err := Read([]string{"@" + path})
	wantProblem(t, err, "limit of 128 MB")
}

// wantProblem expects a usage problem with a remedy. In the text, "…" stands for anything.
func wantProblem(t *testing.T, err error, text string) {
	t.Helper()
	if !problem.IsUsage(err) {
		t.Fatalf("not a usage problem: %v", err)
	}
	if _, remedy := problem.Split(err); remedy == "" {
		t.Errorf("no remedy: %v", err)
	}
	for part := range strings.SplitSeq(text, "…") {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%v\nlacks %q", err, part)
		}
	}
}

func tempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ids.csv")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
