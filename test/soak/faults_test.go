package soak

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/simulator"
)

var replyFaults = []simulator.Fault{
	{Kind: simulator.ErrorAfterHalf}, {Kind: simulator.BrokenJSON}, {Kind: simulator.CutConnection}, {Kind: simulator.Hibernating},
	{Kind: simulator.NotRun}, {Kind: simulator.RateLimited}, {Kind: simulator.RateLimited, Delay: 8 * time.Second},
	{Kind: simulator.ServerError}, {Kind: simulator.GatewayError}, {Kind: simulator.StalledBody}, {Kind: simulator.SlowReply, Delay: 9 * time.Second},
	{Kind: simulator.Unauthorized},
}

// disturbance starts a fault, and returns how to count its strikes at the end.
type disturbance struct {
	name  string
	start func(*scenario, *people) (struck func() int)
}

func always() int { return 1 }

var disturbances = []disturbance{
	{"pages too large", func(s *scenario, _ *people) func() int {
		return s.inject(simulator.Fault{Kind: simulator.ErrorAfterHalf, Table: table, AboveLimit: 2 + s.random.IntN(5), Times: 6})
	}},
	{"tokens revoked", func(s *scenario, _ *people) func() int {
		revoked := s.Instance.RevokeAccessTokens() + s.Instance.RevokeRefreshTokens()
		return func() int { return revoked }
	}},
	{"poison row", func(s *scenario, p *people) func() int {
		if len(s.lost) > 1 {
			return nil
		}
		id := p.live[len(p.live)-1]
		s.lost[id] = true
		kind := []simulator.FaultKind{simulator.PoisonRow, simulator.PoisonID}[s.random.IntN(2)]
		return s.inject(simulator.Fault{Kind: kind, Table: table, IDs: []string{id}})
	}},
	{"2 MiB row", func(s *scenario, p *people) func() int {
		if len(s.lost) > 0 {
			return nil
		}
		id := p.pick()
		s.lost[id] = true
		s.Instance.Update(table, id, simulator.Row{"name": strings.Repeat("x", 2<<20)})
		return always
	}},
	{"column added", func(s *scenario, p *people) func() int {
		column := simulator.Column{Name: fmt.Sprint("plain", len(p.extra))}
		if s.random.IntN(2) == 0 {
			column = simulator.Column{Name: fmt.Sprint("secret", len(p.extra)), Type: "glide_encrypted"}
		}
		if len(p.extra) > 2 {
			return nil
		}
		s.Instance.AddColumn(table, column)
		p.extra = append(p.extra, column.Name)
		return always
	}},
	{"column turned secret", func(s *scenario, p *people) func() int {
		// Losing a column blinds reconcile to unstamped edits for one round, as the manual says.
		if slices.Contains(p.extra, "spare") || s.unstamped {
			return nil
		}
		s.Instance.RetypeColumn(table, "spare", "password")
		p.extra = append(p.extra, "spare")
		return always
	}},
	{"broker restart", func(s *scenario, _ *people) func() int {
		s.Broker.Stop()
		time.Sleep(time.Duration(s.random.IntN(15)) * time.Second)
		if err := s.Broker.Start(); err != nil {
			s.T.Fatal(err)
		}
		return always
	}},
	{"fenced", func(s *scenario, _ *people) func() int {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.Broker.Addr()), kgo.Dialer(s.Network.Dial), kgo.TransactionalID(fmt.Sprint("nowstream-", s.random.IntN(2))))
		if err != nil {
			s.T.Fatal(err)
		}
		defer client.Close()
		if _, _, err := client.ProducerID(context.Background()); err != nil {
			return nil
		}
		return always
	}},
	{"producer id expired", func(s *scenario, _ *people) func() int {
		return s.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn}, Topic: "nowstream.ledger", Err: kerr.InvalidProducerIDMapping}).Hits
	}},
	{"commit of unknown outcome", func(s *scenario, _ *people) func() int {
		w, struck := s.workers["a"], make(chan struct{}, 1)
		s.Broker.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
			s.Broker.DropControl()
			w.Link.Freeze()
			time.AfterFunc(40*time.Second, w.Link.Thaw)
			struck <- struct{}{}
			return nil, nil, false
		})
		return func() int { return len(struck) }
	}},
	{"frozen worker", func(s *scenario, _ *people) func() int {
		link := s.workers["a"].Link
		link.Freeze()
		time.AfterFunc(time.Duration(s.random.IntN(30))*time.Second, link.Thaw)
		return always
	}},
	{"compaction", func(s *scenario, _ *people) func() int {
		// The embedded broker must not compact during a transaction.
		for _, topic := range []string{"nowstream.offsets", "nowstream.ledger"} {
			for _, partition := range s.Broker.PartitionInfos(topic) {
				if partition.LastStableOffset != partition.HighWatermark {
					return nil
				}
			}
		}
		s.Broker.Compact()
		return always
	}},
}

func (s *scenario) inject(fault simulator.Fault) func() int { return s.Instance.Inject(fault).Fired }

func (s *scenario) disturb(p *people) {
	if s.random.IntN(2) == 0 {
		fault := replyFaults[s.random.IntN(len(replyFaults))]
		if fault.Times, fault.Probability = 1+s.random.IntN(8), 0.5; fault.Kind == simulator.Unauthorized {
			fault.Times = 1
		}
		s.counters = append(s.counters, counter{string(fault.Kind), s.inject(fault)})
		return
	}
	d := disturbances[s.random.IntN(len(disturbances))]
	if struck := d.start(s, p); struck != nil {
		s.counters = append(s.counters, counter{d.name, struck})
	}
}

type counter struct {
	name   string
	struck func() int
}

// tally counts how often each fault struck, over all seeds.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally {
	t := &tally{counts: map[string]int{"crash": 0, "dead letter": 0}}
	for _, fault := range replyFaults {
		t.counts[string(fault.Kind)] = 0
	}
	for _, d := range disturbances {
		t.counts[d.name] = 0
	}
	return t
}

func (t *tally) add(name string, strikes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[name] += strikes
}

func (t *tally) idle() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.counts)), func(name string) bool { return t.counts[name] > 0 })
}

func (t *tally) String() string { return strings.TrimPrefix(fmt.Sprint(t.counts), "map") }
