package connector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/stream"
)

// syncInterval is how soon a worker learns of a request, a pause or a definition that another process wrote.
const syncInterval = time.Second

// dictionaryInterval is how often the dictionary is checked while no row is read. It is just under the default sweep_interval.
const dictionaryInterval = 50 * time.Second

// worker is one run of a Connector: a member of the group, which runs the streams of the partitions that it is given.
type worker struct {
	log      *slog.Logger
	logLevel *slog.LevelVar
	dial     func(ctx context.Context, network, address string) (net.Conn, error)
	listener net.Listener
	api      api
	once     bool
	settings atomic.Pointer[config.Config]

	id              string
	startedAt       time.Time // on the instance's clock
	instance        *plan.Instance
	audit           *servicenow.DeleteAudit
	budget          *stream.Budget
	dictionaryCheck rate.Sometimes
	cluster         *kafka.Cluster
	store           *cursor.OffsetStore
	assignment      assignment
	schedules       share.Scheduler
	rollout         rollout
	peers           peers
	// tables says, by topic, whether it was a table when the brokers were last asked.
	tables sync.Map
	// group is set just after joining, and joined is closed then.
	group  *kafka.Group
	joined chan struct{}
	// changed wakes the main loop when a stream has caught up or failed.
	changed problem.Wakeup

	mu         sync.Mutex
	partitions map[int32]*partition
	// former holds the partitions that were owned when the run ended, for a last look at their streams.
	former []*partition
	// dropped holds the partitions that were lost with the membership, so that their streams stay in view until the next.
	dropped []*partition
	ready   bool

	running            atomic.Int64
	committed, aborted atomic.Int64
	commitTime         atomic.Int64
	progress           progressTopic
	// sharedCommitFailed is when a transaction of several streams last failed for good.
	sharedCommitFailed atomic.Pointer[time.Time]
}

func newWorker(c *Connector, once bool) *worker {
	w := &worker{
		log: c.log, logLevel: c.logLevel, dial: c.dial, listener: c.listener, once: once,
		joined: make(chan struct{}), changed: problem.NewWakeup(), partitions: map[int32]*partition{},
	}
	w.budget, w.dictionaryCheck.Interval = stream.NewBudget(c.config.ReconcileBudget), dictionaryInterval
	w.settings.Store(c.config)
	return w
}

func (w *worker) config() *config.Config { return w.settings.Load() }

// hasManyStreams reports whether sharing a request or a transaction is worth a moment's wait.
func (w *worker) hasManyStreams() bool { return w.running.Load() > 2 }

func (w *worker) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer w.announceStop()
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()

	w.ensureProgressTopic(ctx)
	handlers := kafka.Handlers{Assigned: func(ids []int32) { w.assigned(ctx, ids) }, Revoked: w.revoked, Lost: w.lost}
	w.group, err = w.cluster.Join(w.config().Name, w.store.Offsets, w.id, handlers)
	if err != nil {
		return err
	}
	close(w.joined)
	defer w.leave()
	w.log.Info("worker started", "worker_id", w.id, "streams", len(w.assignment.all()))

	if w.listener != nil {
		background.Go(func() { w.serveAPI(ctx) })
	}
	background.Go(func() { w.syncOffsets(ctx) })
	stateLost := make(chan error, 1)
	background.Go(func() {
		if err := w.watchStateTopics(ctx); err != nil {
			stateLost <- err
		}
	})
	background.Go(func() { w.rediscover(ctx) })
	background.Go(func() { w.keepSchedules(ctx) })

	check := time.NewTicker(syncInterval)
	defer check.Stop()
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped before every stream had caught up: %w", ctx.Err())
		case err := <-w.group.Failed():
			return err
		case err := <-stateLost:
			return err
		case err := <-w.api.ended:
			return fmt.Errorf("serve the API: %w", err)
		case <-w.changed:
		case <-check.C:
		}
		if w.once {
			if over, err := w.outcome(); over {
				return err
			}
		}
	}
}

// syncOffsets reads what others wrote to the offsets topic, and writes this worker's own records.
func (w *worker) syncOffsets(ctx context.Context) {
	for failing := false; ctx.Err() == nil; _ = problem.Sleep(ctx, syncInterval) {
		err := w.Refresh(ctx)
		if err == nil {
			err = errors.Join(w.announce(ctx), w.publishReports(ctx))
		}
		if err != nil && !failing && ctx.Err() == nil {
			w.log.Warn("Kafka does not answer; trying again", "cause", kafka.Final(err))
		}
		failing = err != nil
	}
}

// rediscover expands the patterns again, to pick up new tables.
func (w *worker) rediscover(ctx context.Context) {
	for problem.Sleep(ctx, w.config().DiscoveryInterval) == nil {
		cfg := w.config()
		if !slices.ContainsFunc(cfg.Streams, config.Stream.IsPattern) {
			continue
		}
		streams, err := w.instance.Expand(ctx, cfg)
		if err == nil {
			_, err = w.place(ctx, streams) // so that the assignment refuses a new table that clashes
		}
		if err != nil && ctx.Err() == nil {
			w.log.Warn("new tables cannot be looked for; the known ones go on", "cause", err)
		} else if err == nil && cfg == w.config() {
			w.assignment.setConfigured(streams)
		}
	}
}

func (w *worker) reload(ctx context.Context, loaded *config.Config) error {
	cfg := *w.config()
	cfg.Streams, cfg.Shares, cfg.Defaults, cfg.Profiles = loaded.Streams, loaded.Shares, loaded.Defaults, loaded.Profiles
	cfg.ExcludeTables, cfg.DiscoveryInterval, cfg.AdminToken, cfg.Privacy = loaded.ExcludeTables, loaded.DiscoveryInterval, loaded.AdminToken, loaded.Privacy
	if err := w.requireWork(&cfg); err != nil {
		return err
	}
	if err := w.instance.Catalog.Refresh(ctx); err != nil {
		return err
	}
	trial := w.instance.Under(&cfg, w.log)
	streams, err := w.validate(ctx, trial, &cfg)
	if err != nil {
		return err
	}
	if err := w.checkPlacement(ctx, &cfg, streams); err != nil {
		return err
	}
	// The streams that must wait stop before any rule of privacy is lifted.
	w.rollout.load(&cfg, streams)
	w.assignment.invalidate()
	w.notifyPartitions()
	w.instance.Catalog.SetPrivacy(trial.Catalog.Privacy())
	w.settings.Store(&cfg)
	w.assignment.setConfigured(streams)
	for _, p := range w.owned() {
		p.retryFailed.Store(true)
	}
	w.notifyPartitions()
	w.log.Info("configuration reloaded; changes to connections need a restart", "streams", len(streams))
	return nil
}

// notifyPartitions has each partition compare its streams with the assignment and the offset store.
func (w *worker) notifyPartitions() {
	w.assignment.update(w)
	for _, p := range w.owned() {
		p.wake.Send()
	}
}

func (w *worker) owned() []*partition {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.partitions))
}

func (w *worker) assigned(ctx context.Context, ids []int32) {
	<-w.joined
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ready, w.dropped = true, nil
	for _, id := range ids {
		if w.partitions[id] == nil {
			w.partitions[id] = startPartition(ctx, w, id)
		}
	}
	w.changed.Send()
}

// revoked returns once the partitions' streams have stopped, so that their next owner finds them still.
func (w *worker) revoked(ids []int32) { w.publishRelease(w.release(ids)) }

// lost writes no status records, which could replace those of a new owner.
func (w *worker) lost(ids []int32) {
	released := w.release(ids)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dropped = append(w.dropped, released...)
}

func (w *worker) release(ids []int32) []*partition {
	var released []*partition
	w.mu.Lock()
	for _, id := range ids {
		if p := w.partitions[id]; p != nil {
			p.cancel()
			released = append(released, p)
			delete(w.partitions, id)
		}
	}
	w.mu.Unlock()
	for _, p := range released {
		<-p.stopped
	}
	return released
}

func (w *worker) leave() {
	owned := w.owned()
	w.mu.Lock()
	w.former = owned
	w.mu.Unlock()
	w.group.Leave()
	w.log.Info("worker stopped", "worker_id", w.id)
}

// close releases whatever start got as far as opening.
func (w *worker) close() {
	if w.api.stop != nil {
		w.api.stop()
	}
	if w.listener != nil {
		_ = w.listener.Close() // the server has closed it already, if it ran
	}
	if w.cluster != nil {
		w.cluster.Close()
	}
	if w.instance != nil {
		w.audit.Wait()
		w.instance.Close()
	}
}
