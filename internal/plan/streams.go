package plan

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
)

// Streams returns the streams that are named, then one for each included table that a pattern matches now.
// Where a pattern sends a table and its child to one topic, the table's stream stands for both.
// If the tables cannot be listed, it returns the named streams with the error.
func (p *Planner) Streams(ctx context.Context) ([]config.Stream, error) {
	var streams []config.Stream
	taken := map[string]bool{}
	for _, s := range p.cfg.Streams {
		if !s.IsPattern() {
			streams, taken[s.Name] = append(streams, s), true
		}
	}
	if len(streams) == len(p.cfg.Streams) {
		return streams, nil
	}
	candidates, err := p.catalog.Discover(ctx)
	included := map[string]bool{}
	for _, table := range candidates {
		included[table.Name] = table.Included && !taken[table.Name]
	}
	for _, table := range candidates {
		s, matched := p.cfg.Stream(table.Name)
		covers := func(ancestor string) bool { return included[ancestor] && s.SameTopic.Has(ancestor) }
		if matched && included[table.Name] && !slices.ContainsFunc(p.catalog.Lineage(table.Name)[1:], covers) {
			streams = append(streams, s)
		}
	}
	return streams, err
}
