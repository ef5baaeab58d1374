// Command nowstream streams ServiceNow tables to Kafka.
package main

import (
	"os"
	"runtime/debug"

	"github.com/nowstream/nowstream/internal/cli"
)

func main() {
	// The heap is mostly buffers and ledgers that hold no pointers, so collecting more often costs next to nothing.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50)
	}
	os.Exit(cli.Main())
}
