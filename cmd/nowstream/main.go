// Command nowstream streams ServiceNow tables to Kafka.
package main

import (
	"os"
	"runtime/debug"

	"github.com/nowstream/nowstream/internal/cli"
)

func main() {
	// The heap is mostly buffers that hold no pointers, so collecting often is cheap. Any more often, and pools
	// would drop their buffers between uses.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	os.Exit(cli.Main())
}
