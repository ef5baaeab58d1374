package kafka

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/time/rate"

	"github.com/nowstream/nowstream/internal/problem"
)

// takeoverInterval separates two takeovers, each of which logs in about five times.
const takeoverInterval = 300 * time.Millisecond

// loginBackoff delays new connections after a refused login.
var loginBackoff = problem.Backoff{First: 200 * time.Millisecond, Max: 3 * time.Second}

// loginPacer spreads out the logins of all of a Cluster's clients. Amazon MSK limits their rate,
// and answers one too many as it does a wrong password.
type loginPacer struct {
	mu        sync.Mutex
	refusals  int   // in a row
	refused   error // the last login's error, if it was refused
	takeovers *rate.Limiter
}

// OnBrokerConnect is called once a connection has logged in, or failed to.
func (p *loginPacer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isLoginRefused(err) {
		p.refused, p.refusals = err, p.refusals+1
	} else if err == nil {
		p.refused, p.refusals = nil, 0
	}
}

func (p *loginPacer) refusal() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.refused
}

// paced delays connections while logins are refused. Done here, it also slows the client's own retries.
func (p *loginPacer) paced(dial dialFunc) dialFunc {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		p.mu.Lock()
		refusals := p.refusals
		p.mu.Unlock()
		if refusals > 0 {
			if err := problem.Sleep(ctx, loginBackoff.Delay(refusals)); err != nil {
				return nil, err
			}
		}
		return dial(ctx, network, addr)
	}
}

// Stagger waits until the caller may take over a partition. Without SASL there is no wait.
func (c *Cluster) Stagger(ctx context.Context) error {
	if c.cfg.SASL.Mechanism == "" {
		return nil
	}
	return problem.Sleep(ctx, c.logins.takeovers.Reserve().Delay())
}
