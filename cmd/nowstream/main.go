// Command nowstream streams ServiceNow tables to Kafka.
package main

import (
	"os"
	"runtime/debug"

	"github.com/nowstream/nowstream/internal/cli"
)

func main() {
	// The heap is mostly buffers that hold no pointers, so collecting more often costs next to nothing.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}
	os.Exit(cli.Main())
}
