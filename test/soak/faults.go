package soak

import (
	"fmt"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

var replyFaults = []simulator.Fault{
	{Kind: simulator.ErrorAfterHalf}, {Kind: simulator.BrokenJSON}, {Kind: simulator.CutConnection}, {Kind: simulator.Hibernating},
	{Kind: simulator.NotRun}, {Kind: simulator.RateLimited}, {Kind: simulator.RateLimited, Delay: 8 * time.Second},
	{Kind: simulator.ServerError}, {Kind: simulator.GatewayError}, {Kind: simulator.StalledBody}, {Kind: simulator.SlowReply, Delay: 9 * time.Second},
	{Kind: simulator.Unauthorized}, {Kind: simulator.CountRefused}, {Kind: simulator.FalseZero},
}

func once() int { return 1 }

// disturbances can happen in any seed, and often.
var disturbances = []event{
	{name: "pages too large", start: func(s *scenario) func() int {
		return s.inject(simulator.Fault{Kind: simulator.ErrorAfterHalf, Table: s.tables[0], AboveLimit: 2 + s.random.IntN(5), Times: 6})
	}},
	{name: "tokens revoked", start: func(s *scenario) func() int {
		revoked := s.Instance.RevokeAccessTokens() + s.Instance.RevokeRefreshTokens()
		return func() int { return revoked }
	}},
	{name: "poison row", start: func(s *scenario) func() int {
		p := s.people
		if len(p.spoilt) > 1 {
			return nil
		}
		id := p.live[len(p.live)-1]
		p.spoilt[id] = true
		kind := []simulator.FaultKind{simulator.PoisonRow, simulator.PoisonID}[s.random.IntN(2)]
		return s.inject(simulator.Fault{Kind: kind, Table: s.tables[0], IDs: []string{id}})
	}},
	{name: "2 MiB row", start: func(s *scenario) func() int {
		if len(s.people.spoilt) > 0 {
			return nil
		}
		id := s.people.pick()
		s.people.spoilt[id] = true
		s.Instance.Update(parent, id, simulator.Row{"name": strings.Repeat("x", 2<<20)})
		return once
	}},
	{name: "column added", start: func(s *scenario) func() int {
		p := s.people
		column := simulator.Column{Name: fmt.Sprint("plain", len(p.extra))}
		if s.chance(50) {
			column = simulator.Column{Name: fmt.Sprint("secret", len(p.extra)), Type: "glide_encrypted"}
		}
		if len(p.extra) > 2 {
			return nil
		}
		s.Instance.AddColumn(parent, column)
		p.extra, p.production = append(p.extra, column.Name), s.Instance.Snapshot()
		return once
	}},
}

func (s *scenario) inject(fault simulator.Fault) func() int { return s.Instance.Inject(fault).Fired }

func (s *scenario) disturb() {
	if s.chance(50) {
		fault := replyFaults[s.random.IntN(len(replyFaults))]
		fault.Times, fault.Probability = 1+s.random.IntN(8), 0.5
		if fault.Kind == simulator.Unauthorized {
			fault.Times = 1
		}
		s.begin(event{name: string(fault.Kind), start: func(*scenario) func() int { return s.inject(fault) }})
		return
	}
	i := s.random.IntN(len(disturbances) + len(s.Faults))
	if i < len(disturbances) {
		s.begin(disturbances[i])
		return
	}
	fault := s.Faults[i-len(disturbances)]
	s.begin(event{name: fault.Name, start: func(*scenario) func() int { return fault.Start(s.random) }})
}
