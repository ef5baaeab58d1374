package version

import (
	"runtime/debug"
	"testing"
)

func TestRecorded(t *testing.T) {
	checkout := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: "abc123"}, {Key: "vcs.modified", Value: modified}}
	}
	for want, build := range map[[2]string]*debug.BuildInfo{
		{"v1.2.0", ""}:       {Main: debug.Module{Version: "v1.2.0"}},
		{"v1.2.0", "abc123"}: {Main: debug.Module{Version: "v1.2.0"}, Settings: checkout("false")},
		{"", "abc123-dirty"}: {Main: debug.Module{Version: "(devel)"}, Settings: checkout("true")},
	} {
		if version, commit := recorded(build); [2]string{version, commit} != want {
			t.Errorf("got %q and %q, want %q", version, commit, want)
		}
	}
}

func TestTheLinkerHasTheLastWord(t *testing.T) {
	Version, Commit = "v2.0.0", "def456"
	defer func() { Version, Commit = "", "" }()
	if version, commit := Info(); version != "v2.0.0" || commit != "def456" {
		t.Errorf("got %q and %q", version, commit)
	}
}
