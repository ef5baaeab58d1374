package check

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/schema"
)

// registryRequests is how many subjects are looked up at a time.
const registryRequests = 8

func (c *checker) checkRegistry(ctx context.Context, registry *schema.Registry, streams []*stream) {
	if registry == nil {
		return
	}
	streams = having(streams, func(s *stream) bool { return s.NeedsRegistry() })
	level := Problem
	if len(streams) == 0 && !slices.ContainsFunc(c.activeShares(), func(s config.Share) bool { return s.NeedsRegistry() }) {
		level = Warning // nothing needs it
	}
	if c.report(level, "registry", registry.Ping(ctx)) {
		return
	}
	each(having(streams, func(s *stream) bool { return s.plan != nil }), registryRequests, func(s *stream) {
		for _, p := range s.related {
			switch serde := p.Serde(); {
			case serde == nil:
			case c.cfg.SchemaRegistry.AutoRegister:
				c.checkEvolution(ctx, registry, s, serde)
			default:
				c.fail(s.subject(), serde.Register(ctx, registry))
			}
		}
		if !c.cfg.SchemaRegistry.AutoRegister {
			c.fail(s.subject(), s.plan.Register(ctx)) // it only looks the schema up
			return
		}
		c.checkEvolution(ctx, registry, s, s.plan.Format.Serde)
		if key := s.plan.Format.KeySerde(); key != nil {
			c.checkEvolution(ctx, registry, s, key)
		}
	})
}

func (c *checker) checkEvolution(ctx context.Context, registry *schema.Registry, s *stream, serde *schema.Serde) {
	versions, err := registry.Versions(ctx, serde.Subject())
	if c.fail(s.subject(), err) {
		return
	}
	if err := serde.CanFollow(versions); err != nil {
		c.add(Warning, s.subject(), "the schema is not backward compatible with the latest version of "+serde.Subject()+", which a registry refuses by default: "+err.Error(),
			"list the changed column in exclude_fields or rename it, publish to a new topic with subject: topic, or set the subject's compatibility to NONE")
	}
}
