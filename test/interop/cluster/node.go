//go:build linux

package cluster

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/test/e2e"
)

// requestTimeout bounds one attempt of a question that is asked again, since a frozen node never answers.
const requestTimeout = 5 * time.Second

// Node is one Kafka process. It keeps its ports and its data across restarts.
type Node struct {
	ID   int32
	Addr string // of the plain listener

	cluster                    *Cluster
	controllerAddr, secureAddr string
	process                    *os.Process
	ended                      chan struct{}
}

func newNode(t testing.TB, c *Cluster, id int32) *Node {
	t.Helper()
	n := &Node{ID: id, cluster: c, Addr: FreeAddr(t), controllerAddr: FreeAddr(t), secureAddr: FreeAddr(t), ended: make(chan struct{})}
	close(n.ended)
	return n
}

var takenAddrs sync.Map

// FreeAddr returns a loopback address for a server. Its port is below those that Linux gives to outgoing
// connections, so it stays free while the server is down.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 100 {
		addr := fmt.Sprintf("127.0.0.1:%d", 20000+rand.N(12000))
		if _, taken := takenAddrs.LoadOrStore(addr, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", addr); err == nil {
			must(t, listener.Close())
			return addr
		}
	}
	t.Fatal("no port is free")
	return ""
}

func (n *Node) path(extension string) string {
	return filepath.Join(n.cluster.dir, fmt.Sprintf("%d.%s", n.ID, extension))
}

// properties are the node's settings. A later line overrides an earlier one.
func (n *Node) properties() []string {
	c := n.cluster
	lines := []string{
		"process.roles=broker,controller",
		fmt.Sprintf("node.id=%d", n.ID),
		"log.dirs=" + n.path("data"),
		"controller.listener.names=CONTROLLER",
		"controller.quorum.voters=" + c.join(func(n *Node) string { return fmt.Sprintf("%d@%s", n.ID, n.controllerAddr) }),
		"listeners=PLAINTEXT://" + n.Addr + ",CONTROLLER://" + n.controllerAddr,
	}
	if len(c.Nodes) < 3 {
		lines = append(lines, "offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1")
	}
	if c.options.Secure {
		lines = append(lines, n.secureProperties()...)
	}
	return append(lines, c.options.Properties...)
}

func (c *Cluster) command(class string, args ...string) *exec.Cmd {
	flags := []string{"-Xmx768m", "-XX:+UseSerialGC", "-Dlog4j2.level=INFO", "-cp", c.classPath}
	if !c.options.Optimize {
		flags = append(flags, "-XX:TieredStopAtLevel=1")
	}
	command := exec.Command(c.java, slices.Concat(flags, []string{class}, args)...)
	// A test that times out runs no clean-up.
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// Start starts a node that has ended, and does not wait for it to serve. Cluster.Heal does both.
func (n *Node) Start(t testing.TB) {
	t.Helper()
	if n.Running() {
		t.Fatalf("node %d is running already", n.ID)
	}
	log, err := os.OpenFile(n.path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(t, err)
	defer func() { _ = log.Close() }()
	command := n.cluster.command("kafka.Kafka", n.path("properties"))
	command.Stdout, command.Stderr = log, log
	must(t, command.Start())
	ended := make(chan struct{})
	n.process, n.ended = command.Process, ended
	go func() {
		defer close(ended)
		_ = command.Wait() // always a signal's status
	}()
}

// Running reports whether the process exists, frozen or not.
func (n *Node) Running() bool {
	select {
	case <-n.ended:
		return false
	default:
		return true
	}
}

// Stop shuts the node down in order, so that it hands over its partitions. That takes a majority of the nodes:
// use Kill on the second of three.
func (n *Node) Stop(t testing.TB) {
	t.Helper()
	must(t, n.process.Signal(syscall.SIGTERM))
	e2e.Until(t, fmt.Sprintf("node %d has shut down", n.ID), func() bool { return !n.Running() })
}

// Kill ends the node with SIGKILL, and waits for it.
func (n *Node) Kill() {
	if n.Running() {
		_ = n.process.Kill() // it may have ended since
		<-n.ended
	}
}

// Freeze suspends the node. Its sockets stay open, and nothing answers on them.
func (n *Node) Freeze(t testing.TB) {
	t.Helper()
	must(t, n.process.Signal(syscall.SIGSTOP))
}

// Thaw undoes Freeze.
func (n *Node) Thaw(t testing.TB) {
	t.Helper()
	must(t, n.process.Signal(syscall.SIGCONT))
}

// Log returns all that the node has logged, over all its runs.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.path("log")) // missing before the first start
	return string(text)
}

func (n *Node) seesAllInSync() bool {
	client, err := kgo.NewClient(kgo.SeedBrokers(n.Addr))
	if err != nil {
		return false
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client.SeedBrokers()[0])
	if err != nil || len(metadata.Brokers) < len(n.cluster.Nodes) {
		return false
	}
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			if partition.Leader < 0 || len(partition.ISR) < len(partition.Replicas) {
				return false
			}
		}
	}
	return true
}
