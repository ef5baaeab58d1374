// Command nowstream streams ServiceNow tables to Kafka.
package main

import (
	"os"

	"github.com/nowstream/nowstream/internal/cli"
)

func main() { os.Exit(cli.Main()) }
