package plan

import (
	"context"

	"github.com/nowstream/nowstream/internal/config"
)

// Streams returns the streams that are named, then one for each included table that a pattern matches now.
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
	for _, table := range candidates {
		if table.Included && !taken[table.Name] {
			if s, ok := p.cfg.Stream(table.Name); ok {
				streams = append(streams, s)
			}
		}
	}
	return streams, err
}
