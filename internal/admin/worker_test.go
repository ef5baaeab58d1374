package admin_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/admin"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
)

// Every secret in the tests starts with this, and no answer may hold it.
const secretMark = "s3cret"

const workerFile = `
servicenow: {url: "https://acme.service-now.com", username: kafka, password: s3cret-password}
kafka: {brokers: ["localhost:9092"], state_partitions: 2}
defaults: {page_size: 500, mask_key: s3cret-mask-key-of-a-good-length}
streams:
  - {table: incident, fields: [number, state], mask: {number: hash}}
  - table: sys_user
`

// worker stands in for the engine, on a real offset store. It runs nothing, but obeys targets and carries out requests.
type worker struct {
	setup
	t       *testing.T
	url     string
	server  *admin.Server
	client  *http.Client
	cluster *kafka.Cluster
	store   *cursor.OffsetStore
	cfg     *config.Config
	level   slog.LevelVar
	acting  chan struct{}

	mu       sync.Mutex
	starting bool
	expanded []config.Stream
	statuses map[string]status.Stream
	details  status.Details
	carried  []cursor.Request
	// restarted is the status that a restart leaves.
	restarted status.Stream
	// validating is sent to when the filter slow=true is validated, which lasts until the caller gives up.
	validating chan struct{}
}

type setup struct {
	id          string
	bystander   bool   // owns nothing; otherwise it owns everything
	file        string // added to workerFile
	public      bool   // the listener claims to be on every interface
	cannotStart error  // the server waits for a call of started
	busy        bool   // leaves resyncs, and their cancellations, waiting
	broker      *sandbox.Broker
	network     *sandbox.Network
	collectors  []prometheus.Collector
}

type publicListener struct{ net.Listener }

func (publicListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8083} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, s setup) *worker {
	t.Helper()
	s.id = cmp.Or(s.id, "one:8083")
	if s.broker == nil {
		s.broker = must(sandbox.NewBroker(sandbox.BrokerOptions{Network: s.network}))
		t.Cleanup(s.broker.Close)
	}
	w := &worker{setup: s, t: t, acting: make(chan struct{}, 1), validating: make(chan struct{}, 1), statuses: map[string]status.Stream{}}
	w.cfg = must(config.Parse([]byte(workerFile+s.file), nil))
	w.cfg.Kafka.Brokers = []string{s.broker.Addr()}
	log := slog.New(slog.DiscardHandler)
	w.cluster = must(kafka.Connect(t.Context(), w.cfg.Kafka, kafka.Options{Logger: log, Dial: s.network.Dial}))
	t.Cleanup(w.cluster.Close)
	w.store = must(cursor.Open(t.Context(), w.cluster, w.cfg.Name))
	check(t, w.Refresh(t.Context()))

	listener := must(s.network.Listen("127.0.0.1:0"))
	w.url = "http://" + listener.Addr().String()
	w.client = &http.Client{Transport: &http.Transport{DialContext: s.network.Dial}}
	if s.public {
		listener = publicListener{listener}
	}
	ended := make(chan error)
	w.server = admin.NewServer(listener, w.cfg, log)
	go func() { ended <- w.server.Serve(t.Context()) }()
	if s.cannotStart != nil {
		w.server.CannotStart(s.cannotStart)
	} else {
		w.started()
	}
	t.Cleanup(func() {
		w.client.CloseIdleConnections()
		check(t, <-ended)
	})
	return w
}

func (w *worker) started() {
	check(w.t, w.server.Started(admin.Options{
		Backend: w, OffsetStore: w.store, ClusterID: "cluster-1", Collectors: w.collectors, LogLevel: &w.level, Log: slog.New(slog.DiscardHandler),
	}))
}

// startPair returns a worker that owns every stream, and one that knows of them only through Kafka.
func startPair(t *testing.T, s setup) (owner, other *worker) {
	owner = start(t, s)
	s.id, s.bystander, s.broker = "two:8083", true, owner.broker
	return owner, start(t, s)
}

// change alters the worker under its lock, and reports the result.
func (w *worker) change(alter func()) {
	w.mu.Lock()
	alter()
	w.mu.Unlock()
	check(w.t, w.Refresh(w.t.Context()))
}

// set gives a stream a status, and makes it one of a pattern's if the file does not list it.
func (w *worker) set(streams ...status.Stream) {
	w.change(func() {
		for _, s := range streams {
			_, listed := w.cfg.Stream(s.Name)
			if _, known := w.statuses[s.Name]; !listed && !known {
				w.expanded = append(w.expanded, w.cfg.Defaults.For(s.Name))
			}
			w.statuses[s.Name] = s
		}
	})
}

// keepActing makes the worker notice what others write, as a real one does.
func (w *worker) keepActing() {
	var running sync.WaitGroup
	running.Go(func() {
		for w.Refresh(w.t.Context()) == nil {
			time.Sleep(20 * time.Millisecond)
		}
	})
	w.t.Cleanup(running.Wait)
}

// requests returns the requests carried out since the last call.
func (w *worker) requests() (carried []cursor.Request) {
	w.change(func() { carried, w.carried = w.carried, nil })
	for i := range carried {
		carried[i].ID, carried[i].Group = "", ""
	}
	return carried
}

func (w *worker) Config() *config.Config { return w.cfg }

func (w *worker) Streams() []config.Stream {
	w.mu.Lock()
	defer w.mu.Unlock()
	streams := slices.Concat(w.cfg.Streams, w.expanded)
	for _, name := range w.store.Names(cursor.KindDefinition) {
		if flat := must(w.store.Definition(name)); flat != nil {
			streams = append(streams, must(w.cfg.StreamFromFlat(name, flat)))
		}
	}
	return streams
}

func (w *worker) Worker() status.Worker {
	streams := w.Streams()
	w.mu.Lock()
	defer w.mu.Unlock()
	self := status.Worker{ID: w.id, Ready: !w.starting, Members: 2, Committed: 7, Aborted: 1, CommitTime: 1500 * time.Millisecond}
	if w.bystander {
		return self
	}
	for _, settings := range streams {
		s := w.statuses[settings.Name]
		s.Name, s.Table, s.Topic = settings.Name, settings.Table, settings.TopicName("acme")
		s.State, s.Phase, s.ReportedAt = cmp.Or(s.State, status.Running), cmp.Or(s.Phase, status.PhaseTail), cmp.Or(s.ReportedAt, time.Now())
		if target := w.store.Target(s.Name); target != status.Running {
			s.State = target
		}
		if !settings.Active {
			s.State, s.Inactive = status.Stopped, true
		}
		self.Streams = append(self.Streams, s.Assessed())
	}
	return self
}

func (w *worker) Details(name string) (status.Details, bool) {
	owned := slices.ContainsFunc(w.Worker().Streams, func(s status.Stream) bool { return s.Name == name })
	w.mu.Lock()
	defer w.mu.Unlock()
	return status.Details{Counts: w.statuses[name].Counts, Pages: append([]status.Page{}, w.details.Pages...), Items: append([]status.Item{}, w.details.Items...)}, owned
}

func (w *worker) Validate(ctx context.Context, s config.Stream) error {
	switch {
	case s.Filter == "slow=true":
		w.validating <- struct{}{}
		<-ctx.Done()
		return nil
	case s.Table == "unreachable":
		return errors.New("the instance does not answer")
	case s.Table == "incidnet":
		return problem.Usagef("there is no table incidnet").Remedyf("did you mean incident?")
	case strings.Contains(s.Filter, "priorty"):
		return problem.InSetting("filter", problem.Usagef("there is no column priorty").Remedyf("did you mean priority?"))
	}
	return nil
}

func (w *worker) Refresh(ctx context.Context) error {
	w.acting <- struct{}{}
	defer func() { <-w.acting }()
	if err := w.store.Sync(ctx); err != nil || w.bystander {
		return err
	}
	for _, requests := range w.store.Requests() {
		for _, request := range requests {
			if w.busy && (request.Action == cursor.Resync || request.Action == cursor.Cancel) {
				continue
			}
			w.mu.Lock()
			w.carried = append(w.carried, request)
			if request.Action == cursor.Restart {
				w.statuses[request.Stream] = w.restarted
			}
			w.mu.Unlock()
			if err := w.cluster.Put(ctx, w.store.Done(request)); err != nil {
				return err
			}
		}
	}
	reports := make([]cursor.Report, w.store.Partitions)
	for i := range reports {
		reports[i] = cursor.Report{Partition: int32(i), Worker: w.id, At: time.Now()}
	}
	for _, s := range w.Worker().Streams {
		report := &reports[w.store.Partition(s.Name)]
		report.Streams = append(report.Streams, s)
	}
	return errors.Join(w.store.Publish(ctx, reports...), w.store.Sync(ctx))
}
