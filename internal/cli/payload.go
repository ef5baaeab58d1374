package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/producer"
)

// The search for a row to show reads at most this many pages of this size.
const samplePages, samplePageSize = 20, 25

func (a *app) payloadCommand() *cobra.Command {
	return a.reporting(&cobra.Command{
		Use:   "payload STREAM [SYS_ID]",
		Short: "Show a row as it would be published",
		Long: `Show the key, headers, value and size of a row's message, as a backfill would publish it.
Without SYS_ID it takes the stream's first row. Kafka and the registry are not touched.

An Avro value is shown as JSON. Where a stream compares rows by their values, the published
nowstream.version also ends in a fingerprint.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withPlan(ctx, args[0], func(instance *plan.Instance, p *plan.Plan) (err error) {
				var record *kgo.Record
				if pager := instance.Client.Pager(samplePageSize); len(args) > 1 {
					record, err = messageByID(ctx, pager, p, args[1])
				} else {
					record, err = firstMessage(ctx, pager, p)
				}
				if err != nil {
					return err
				}
				shown, err := newPayload(p, record)
				if err != nil {
					return err
				}
				return a.report(shown, shown.write)
			})
		},
	})
}

func messageByID(ctx context.Context, pager *servicenow.Pager, p *plan.Plan, id string) (*kgo.Record, error) {
	page, _, err := pager.ByID(ctx, servicenow.Scan{Select: p.Rows, Where: p.Filter}, []string{id})
	switch {
	case err != nil:
		return nil, err
	case len(page.Unreadable) > 0:
		return nil, fmt.Errorf("row %s would be a dead letter: %s", id, page.Unreadable[0].Reason)
	case len(page.Rows) == 0:
		return nil, problem.Stopf("stream %s has no row %q", p.Stream.Name, id).
			Remedyf("check that it is a sys_id of %s, that the filter matches the row and that this user may read it", p.Table.Name)
	}
	if err := p.CheckCurrent(ctx); err != nil {
		return nil, err
	}
	record, err := messageOf(ctx, p, page.Rows[0])
	if record == nil && err == nil {
		err = fmt.Errorf("row %s would not be published: skip_if holds for it, or it records the value of a secret column", id)
	}
	return record, err
}

func firstMessage(ctx context.Context, pager *servicenow.Pager, p *plan.Plan) (*kgo.Record, error) {
	page := &servicenow.Page{}
	for pages := 0; pages < samplePages && !page.End; pages++ {
		var err error
		page, err = pager.Page(ctx, servicenow.Scan{Select: p.Rows, Where: p.Filter}, page.Next)
		if err != nil {
			return nil, err
		}
		if err := p.CheckCurrent(ctx); err != nil {
			return nil, err
		}
		for _, row := range page.Rows {
			if record, err := messageOf(ctx, p, row); record != nil || err != nil {
				return record, err
			}
		}
	}
	return nil, problem.Stopf("found no row that stream %s would publish", p.Stream.Name).
		Remedyf("name one by its sys_id, or look at filter, skip_if and what `nowstream check` says about access")
}

// messageOf returns nil for a row that is withheld or skipped.
func messageOf(ctx context.Context, p *plan.Plan, row servicenow.Row) (*kgo.Record, error) {
	format, err := p.FormatFor(ctx, row)
	if format == nil {
		return nil, err
	}
	buf := new(producer.Buffer)
	version := producer.Version(row.Time(), row.ModCount(), p.Fingerprint(buf, format, row))
	record, err := format.Message(buf, row, producer.Change{Action: config.Insert, Origin: producer.Backfill, Version: version, At: time.Now()})
	if err != nil {
		return nil, fmt.Errorf("row %s would be a dead letter: %w", row.ID(), err)
	}
	return record, nil
}

type payload struct {
	Topic   string            `json:"topic"`
	Key     string            `json:"key"`
	Headers map[string]string `json:"headers"`
	Format  string            `json:"format"`
	Value   json.RawMessage   `json:"value"`
	// Size counts the bytes of key, headers and value, before compression.
	Size      int `json:"size"`
	ValueSize int `json:"value_size"`

	headerOrder []kgo.RecordHeader
}

func newPayload(p *plan.Plan, r *kgo.Record) (shown payload, err error) {
	shown = payload{
		Topic: r.Topic, Key: string(r.Key), Headers: map[string]string{}, headerOrder: r.Headers,
		Format: p.Stream.Format, Value: r.Value, Size: len(r.Key) + len(r.Value), ValueSize: len(r.Value),
	}
	for _, header := range r.Headers {
		shown.Headers[header.Key] = string(header.Value)
		shown.Size += len(header.Key) + len(header.Value)
	}
	if shown.Format == config.Avro {
		shown.Value, err = avroAsJSON(p.Format.Schema(), r.Value)
	}
	return shown, err
}

func (p payload) write(w io.Writer) error {
	t := table{{"Topic", p.Topic}, {"Key", p.Key}}
	title := "Headers"
	for _, header := range p.headerOrder {
		t.add(title, header.Key+": "+string(header.Value))
		title = ""
	}
	t.add("Size", fmt.Sprintf("%d bytes, of which %d are the value (%s)", p.Size, p.ValueSize, p.Format))
	t.add()
	if err := t.write(w); err != nil {
		return err
	}
	return writeJSON(w, p.Value)
}
