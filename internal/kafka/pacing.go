package kafka

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// takeoverInterval is the most that separates two takeovers, each of which logs in about five times.
	takeoverInterval = 400 * time.Millisecond
	// After a refused login, new connections wait for up to a time that doubles between these.
	firstLoginBackoff   = 250 * time.Millisecond
	longestLoginBackoff = 4 * time.Second
)

// loginPacer spreads out the logins of all of a Cluster's clients. Amazon MSK limits their rate,
// and answers one too many as it does a wrong password.
type loginPacer struct {
	mu           sync.Mutex
	backoff      time.Duration
	refused      error // the last login's error, if it was refused
	nextTakeover time.Time
}

// Jitter returns a random time between half of d and d, so that those who failed together do not retry together.
func Jitter(d time.Duration) time.Duration {
	return d/2 + rand.N(d/2+1) //nolint:gosec // no secret
}

// OnBrokerConnect is called once a connection has logged in, or failed to.
func (p *loginPacer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if IsAny(err, kerr.SaslAuthenticationFailed) {
		p.refused, p.backoff = err, min(max(2*p.backoff, firstLoginBackoff), longestLoginBackoff)
	} else if err == nil {
		p.refused, p.backoff = nil, 0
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
		backoff := p.backoff
		p.mu.Unlock()
		if backoff > 0 {
			if err := sleep(ctx, Jitter(backoff)); err != nil {
				return nil, err
			}
		}
		return dial(ctx, network, addr)
	}
}

// Stagger waits for the caller's turn to take over a partition. Without SASL there is no wait.
func (c *Cluster) Stagger(ctx context.Context) error {
	if c.cfg.SASL.Mechanism == "" {
		return nil
	}
	c.logins.mu.Lock()
	wait := max(time.Until(c.logins.nextTakeover), 0)
	c.logins.nextTakeover = time.Now().Add(wait + Jitter(takeoverInterval))
	c.logins.mu.Unlock()
	return sleep(ctx, wait)
}
