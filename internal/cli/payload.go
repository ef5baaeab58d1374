package cli

import (
	"cmp"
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

Avro and Protobuf are shown as JSON.`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return a.withPlan(ctx, args[0], func(instance *plan.Instance, p *plan.Plan) (err error) {
				var record *kgo.Record
				if pager := instance.Client.Pager(samplePageSize); len(args) > 1 {
					p, record, err = messageByID(ctx, pager, p, args[1])
				} else {
					p, record, err = firstMessage(ctx, pager, p)
				}
				if err != nil {
					return err
				}
				class, err := p.Class(ctx, producer.ReadHeaders(record).Table)
				if err != nil {
					return err
				}
				shown, err := newPayload(class, record)
				if err != nil {
					return err
				}
				return a.report(shown, shown.write)
			})
		},
	})
}

func messageByID(ctx context.Context, pager *servicenow.Pager, p *plan.Plan, id string) (*plan.Plan, *kgo.Record, error) {
	for {
		page, _, err := pager.ByID(ctx, servicenow.Scan{Select: p.Rows, Where: p.Filter}, []string{id})
		switch {
		case err != nil:
			return nil, nil, err
		case len(page.Rows)+len(page.Unreadable) == 0:
			return nil, nil, problem.Stopf("stream %s has no row %q", p.Stream.Name, id).
				Remedyf("check that it is a sys_id of %s, that the filter matches the row and that this user may read it", p.Table.Name)
		}
		current, record, err := firstOfPage(ctx, p, page)
		if record != nil || err != nil {
			return p, record, err
		}
		if len(page.Unreadable) > 0 {
			return nil, nil, fmt.Errorf("row %s would be a dead letter: %s", id, page.Unreadable[0].Reason)
		}
		if current == p {
			return nil, nil, fmt.Errorf("row %s would not be published: skip_if holds for it, or it records the value of a secret column", id)
		}
		p = current
	}
}

func firstMessage(ctx context.Context, pager *servicenow.Pager, p *plan.Plan) (*plan.Plan, *kgo.Record, error) {
	var after servicenow.Position
	for range samplePages {
		page, err := pager.Page(ctx, servicenow.Scan{Select: p.Rows, Where: p.Filter}, after)
		if err != nil {
			return nil, nil, err
		}
		current, record, err := firstOfPage(ctx, p, page)
		if record != nil || err != nil {
			return p, record, err
		}
		if current != p {
			p = current
			continue
		}
		if page.End {
			break
		}
		after = page.Next
	}
	return nil, nil, problem.Stopf("found no row that stream %s would publish", p.Stream.Name).
		Remedyf("name one by its sys_id, or look at filter, skip_if and what `nowstream check` says about access")
}

// firstOfPage returns the message of the first row that has one. If the plan has changed, there is none.
func firstOfPage(ctx context.Context, p *plan.Plan, page *servicenow.Page) (current *plan.Plan, record *kgo.Record, err error) {
	var failure error
	current, err = p.Drafts(ctx, new(producer.Buffer), []*servicenow.Page{page}, func(draft *producer.Draft) {
		if record != nil || failure != nil {
			return
		}
		record, failure = draft.Encode(producer.Change{Action: config.Insert, Origin: producer.Backfill, Version: draft.Version(), At: time.Now()})
		if failure != nil {
			failure = fmt.Errorf("row %s would be a dead letter: %w", draft.Row.ID(), failure)
		}
	})
	return current, record, cmp.Or(err, failure)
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

func newPayload(p *plan.Plan, r *kgo.Record) (payload, error) {
	shown := payload{
		Topic: r.Topic, Key: string(r.Key), Headers: map[string]string{}, headerOrder: r.Headers,
		Format: p.Stream.Format, Size: len(r.Key) + len(r.Value), ValueSize: len(r.Value),
	}
	for _, header := range r.Headers {
		shown.Headers[header.Key] = string(header.Value)
		shown.Size += len(header.Key) + len(header.Value)
	}
	if serde := p.Format.KeySerde(); serde != nil {
		key, err := serde.AsJSON(r.Key)
		if err != nil {
			return shown, fmt.Errorf("the key %w", err)
		}
		shown.Key = string(key)
	}
	var err error
	shown.Value, err = p.Format.AsJSON(r.Value)
	if err != nil {
		return shown, fmt.Errorf("the message %w", err)
	}
	return shown, nil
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
