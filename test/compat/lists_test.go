package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/internal/cli"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
)

func routes(*testing.T) []string { return admin.Routes() }

func commands(*testing.T) (names []string) {
	var list func(*cobra.Command)
	list = func(command *cobra.Command) {
		path := command.CommandPath()
		names = append(names, path)
		command.InitDefaultHelpFlag()
		command.InitDefaultVersionFlag()
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			names = append(names, fmt.Sprintf("%s --%s %s, default %q", path, flag.Name, flag.Value.Type(), flag.DefValue))
			if flag.Shorthand != "" {
				names = append(names, fmt.Sprintf("%s --%s is also -%s", path, flag.Name, flag.Shorthand))
			}
		})
		for _, alias := range command.Aliases {
			names = append(names, path+" is also "+alias)
		}
		for _, child := range command.Commands() {
			list(child)
		}
	}
	root := cli.Root()
	root.InitDefaultCompletionCmd()
	list(root)
	return names
}

// schemaNode is as much of a JSON Schema as names keys, defaults and choices.
type schemaNode struct {
	Properties           map[string]*schemaNode
	Items                *schemaNode
	AnyOf                []*schemaNode
	AdditionalProperties json.RawMessage
	Default              json.RawMessage
	Enum                 []string
}

func settings(t *testing.T) (names []string) {
	var list func(path string, node *schemaNode)
	list = func(path string, node *schemaNode) {
		if node.Default != nil {
			names = append(names, path+" defaults to "+lines(t, node.Default))
		}
		for _, choice := range node.Enum {
			if choice != "" {
				names = append(names, path+" may be "+choice)
			}
		}
		for key, child := range node.Properties {
			key = strings.TrimPrefix(path+"."+key, ".")
			names = append(names, key)
			list(key, child)
		}
		for _, alternative := range node.AnyOf {
			list(path, alternative)
		}
		if node.Items != nil {
			list(path+"[]", node.Items)
		}
		if entry := new(schemaNode); json.Unmarshal(node.AdditionalProperties, entry) == nil {
			list(path+".*", entry)
		}
	}
	var root schemaNode
	must(t, json.Unmarshal(config.JSONSchema(), &root))
	list("", &root)
	return names
}

// variables reads the settings page, whose tables a test in internal/config holds equal to what is loaded.
func variables(t *testing.T) (names []string) {
	page, err := os.ReadFile("../../docs/settings.md")
	must(t, err)
	for _, cells := range regexp.MustCompile("(?m)^\\| `([^`]+)` \\| `([A-Z_<>]+)` \\| (secret )?").FindAllStringSubmatch(string(page), -1) {
		if names = append(names, cells[2]+" sets "+cells[1]); cells[3] != "" {
			names = append(names, cells[2]+"_FILE sets "+cells[1]+"_file")
		}
	}
	// This one stands for no key.
	if cfg, err := config.Parse(nil, map[string]string{"NOWSTREAM_TABLES": "incident"}); err == nil && len(cfg.Streams) == 1 {
		names = append(names, "NOWSTREAM_TABLES sets streams")
	}
	return names
}

// headers lists the names that each topic's messages have, from a stream and from a share with all that it can bring along.
func headers(t *testing.T) (names []string) {
	within(t, func(w *world) {
		w.Instance.Seed(simulator.Sample{Incidents: 5, Users: 3})
		incident := w.Instance.IDs("incident")[0]
		w.Instance.Update("incident", incident, row{"work_notes": "Seen", "short_description": "Edited"})
		w.Instance.Attach(simulator.Attachment{Table: "incident", RowID: incident, FileName: "a.txt", Content: []byte("a")})
		w.fillKinds()
		w.settings = messagesOf("fields: [name, amount]").settings +
			"\nshares: [{name: export, table: incident, fields: [number], with: [journal, audit, history, attachments, schema]}]"
		w.catchUp()
		w.finishExport()
		for topic, records := range w.capture().records {
			for _, r := range records {
				for _, header := range r.Headers {
					name, _, _ := strings.Cut(header, "=")
					names = append(names, topic+" "+name)
				}
			}
		}
	})
	return names
}

// metrics scrapes a worker through its backfill and after it, since some series exist in only one of the two.
func metrics(t *testing.T) (names []string) {
	within(t, func(w *world) {
		w.fillKinds()
		w.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
		listener, err := w.Network.Listen("127.0.0.1:0")
		must(w.T, err)
		worker := connector.New(w.Load("first", "streams: [{table: "+kinds+", page_size: 1}]"),
			connector.WithLogger(slog.New(slog.DiscardHandler)), connector.WithDialer(w.Network.Dial), connector.WithListener(listener))
		ctx, stop := context.WithCancel(w.T.Context())
		ended := make(chan error)
		go func() { ended <- worker.Run(ctx) }()
		defer func() {
			stop()
			must(w.T, <-ended)
		}()
		for range 60 {
			names = append(names, w.scrape("http://"+listener.Addr().String()+"/metrics")...)
			time.Sleep(time.Second)
		}
	})
	return names
}

func (w *world) scrape(url string) (names []string) {
	response, err := w.web().Get(url)
	must(w.T, err)
	defer func() { _ = response.Body.Close() }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	must(w.T, err)
	for name, family := range families {
		if strings.HasPrefix(name, "nowstream_") {
			var labels []string
			for _, label := range family.GetMetric()[0].GetLabel() {
				labels = append(labels, label.GetName())
			}
			names = append(names, fmt.Sprintf("%s{%s} %s", name, strings.Join(labels, ","), strings.ToLower(family.GetType().String())))
		}
	}
	return names
}
