package kafka

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantProblem(t *testing.T, err error, parts ...string) {
	t.Helper()
	if !problem.IsFatal(err) {
		t.Fatalf("got %v, want a Problem", err)
	}
	t.Log(err)
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

// world is a broker on a network in memory, or on sockets if the options name none.
type world struct {
	*sandbox.Broker
	t       testing.TB
	network *sandbox.Network
	cfg     config.Kafka
}

func newWorld(t testing.TB, opts sandbox.BrokerOptions) *world {
	broker := must(sandbox.NewBroker(opts))
	t.Cleanup(broker.Close)
	return &world{Broker: broker, t: t, network: opts.Network, cfg: broker.Config()}
}

// virtually runs a test in virtual time on three nodes, of the newest version and of Kafka 3.8.
func virtually(t *testing.T, test func(*testing.T, *world), extra ...kfake.Opt) {
	for name, versions := range map[string]*kversion.Versions{"newest": nil, "3.8": kversion.V3_8_0()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, newWorld(t, sandbox.BrokerOptions{Nodes: 3, Versions: versions, Network: new(sandbox.Network), Extra: extra}))
			})
		})
	}
}

func (w *world) tryConnect(link *sandbox.Link) (*Cluster, error) {
	cluster, err := Connect(w.t.Context(), w.cfg, Options{Dial: link.Dial})
	if err == nil {
		w.t.Cleanup(cluster.Close)
	}
	return cluster, err
}

func (w *world) connect() *Cluster { return must(w.tryConnect(w.network.NewLink())) }

func (w *world) observe(keys ...kmsg.Key) *kfake.FaultHandle {
	return w.Fault(kfake.Fault{Keys: keys, Observe: true, Count: -1})
}

func (w *world) fail(key kmsg.Key, code *kerr.Error, times int) *kfake.FaultHandle {
	return w.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: code, Count: times})
}
