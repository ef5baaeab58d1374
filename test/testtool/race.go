package testtool

import (
	"runtime/debug"
	"slices"
)

// UnderRace reports whether the race detector is on.
func UnderRace() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
