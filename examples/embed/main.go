// Embed runs the connector inside a Go program, with the program's own streams and logger.
// The addresses and the login come from the usual variables: SERVICENOW_URL, KAFKA_BROKERS and so on.
//
//	go run ./examples/embed -once
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/nowstream/nowstream/connector"
)

const settings = `
name: embedded
listen: "off"
streams:
  - table: incident
    topic: incidents.urgent
    filter: priority<=2
    fields: [number, short_description, priority]
`

func main() {
	once := flag.Bool("once", false, "catch up and exit, instead of streaming until interrupted")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := stream(ctx, os.Stdout, os.Environ(), *once)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func stream(ctx context.Context, out io.Writer, environ []string, once bool) error {
	variables := map[string]string{}
	for _, line := range environ {
		name, value, _ := strings.Cut(line, "=")
		variables[name] = value
	}
	cfg, err := connector.ParseConfig([]byte(settings), variables)
	if err != nil {
		return err
	}
	worker := connector.New(cfg, connector.WithLogger(slog.With("component", "nowstream")))

	run := worker.Run
	if once {
		run = worker.RunOnce
	}
	if err := run(ctx); err != nil {
		return err
	}
	// Streams can also be called while the worker runs, for a health check of the program's own.
	for _, s := range worker.Streams() {
		if _, err := fmt.Fprintf(out, "%s: %d inserts, %d updates, %d deletes\n", s.Topic, s.Counts.Inserts, s.Counts.Updates, s.Counts.Deletes); err != nil {
			return err
		}
	}
	return nil
}
