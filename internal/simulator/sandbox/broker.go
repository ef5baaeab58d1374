package sandbox

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/nowstream/nowstream/internal/config"
)

// BrokerOptions shape a Broker. The zero value is one node on a free loopback port.
type BrokerOptions struct {
	Port     int                // of the first node; the others follow it
	Nodes    int                // default 1
	Versions *kversion.Versions // the newest requests that it speaks
	Network  *Network           // nil: real sockets
	Extra    []kfake.Opt        // logins, ACLs, TLS
}

// Broker is an embedded Kafka cluster that keeps its data in memory.
type Broker struct {
	*kfake.Cluster
	listeners []*nodeListener
}

// NewBroker starts a broker.
func NewBroker(opts BrokerOptions) (*Broker, error) {
	b := new(Broker)
	ports := make([]int, cmp.Or(opts.Nodes, 1))
	for i := range ports {
		if opts.Port != 0 {
			ports[i] = opts.Port + i
		}
	}
	base := []kfake.Opt{
		kfake.Ports(ports...),
		kfake.ClusterID("nowstream-sandbox"),
		kfake.DefaultNumPartitions(3),
		// kfake loses committed values when it compacts during a transaction, so it does so only on request.
		kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "3153600000000"}),
		kfake.ListenFn(func(_, addr string) (net.Listener, error) {
			l := &nodeListener{network: opts.Network, addr: addr}
			b.listeners = append(b.listeners, l)
			return l, l.start()
		}),
	}
	if opts.Versions != nil {
		base = append(base, kfake.MaxVersions(opts.Versions))
	}
	var err error
	if b.Cluster, err = kfake.NewCluster(slices.Concat(base, opts.Extra)...); err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	return b, nil
}

// Addr returns the first node's host and port.
func (b *Broker) Addr() string { return b.listeners[0].Addr().String() }

// Config returns the default settings, pointed at this broker.
func (b *Broker) Config() config.Kafka {
	cfg := config.Default().Kafka
	cfg.Brokers = []string{b.Addr()}
	return cfg
}

// Stop drops every connection and refuses new ones. Like a real broker's log, the topics, groups and open
// transactions outlast it; unlike a real broker's, their timeouts keep running.
func (b *Broker) Stop() {
	for _, l := range b.listeners {
		l.stop()
	}
}

// Start serves again after Stop, on the same ports.
func (b *Broker) Start() error {
	for _, l := range b.listeners {
		if err := l.start(); err != nil {
			return fmt.Errorf("restart the embedded broker: %w", err)
		}
	}
	return nil
}

// Restart is Stop, then Start.
func (b *Broker) Restart() error {
	b.Stop()
	return b.Start()
}

// nodeListener is one node's port, which can be closed and opened again without kfake noticing.
type nodeListener struct {
	network *Network
	conns   connSet

	mu      sync.Mutex
	addr    string
	current net.Listener
	resumed chan struct{} // set while stopped
	closed  bool
}

func (l *nodeListener) start() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.current != nil && l.resumed == nil {
		return nil
	}
	opened, err := l.network.Listen(l.addr)
	if err != nil {
		return err
	}
	l.current, l.addr = opened, opened.Addr().String()
	l.resume()
	return nil
}

func (l *nodeListener) resume() {
	if l.resumed != nil {
		close(l.resumed)
		l.resumed = nil
	}
}

func (l *nodeListener) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resumed == nil && !l.closed {
		l.resumed = make(chan struct{})
		_ = l.current.Close()
		l.conns.closeAll()
	}
}

func (l *nodeListener) Accept() (net.Conn, error) {
	for {
		l.mu.Lock()
		current, resumed, closed := l.current, l.resumed, l.closed
		l.mu.Unlock()
		if closed {
			return nil, net.ErrClosed
		}
		if resumed != nil {
			<-resumed
			continue
		}

		conn, err := current.Accept()
		l.mu.Lock()
		live := l.current == current && l.resumed == nil && !l.closed
		if live && err == nil {
			conn = l.conns.track(conn)
		}
		l.mu.Unlock()
		if live {
			return conn, err
		}
		if err == nil {
			_ = conn.Close()
		}
	}
}

func (l *nodeListener) Close() error {
	l.stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.resume()
	return nil
}

func (l *nodeListener) Addr() net.Addr {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current.Addr()
}
