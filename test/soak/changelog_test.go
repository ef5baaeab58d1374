package soak

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/rig"
)

func TestTheJudgeFindsEachWrongInAChangelog(t *testing.T) {
	row := func(note string) string {
		if note == "" {
			return "null"
		}
		return fmt.Sprintf(`{"sys_id":"1","note":%q}`, note)
	}
	// Each change is op, before, after and nowstream.changed, between slashes.
	for changes, finding := range map[string]string{
		"r//a u/a/b/note u/b/b/ d/b/ c//a": "",
		"r//a r//a":                        "counts a row twice",
		"c//a c//b":                        "counts a row twice",
		"d/a/":                             "never added",
		"c//a u/b/c/note":                  "never added",
		"c//a u//b/note":                   "wrong before or after",
		"c//a u/a/b/":                      "nowstream.changed",
		"c//a u/a/b":                       "nowstream.changed",
		"c//a u/a/a/note":                  "nowstream.changed",
		"c//note_1 d/note_1/":              "holds what is hidden",
	} {
		var messages []rig.Message
		for change := range strings.FieldsSeq(changes) {
			parts := strings.Split(strings.ReplaceAll(change, "_", " "), "/")
			m := rig.Message{Key: `{"sys_id":"1"}`, At: time.Now(), Headers: map[string]string{"nowstream.sys_id": "1"}}
			m.Raw = fmt.Appendf(nil, `{"op":%q,"before":%s,"after":%s}`, parts[0], row(parts[1]), row(parts[2]))
			if parts[0] == "d" {
				m.Headers["action"] = "delete"
			} else if len(parts) > 3 {
				m.Headers["nowstream.changed"] = parts[3]
			}
			messages = append(messages, m)
		}
		j := Judge{truth: &truth{traits: enveloped, periods: []period{{settings: settings{mask: "hash"}}}}}
		got := strings.Join(append(j.changelogWrongs(messages), j.changedWrongs(j.plain(messages))...), "\n")
		if !strings.Contains(got, finding) || finding == "" && got != "" {
			t.Errorf("%s: want %q, got %q", changes, finding, got)
		}
	}
}
