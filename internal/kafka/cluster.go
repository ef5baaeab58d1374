// Package kafka is the connector's plumbing to a cluster: logins, topics, replay and the workers' group.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/time/rate"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// retryTimeout is how long an operation waits for a cluster that makes no progress: enough for a leader election.
const retryTimeout = 30 * time.Second

// retryBackoff is brief at first, and never so long as to delay a recovery.
var retryBackoff = problem.Backoff{First: 4 * time.Millisecond, Max: 250 * time.Millisecond}

var compressionCodecs = map[string]kgo.CompressionCodec{
	"gzip": kgo.GzipCompression(), "lz4": kgo.Lz4Compression(), "snappy": kgo.SnappyCompression(), "zstd": kgo.ZstdCompression(),
}

// Options are what a process hands to its Cluster.
type Options struct {
	Logger *slog.Logger
	// Dial makes every connection; nil is the system's dialer. TLS goes on top.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Cluster is a proven way to the brokers. It is safe for concurrent use.
type Cluster struct {
	cfg     config.Kafka
	log     *slog.Logger
	common  []kgo.Opt
	client  *kgo.Client
	admin   *kadm.Client
	topics  topicCache
	layouts lookups[layout]
	configs lookups[map[string]string]
	health  health
	logins  loginPacer
	// life ends at Close, and with it the diagnoses and the Followers' consumers.
	life context.Context
	end  context.CancelFunc

	decompressor kgo.Decompressor
}

// Connect proves that the brokers answer, or returns one Problem that says why they do not.
func Connect(ctx context.Context, cfg config.Kafka, opts Options) (*Cluster, error) {
	c := &Cluster{cfg: cfg, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)), topics: newTopicCache()}
	c.health.addresses, c.health.suspects = map[int32]string{}, map[string]bool{}
	c.logins.takeovers = rate.NewLimiter(rate.Every(takeoverInterval), 1)
	login, err := loginOptions(ctx, cfg, c.logins.paced(opts.Dial))
	if err != nil {
		return nil, err
	}
	c.common = slices.Concat(login, []kgo.Opt{
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID("nowstream"),
		kgo.WithLogger(debugLogger{c.log}),
		kgo.DisableClientMetrics(),
		kgo.WithHooks(&c.logins),
		kgo.UnknownTopicRetries(12),                // brokers learn of a new topic one by one, and the default of 4 can be over first
		kgo.MetadataMinAge(250 * time.Millisecond), // the default of 5 s stalls writes after each change of leader
	})

	// Version 12 is the last Fetch to address topics by name, and every broker since 2.7 speaks it.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.Fetch), 12)
	c.client, err = c.NewClient(
		kgo.MaxVersions(versions),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.AllowIdempotentProduceCancellation(),
	)
	if err != nil {
		return nil, badBrokers(err)
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.admin, c.decompressor = kadm.NewClient(c.client), kgo.DefaultDecompressor()
	if err := c.probe(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the Cluster's own connections. Groups and clients made from it are closed by their owners.
func (c *Cluster) Close() {
	c.end()
	c.client.Close()
}

// Config returns the settings that Connect was given.
func (c *Cluster) Config() config.Kafka { return c.cfg }

// NewClient returns another client with the same brokers and login.
func (c *Cluster) NewClient(extra ...kgo.Opt) (*kgo.Client, error) {
	// Made anew for each client, which rewrites the option's list of codecs in place. The zero codec is none.
	compression := kgo.ProducerBatchCompression(compressionCodecs[c.cfg.Compression])
	return kgo.NewClient(slices.Concat(c.common, []kgo.Opt{compression}, extra)...)
}

// Admin returns the shared admin client, which the caller must not close.
func (c *Cluster) Admin() *kadm.Client { return c.admin }

// ID returns the cluster's id.
func (c *Cluster) ID(ctx context.Context) (string, error) {
	var metadata kadm.Metadata
	err := Retry(ctx, func(ctx context.Context) (err error) {
		metadata, err = c.admin.BrokerMetadata(ctx)
		return err
	})
	return metadata.Cluster, Explain(err, "read the Kafka cluster's id")
}

// Put writes control records outside any transaction, each to its own Partition, and awaits them.
// After an error, some of them may still arrive.
func (c *Cluster) Put(ctx context.Context, records ...*kgo.Record) error {
	if len(records) == 0 {
		return nil
	}
	defer c.Watch(records[0].Topic)()
	// The client retries all else itself. It fails a record for a refused login, before anything is sent.
	err := retryIf(ctx, isLoginRefused, func(ctx context.Context) error { return c.put(ctx, records) })
	return c.Blame(err, records[0].Topic)
}

func (c *Cluster) put(ctx context.Context, records []*kgo.Record) error {
	results := make(chan error, len(records))
	for _, record := range records {
		// A copy, since the client may hold the record for longer than the caller waits.
		sent := *record
		sent.Context = ctx
		c.client.Produce(ctx, &sent, func(r *kgo.Record, err error) { results <- Explain(err, "write to topic "+r.Topic) })
	}
	for range records {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return fmt.Errorf("write to topic %s: %w", records[0].Topic, ctx.Err())
		}
	}
	return nil
}

// debugLogger demotes the client's complaints, which repeat on every retry. What matters is returned as an error.
type debugLogger struct{ log *slog.Logger }

func (l debugLogger) Level() kgo.LogLevel {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		return kgo.LogLevelWarn
	}
	return kgo.LogLevelNone
}

func (l debugLogger) Log(_ kgo.LogLevel, msg string, keyvals ...any) {
	l.log.Debug("kafka client: "+msg, keyvals...)
}

// Retry calls try until it succeeds, fails with an error that is not retriable, or has failed for 30 seconds.
func Retry(ctx context.Context, try func(context.Context) error) error {
	if err := retryIf(ctx, retriable, try); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

func retryIf(ctx context.Context, again func(error) bool, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	var last error
	for failures := 1; ; failures++ {
		err := try(ctx)
		if err == nil || ctx.Err() == nil && !again(err) {
			return err
		}
		if last == nil || !errors.Is(err, context.DeadlineExceeded) {
			last = err // the deadline says less than the failure before it
		}
		if problem.Sleep(ctx, retryBackoff.Delay(failures)) != nil {
			return last
		}
	}
}
