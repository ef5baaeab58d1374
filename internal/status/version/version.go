// Package version says which build this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// Version and Commit are for the linker to set: -ldflags "-X github.com/nowstream/nowstream/internal/status/version.Version=v1.0.0".
var (
	Version string
	Commit  string
)

// Info returns the release and the commit: those that the linker was given, or else those that Go recorded.
func Info() (version, commit string) {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	recordedVersion, recordedCommit := recorded(build)
	return cmp.Or(Version, recordedVersion, "devel"), cmp.Or(Commit, recordedCommit, "unknown")
}

func recorded(build *debug.BuildInfo) (version, commit string) {
	if build.Main.Version != "(devel)" {
		version = build.Main.Version
	}
	var dirty string
	for _, setting := range build.Settings {
		switch {
		case setting.Key == "vcs.revision":
			commit = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			dirty = "-dirty"
		}
	}
	return version, commit + dirty
}
