//go:build linux

// Package cluster runs Apache Kafka on loopback, for tests and benchmarks.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed" // for the pom
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/test/e2e"
	"github.com/nowstream/nowstream/test/interop/deps"
	"github.com/nowstream/nowstream/test/testtool"
)

//go:embed pom.xml
var pom string

// ClassPath returns the class path of Kafka's broker, tools and client.
func ClassPath(t testing.TB) string {
	t.Helper()
	return deps.ClassPath(t, pom)
}

// Options shape a Cluster. The zero value is three nodes with Kafka's default settings.
type Options struct {
	Nodes      int
	Properties []string // name=value lines for every node
	Features   []string // such as transaction.version=1
	// Secure adds a listener with TLS and SCRAM, and an authorizer. The plain listener's clients may still do anything.
	Secure bool
	// Optimize turns on Java's optimizing compiler, which benchmarks need and which slows the start.
	Optimize bool
}

// Cluster is a running Kafka cluster. Each node is a broker and a controller, so it needs most of them to elect leaders.
type Cluster struct {
	Nodes []*Node // by id, from 0
	// Admin is a client that may do anything.
	Admin *kadm.Client

	options              Options
	dir, java, classPath string
}

// Start starts a cluster, which is removed when the test ends.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := Launch(t, options)
	t.Cleanup(func() {
		c.LogIfFailed(t)
		c.Close()
	})
	return c
}

// Launch starts a cluster that outlives the test, until Close.
func Launch(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := &Cluster{options: options, java: testtool.Path(t, "java"), classPath: ClassPath(t)}
	var err error
	c.dir, err = os.MkdirTemp("", "nowstream-kafka")
	must(t, err)
	ready := false
	defer func() {
		if !ready {
			c.LogIfFailed(t)
			c.Close()
		}
	}()
	for id := range int32(cmp.Or(options.Nodes, 3)) {
		c.Nodes = append(c.Nodes, newNode(t, c, id))
	}
	if options.Secure {
		c.writeCertificate(t)
	}
	c.format(t)
	c.Admin, err = kadm.NewOptClient(kgo.SeedBrokers(strings.Split(c.Brokers(), ",")...), kgo.MetadataMinAge(100*time.Millisecond))
	must(t, err)
	c.Heal(t)
	ready = true
	return c
}

func (c *Cluster) format(t testing.TB) {
	t.Helper()
	id := base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16]))
	var group errgroup.Group
	for _, n := range c.Nodes {
		must(t, os.WriteFile(n.path("properties"), []byte(strings.Join(n.properties(), "\n")), 0o600))
		args := []string{"format", "--cluster-id", id, "--config", n.path("properties")}
		for _, feature := range c.options.Features {
			args = append(args, "--feature", feature)
		}
		group.Go(func() error {
			if output, err := c.command("kafka.tools.StorageTool", args...).CombinedOutput(); err != nil {
				return fmt.Errorf("format node %d: %w\n%s", n.ID, err, output)
			}
			return nil
		})
	}
	must(t, group.Wait())
}

// Close kills the nodes and removes their data.
func (c *Cluster) Close() {
	if c.Admin != nil {
		c.Admin.Close()
	}
	for _, n := range c.Nodes {
		n.Kill()
	}
	_ = os.RemoveAll(c.dir)
}

// Brokers returns the plain listeners' addresses, as KAFKA_BROKERS takes them.
func (c *Cluster) Brokers() string { return c.join(func(n *Node) string { return n.Addr }) }

func (c *Cluster) join(part func(*Node) string) string {
	var parts []string
	for _, n := range c.Nodes {
		parts = append(parts, part(n))
	}
	return strings.Join(parts, ",")
}

// Heal thaws and starts every node that needs it, and waits until all serve and every replica is in sync.
func (c *Cluster) Heal(t testing.TB) {
	t.Helper()
	for _, n := range c.Nodes {
		if n.Running() {
			n.Thaw(t)
		} else {
			n.Start(t)
		}
	}
	for _, n := range c.Nodes {
		e2e.Until(t, fmt.Sprintf("node %d sees every broker and replica in sync", n.ID), func() bool {
			if !n.Running() {
				t.Fatalf("node %d has ended", n.ID)
			}
			return n.seesAllInSync()
		})
	}
}

// Leader returns the node that leads a partition.
func (c *Cluster) Leader(t testing.TB, topic string, partition int32) *Node {
	t.Helper()
	return c.find(t, "the leader of "+topic, func(ctx context.Context) (int32, error) {
		topics, err := c.Admin.ListTopics(ctx, topic)
		return topics[topic].Partitions[partition].Leader, errors.Join(err, topics.Error())
	})
}

// GroupCoordinator returns the node that coordinates a group.
func (c *Cluster) GroupCoordinator(t testing.TB, group string) *Node {
	t.Helper()
	return c.find(t, "the coordinator of "+group, func(ctx context.Context) (int32, error) {
		found := c.Admin.FindGroupCoordinators(ctx, group)[group]
		return found.NodeID, found.Err
	})
}

// TransactionCoordinator returns the node that coordinates a transactional id.
func (c *Cluster) TransactionCoordinator(t testing.TB, id string) *Node {
	t.Helper()
	return c.find(t, "the coordinator of "+id, func(ctx context.Context) (int32, error) {
		found := c.Admin.FindTxnCoordinators(ctx, id)[id]
		return found.NodeID, found.Err
	})
}

func (c *Cluster) find(t testing.TB, what string, ask func(context.Context) (int32, error)) (node *Node) {
	t.Helper()
	e2e.Until(t, what+" is known", func() bool {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
		defer cancel()
		id, err := ask(ctx)
		if err != nil || id < 0 {
			return false
		}
		node = c.Nodes[id]
		return true
	})
	return node
}

// LogIfFailed shows each node's last warnings and errors, if the test has failed.
func (c *Cluster) LogIfFailed(t testing.TB) {
	t.Helper()
	if !t.Failed() {
		return
	}
	for _, n := range c.Nodes {
		lines := slices.DeleteFunc(strings.Split(n.Log(), "\n"), func(line string) bool {
			return !strings.Contains(line, " WARN ") && !strings.Contains(line, " ERROR ") && !strings.Contains(line, "Exception")
		})
		t.Logf("node %d:\n%.3000s", n.ID, strings.Join(lines[max(0, len(lines)-5):], "\n"))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
