package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// faults are those of the embedded broker and the network in memory.
func (s *virtualSite) faults() []Fault {
	return []Fault{
		{Name: "broker restart", Start: func(random *rand.Rand) func() int {
			s.Broker.Stop()
			time.Sleep(time.Duration(random.IntN(15)) * time.Second)
			if err := s.Broker.Start(); err != nil {
				s.T.Fatal(err)
			}
			return once
		}},
		{Name: "fenced", Start: func(random *rand.Rand) func() int {
			client, err := kgo.NewClient(kgo.SeedBrokers(s.Broker.Addr()), kgo.Dialer(s.Network.Dial), kgo.TransactionalID(fmt.Sprint("nowstream-", random.IntN(2))))
			if err != nil {
				s.T.Fatal(err)
			}
			defer client.Close()
			if _, _, err := client.ProducerID(context.Background()); err != nil {
				return nil
			}
			return once
		}},
		{Name: "producer id expired", Start: func(*rand.Rand) func() int {
			return s.Broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn}, Topic: "nowstream.ledger", Err: kerr.InvalidProducerIDMapping}).Hits
		}},
		{Name: "commit of unknown outcome", Start: func(*rand.Rand) func() int {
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
		{Name: "frozen worker", Start: func(random *rand.Rand) func() int {
			link := s.workers["a"].Link
			link.Freeze()
			time.AfterFunc(time.Duration(random.IntN(30))*time.Second, link.Thaw)
			return once
		}},
		{Name: "compaction", Start: func(*rand.Rand) func() int {
			// The embedded broker must not compact during a transaction.
			topics := s.readAll()
			for _, topic := range topics {
				for _, partition := range s.Broker.PartitionInfos(topic) {
					if partition.LastStableOffset != partition.HighWatermark {
						return nil
					}
				}
			}
			s.Broker.Compact()
			return once
		}},
	}
}
