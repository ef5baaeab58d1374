package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/related"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	engine "github.com/nowstream/nowstream/internal/stream"
)

// relatedGrants say what each kind in with needs of the instance.
var relatedGrants = map[string]string{
	config.WithJournal:     "read access to sys_journal_field, and to sys_audit for the order of entries within a second; the role audit_viewer has both",
	config.WithChanges:     "read access to sys_audit, which the role audit_viewer has",
	config.WithAttachments: "read access to sys_attachment, GET /api/now/attachment and GET /api/now/stats",
}

// checkRelated reads the related records of a few rows as the stream will.
func (in *instance) checkRelated(ctx context.Context, s *stream) {
	if len(s.With) == 0 {
		return
	}
	for _, kind := range s.With {
		needs, role, _ := strings.Cut(relatedGrants[kind], "; ")
		in.add(Note, s.subject(), fmt.Sprintf("with: %s publishes to %s, and needs %s", kind, config.RelatedTopic(in.topicOf(s), kind), needs), role)
	}
	var err error
	s.related, err = engine.PlanRelated(ctx, in.planned, in.cfg.ServiceNow, s.plan)
	in.fail(s.subject(), err)
	if slices.Contains(s.With, config.WithChanges) {
		classes, err := related.Unaudited(ctx, in.client, s.plan.Table)
		if !in.fail(s.subject(), err) && len(classes) > 0 {
			in.warn(s.subject(), related.UnauditedWarning(s.plan.Table, classes))
		}
	}
	parents, err := in.sampleParents(ctx, s)
	if in.fail(s.subject(), err) {
		return
	}
	for _, p := range s.related {
		in.fail(s.subject(), in.checkRecords(ctx, s, p, parents))
	}
}

// sampleParents returns the ids of a few of the stream's rows.
func (in *instance) sampleParents(ctx context.Context, s *stream) ([]string, error) {
	page, err := in.client.Sample(ctx, s.plan.Rows.Versions(), s.plan.Filter, largeSample/10)
	if err != nil {
		return nil, err
	}
	defer page.Release()
	if chunks := servicenow.ChunkParents(page.IDs()); len(chunks) > 0 {
		return chunks[0], nil
	}
	return []string{"none"}, nil
}

// neededColumns are never empty, so one that no record shows is hidden.
var neededColumns = []string{"documentkey", "fieldname", "record_checkpoint", "element_id", "element", "value", "table_sys_id", "file_name", "sys_created_on"}

func (in *instance) checkRecords(ctx context.Context, s *stream, p *related.Plan, parents []string) error {
	where := query.In(p.Link, parents...)
	if p.Kind == config.WithAttachments && !p.Owned().IsZero() {
		where = p.Owned() // few rows have one
	}
	seen, err := in.sample(ctx, p.Rows, where, smallSample)
	if err != nil {
		return err
	}
	grant := "grant the user " + relatedGrants[p.Kind]
	// A value may be left out because it is empty, but an audit row has an old one or a new one.
	noValues := slices.Contains(seen.absent, "oldvalue") && slices.Contains(seen.absent, "newvalue")
	absent := slices.DeleteFunc(seen.absent, func(name string) bool {
		return !slices.Contains(neededColumns, name) && (!noValues || name != "oldvalue" && name != "newvalue")
	})
	switch {
	case seen.shown == 0 && seen.hidden > 0:
		in.add(Problem, s.subject(), fmt.Sprintf("with: %s: ACLs hide all %d sampled rows of %s", p.Kind, seen.hidden, p.Table), grant)
	case len(absent) > 0:
		in.add(Problem, s.subject(), fmt.Sprintf("with: %s: ACLs hide %s", p.Kind, qualified(p.Table, absent)), "grant the user read access to those fields")
	case seen.hidden > 0:
		in.add(Warning, s.subject(), fmt.Sprintf("with: %s: ACLs hide %d of %d sampled rows of %s, which will not be published", p.Kind, seen.hidden, seen.hidden+seen.shown, p.Table), grant)
	}
	switch p.Kind {
	case config.WithChanges:
		return nil
	case config.WithJournal:
		in.checkNoteOrder(ctx, s, parents)
	case config.WithAttachments:
		if err := in.checkFiles(ctx, s, p, where); err != nil {
			return err
		}
	}
	if s.Mode == config.Initial {
		return nil
	}
	page, err := in.client.Pager(largeSample).Page(ctx, p.Stamped(in.client.Now().Add(-s.Lookback)), nil)
	if err == nil {
		page.Release()
	}
	return err
}

func (in *instance) checkNoteOrder(ctx context.Context, s *stream, parents []string) {
	if slices.Contains(s.With, config.WithChanges) {
		return // that has said so
	}
	audit := related.RelationOf(config.WithChanges)
	seen, err := in.sample(ctx, servicenow.Select(servicenow.Source{Table: audit.Table}), query.In(audit.Link, parents...), smallSample)
	if problem.IsFatal(err) || seen.shown == 0 && seen.hidden > 0 {
		in.add(Warning, s.subject(), "with: journal: sys_audit cannot be read, so entries that share a second come in no certain order", "grant the user "+relatedGrants[config.WithChanges])
	}
}

func (in *instance) checkFiles(ctx context.Context, s *stream, p *related.Plan, where query.Query) error {
	if _, err := in.client.Count(ctx, p.Table, where); problem.IsFatal(err) {
		in.add(Warning, s.subject(), "with: attachments: sys_attachment cannot be counted, so removed files are found by listing, and later",
			"allow the user GET /api/now/stats (the Aggregate API)")
	}
	page, err := in.client.Sample(ctx, p.Rows, where, smallSample)
	if err != nil {
		return err
	}
	defer page.Release()
	for _, row := range page.Rows {
		if file, availability := p.FileOf(row); availability == related.Available {
			return related.TryDownload(ctx, in.client, file.ID)
		}
	}
	return nil
}

func (c *checker) relatedTopics(s *stream) (topics []string) {
	for _, kind := range s.With {
		topics = append(topics, config.RelatedTopic(c.topicOf(s), kind))
	}
	return topics
}

// checkRelatedTopics looks at those that exist. A topic that cannot be described is left to checkTopics.
func (b brokers) checkRelatedTopics(ctx context.Context, streams []*stream) {
	each(having(streams, func(s *stream) bool { return len(s.With) > 0 }), batchSize, func(s *stream) {
		rows, rowsErr := b.cluster.DescribeDataTopic(ctx, b.topicOf(s))
		for _, name := range b.relatedTopics(s) {
			topic, err := b.cluster.DescribeDataTopic(ctx, name)
			if err != nil {
				continue
			}
			b.failed(ctx, b.cluster.EnsureUncompactedTopic(ctx, name, int(topic.Partitions))) // it exists, so this only looks
			if rowsErr == nil && topic.Partitions < rows.Partitions {
				b.add(Warning, s.subject(), fmt.Sprintf("%s has %d partitions and %s has %d, so a record will not be in the partition of its row", name, topic.Partitions, rows.Name, rows.Partitions),
					"add partitions to "+name)
			}
		}
	})
}
