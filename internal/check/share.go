package check

import (
	"context"
	"slices"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/share"
)

func (c *checker) activeShares() []config.Share {
	return slices.DeleteFunc(slices.Clone(c.cfg.Shares), func(s config.Share) bool { return !s.Active })
}

// checkShares opens each named share as a run would, under its profile if it has one.
func (c *checker) checkShares(ctx context.Context, instance *plan.Instance) {
	for _, s := range c.activeShares() {
		subject := "share " + s.Name
		warnings, err := share.Vet(ctx, c.cfg, c.cfg.Share(s.Name), instance, plan.ClientOptions{Logger: c.Logger, Dial: c.Dial})
		c.fail(subject, err)
		c.warn(subject, warnings...)
	}
}
