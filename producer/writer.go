package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// commitTimeout rides out a leader election, and ends before the brokers give the transaction up.
	commitTimeout      = 30 * time.Second
	transactionTimeout = 40 * time.Second
	// commitGrace lets a commit finish after its caller is cancelled, since an open transaction holds up readers.
	commitGrace = 3 * time.Second
	// partitionByKey stands in a record's Partition until its key has chosen one.
	partitionByKey = -1
)

var errWriterClosed = errors.New("the writer is closed")

// Batch is what one Commit writes. Messages are partitioned by key, as the Java client does;
// the other records go to their own Partition.
type Batch struct {
	Messages, Ledger, Cursor []*kgo.Record
	// Progress makes records that tell the offsets of Messages, and so is called once those are acknowledged.
	// They are partitioned by key.
	Progress []func() *kgo.Record
	// Partitions pins how many partitions a topic's keys are spread over, so that no key moves when the topic gains more.
	Partitions map[string]int32
}

func (b Batch) topics() []string {
	var topics []string
	for _, records := range [][]*kgo.Record{b.Messages, b.Ledger, b.Cursor} {
		for _, record := range records {
			if !slices.Contains(topics, record.Topic) {
				topics = append(topics, record.Topic)
			}
		}
	}
	return topics
}

// Writer is the one path to Kafka for the streams of a partition. It is not safe for concurrent use.
type Writer struct {
	cluster       *kafka.Cluster
	client        *kgo.Client
	id            string
	transactional bool
	batchBytes    map[string]int // by topic: the limit that the client took at first use, and keeps
	dead          error
}

// Open fences the previous owner of transactionalID, aborting its open transaction, before it returns.
// With at_least_once delivery there is nothing to fence.
func Open(ctx context.Context, cluster *kafka.Cluster, transactionalID string) (*Writer, error) {
	cfg := cluster.Config()
	w := &Writer{cluster: cluster, id: transactionalID, transactional: cfg.Delivery != config.AtLeastOnce, batchBytes: make(map[string]int)}
	opts := []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(choosePartition)),
		kgo.BrokerMaxWriteBytes(int32(cluster.MaxRequestBytes())),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(cluster.MaxBatchBytes(topic)) }),
		// A Batch is already in memory: buffer all of it, then send full batches with no linger.
		kgo.ManualFlushing(),
		kgo.MaxBufferedRecords(math.MaxInt32),
	}
	if w.transactional {
		opts = append(opts, kgo.TransactionalID(transactionalID), kgo.TransactionTimeout(transactionTimeout),
			kgo.ConcurrentTransactionsBackoff(2*time.Millisecond)) // back-to-back commits wait this long for the last one's markers
	}
	var err error
	w.client, err = cluster.NewClient(opts...)
	if err != nil {
		return nil, fmt.Errorf("open writer %s: %w", transactionalID, err)
	}
	if w.transactional {
		if err := w.fence(ctx); err != nil {
			w.Close()
			return nil, err
		}
	}
	return w, nil
}

func choosePartition(topic string) func(*kgo.Record, int) int {
	java := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(r *kgo.Record, partitions int) int {
		if r.Partition == partitionByKey {
			return java.Partition(r, partitions)
		}
		return int(r.Partition)
	}
}

func (w *Writer) fence(ctx context.Context) error {
	defer w.cluster.Watch()()
	err := kafka.Retry(ctx, func(ctx context.Context) error {
		id, _, err := w.client.ProducerID(ctx)
		if err == nil && id < 0 { // the client goes on without an id where brokers lack the request
			return kerr.UnsupportedVersion
		}
		return err
	})
	if kafka.IsAny(err, kerr.CoordinatorNotAvailable) {
		// An outage looks the same, so this is retried.
		err = fmt.Errorf("%w (if this lasts, the cluster may have fewer brokers than its transaction.state.log.replication.factor)", err)
	}
	return w.explain(err, "take over transactional id "+w.id)
}

// Commit writes the batch in one transaction: nil means that all of it is visible. With at_least_once delivery
// it awaits Messages, then Ledger, then Cursor. It ends within about 30 seconds, or 3 once ctx is done.
//
// After an error the batch may or may not have been committed, and the Writer is dead, since reviving it would
// fence a rightful owner: close it, confirm ownership, open another and reload the state.
func (w *Writer) Commit(ctx context.Context, b Batch) error {
	if w.dead != nil {
		return w.dead
	}
	topics := b.topics()
	w.dead = cmp.Or(ctx.Err(), w.checkLimits(topics))
	if w.dead == nil {
		done := w.cluster.Watch(topics...)
		w.dead = w.cluster.Blame(w.commit(ctx, b), topics...)
		done()
	}
	if w.dead != nil {
		w.client.Close() // so that nothing still buffered is sent later
	}
	return w.dead
}

// checkLimits refuses a batch that may hold a message larger than this client sends, so that the caller opens another Writer.
func (w *Writer) checkLimits(topics []string) error {
	for _, topic := range topics {
		if kept := w.batchBytes[topic]; kept > 0 && w.cluster.MaxBatchBytes(topic) > kept {
			return fmt.Errorf("the max.message.bytes of %s was raised, which takes a new producer", topic)
		}
	}
	return nil
}

func (w *Writer) commit(caller context.Context, b Batch) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(caller), commitTimeout)
	defer cancel()
	defer context.AfterFunc(caller, func() {
		select {
		case <-time.After(commitGrace):
			cancel()
		case <-ctx.Done():
		}
	})()

	java := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for _, message := range b.Messages {
		message.Partition = partitionByKey
		if count := b.Partitions[message.Topic]; count > 0 {
			message.Partition = int32(java.Partition(message, int(count)))
		}
	}
	if !w.transactional {
		for _, stage := range []Batch{{Messages: b.Messages}, {Ledger: b.Ledger}, {Cursor: b.Cursor}} {
			if err := w.send(ctx, stage); err != nil {
				return err
			}
		}
		return w.sendProgress(ctx, b)
	}

	if err := w.client.BeginTransaction(); err != nil {
		return w.explain(err, "begin a transaction as "+w.id)
	}
	// Kafka commits a transaction even if some of its records failed, so each is checked first.
	err := w.send(ctx, b)
	if err == nil {
		err = w.sendProgress(ctx, b)
	}
	if err != nil {
		w.abort(ctx, err)
		return err
	}
	err = w.client.EndTransaction(ctx, kgo.TryCommit)
	if kafka.IsAny(err, kerr.OperationNotAttempted, kerr.TransactionAbortable) {
		w.abort(ctx, err)
	}
	return w.explain(err, "commit as "+w.id)
}

func (w *Writer) sendProgress(ctx context.Context, b Batch) error {
	if len(b.Progress) == 0 {
		return nil
	}
	var stage Batch
	for _, makeRecord := range b.Progress {
		record := makeRecord()
		record.Partition = partitionByKey
		stage.Cursor = append(stage.Cursor, record)
	}
	defer w.cluster.Watch(stage.topics()...)()
	return w.cluster.Blame(w.send(ctx, stage), stage.topics()...)
}

// abort frees readers at once. Where it cannot, the next owner or the transaction's timeout does.
func (w *Writer) abort(ctx context.Context, cause error) {
	// With ctx done, records may be in flight. Once fenced, the client would ask for a new producer id.
	if ctx.Err() != nil || isFenced(cause) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, commitGrace)
	defer cancel()
	_ = w.client.EndTransaction(ctx, kgo.TryAbort)
}

// isFenced covers a takeover, a transaction's timeout and an expired producer id, which brokers do not tell apart.
func isFenced(err error) bool {
	return kafka.IsAny(err, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping, kerr.UnknownProducerID)
}

// send awaits every record of b.
func (w *Writer) send(ctx context.Context, b Batch) error {
	// The client runs promises one at a time. These keep the first failure, with the rest of its partition.
	var failure error
	var failed []*kgo.Record
	promise := func(r *kgo.Record, err error) {
		if err != nil && (failure == nil || r.Topic == failed[0].Topic && r.Partition == failed[0].Partition) {
			failure, failed = cmp.Or(failure, err), append(failed, r)
		}
	}
	groups := [][]*kgo.Record{slices.Concat(b.Messages, b.Ledger, b.Cursor)}
	if w.transactional {
		groups = w.byLeader(groups[0])
	}
	var topic string
	for i, records := range groups {
		if i > 0 {
			w.giveHeadStart(ctx)
		}
		for _, record := range records {
			if record.Topic != topic {
				topic = record.Topic
				w.batchBytes[topic] = cmp.Or(w.batchBytes[topic], w.cluster.MaxBatchBytes(topic))
			}
			// Cancelling a record would make the client renew its producer id.
			w.client.Produce(context.Background(), record, promise)
		}
	}
	if err := w.client.Flush(ctx); err != nil {
		return fmt.Errorf("write as %s: Kafka did not acknowledge the batch in time: %w", w.id, err)
	}
	if failure == nil {
		return nil
	}
	return w.refused(ctx, failure, failed, slices.Contains(b.Messages, failed[0]))
}

// refused learns what it can from records that failed, and says whether a retry can help.
func (w *Writer) refused(ctx context.Context, err error, failed []*kgo.Record, messages bool) error {
	topic := failed[0].Topic
	switch {
	case kafka.IsAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge):
		w.cluster.LowerLimit(ctx, w.batchBytes[topic], failed)
		limit := w.cluster.MaxRecordBytes(topic)
		tooLarge := slices.ContainsFunc(failed, func(r *kgo.Record) bool { return kafka.RecordBytes(r) > limit })
		// A retry helps with smaller batches, or by making a dead letter of a message. State has no such way out.
		if tooLarge && !messages || !tooLarge && w.cluster.MaxBatchBytes(topic) >= w.batchBytes[topic] {
			return problem.Stopf("write to topic %s: %w", topic, err).Remedyf("raise the topic's max.message.bytes")
		}
	case kafka.IsAny(err, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID):
		w.cluster.ForgetTopic(topic)
		// A broker may not have heard of a new topic yet, and one that was deleted is made again when its stream reopens.
		return fmt.Errorf("write to topic %s: it is too new for its broker, or was deleted: %w", topic, err)
	}
	return w.explain(err, "write to topic "+topic)
}

func (w *Writer) explain(err error, doing string) error {
	switch {
	case isFenced(err):
		return fmt.Errorf("%s: fenced by another owner of %s, or timed out: %w", doing, w.id, err)
	case w.transactional && kafka.IsAny(err, kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat):
		return problem.Stopf("%s: the cluster does not support transactions: %w", doing, err).Remedyf("set kafka.delivery: at_least_once")
	}
	return kafka.Explain(err, doing)
}

// Close ends the Writer's connections.
func (w *Writer) Close() {
	if w.dead == nil {
		w.dead = errWriterClosed
		w.client.Close()
	}
}
