// Package rig runs the real connector against the sandbox in virtual time, for tests that need hours to pass.
package rig

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
)

// Rig is an instance, a broker and a registry inside a synctest bubble.
type Rig struct {
	*sandbox.Sandbox
	StateDirs
	T *testing.T

	logs    logBuffer
	readers map[string]*reader
	store   *cursor.OffsetStore
}

// Run calls test with a rig whose instance keeps its history. If the test fails, the connector's log is shown.
func Run(t *testing.T, options sandbox.Options, test func(*Rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		options.Instance.KeepHistory = true
		box, err := sandbox.StartVirtual(options)
		if err != nil {
			t.Fatal(err)
		}
		r := &Rig{Sandbox: box, T: t, readers: map[string]*reader{}, StateDirs: NewStateDirs(t)}
		t.Cleanup(func() {
			box.Close()
			// Timers that outlive a connection must run out before the bubble may end.
			time.Sleep(time.Minute)
			if log := r.Logs(); t.Failed() {
				if os.Getenv("NOWSTREAM_TEST_FULL_LOG") == "" {
					log = log[max(0, len(log)-6000):]
				}
				t.Logf("the connector's log ends:\n%s", log)
			}
		})
		test(r)
	})
}

// Worker is one pretended process.
type Worker struct {
	*connector.Connector
	Link   *sandbox.Link
	rig    *Rig
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

// Load reads YAML settings, to which the sandbox's addresses are added.
func (r *Rig) Load(workerID, yaml string) *connector.Config {
	r.T.Helper()
	env := maps.Clone(r.Env)
	env["NOWSTREAM_LISTEN"], env["NOWSTREAM_WORKER_ID"] = "off", workerID
	env["NOWSTREAM_STATE_DIR"] = r.StateDir(workerID)
	if strings.Contains(yaml, "client_id") && !strings.Contains(yaml, "username") {
		delete(env, "SERVICENOW_USERNAME")
		delete(env, "SERVICENOW_PASSWORD")
	}
	cfg, err := connector.ParseConfig([]byte(yaml), env)
	if err != nil {
		r.T.Fatal(err)
	}
	return cfg
}

// Settings is Load for tests that read the settings, or hand them to an internal package.
func (r *Rig) Settings(workerID, yaml string) *config.Config {
	r.T.Helper()
	return config.Unseal(r.Load(workerID, yaml))
}

func (r *Rig) launch(workerID, yaml string, run func(*connector.Connector, context.Context) error) *Worker {
	r.T.Helper()
	w := &Worker{Link: r.Network.NewLink(), rig: r, ended: make(chan struct{})}
	log := slog.New(slog.NewTextHandler(&r.logs, nil)).With("worker", workerID)
	w.Connector = connector.New(r.Load(workerID, yaml), connector.WithLogger(log), connector.WithDialer(w.Link.Dial))
	ctx, cancel := context.WithCancel(context.Background())
	w.cancel = cancel
	go func() {
		defer close(w.ended)
		w.err = run(w.Connector, ctx)
	}()
	r.T.Cleanup(func() {
		w.Link.Thaw()
		w.cancel()
		<-w.ended
	})
	return w
}

// Start runs a worker until it is stopped, crashes or the test ends.
func (r *Rig) Start(yaml string) *Worker { return r.StartAs("first", yaml) }

// StartAs is Start for one of several workers.
func (r *Rig) StartAs(workerID, yaml string) *Worker {
	r.T.Helper()
	return r.launch(workerID, yaml, (*connector.Connector).Run)
}

// Once is run --once. It gives up after a virtual hour.
func (r *Rig) Once(yaml string) error {
	r.T.Helper()
	w := r.launch("once", yaml, (*connector.Connector).RunOnce)
	select {
	case <-w.ended:
		return w.err
	case <-time.After(time.Hour):
		r.T.Fatalf("run --once has not ended: %+v", w.Streams())
		return nil
	}
}

// CatchUp is Once for a run that must succeed.
func (r *Rig) CatchUp(yaml string) {
	r.T.Helper()
	if err := r.Once(yaml); err != nil {
		r.T.Fatal(err)
	}
}

// Stop ends the worker as SIGTERM does.
func (w *Worker) Stop() {
	w.rig.T.Helper()
	w.cancel()
	if <-w.ended; w.err != nil {
		w.rig.T.Fatal(w.err)
	}
}

// Crash ends the worker as SIGKILL does: nothing more that it says is heard.
func (w *Worker) Crash() {
	w.Link.Sever()
	w.cancel()
}

// Ended returns whether the worker's run has returned, and with what.
func (w *Worker) Ended() (bool, error) {
	select {
	case <-w.ended:
		return true, w.err
	default:
		return false, nil
	}
}

// Status returns a stream's status, which is zero unless the worker owns it.
func (w *Worker) Status(stream string) status.Stream {
	for _, s := range w.Streams() {
		if s.Name == stream {
			return s
		}
	}
	return status.Stream{}
}

// Until lets virtual time pass until the condition holds, and fails the test if that takes longer than limit.
func (r *Rig) Until(limit time.Duration, what string, condition func() bool) {
	r.T.Helper()
	for deadline := time.Now().Add(limit); !condition(); time.Sleep(min(limit/50, time.Second)) {
		if time.Now().After(deadline) {
			r.T.Fatalf("after %s: %s has not happened", limit, what)
		}
	}
}

// OffsetStore returns the offsets topic as it is now.
func (r *Rig) OffsetStore() *cursor.OffsetStore {
	r.T.Helper()
	ctx := context.Background()
	if r.store == nil {
		cluster, err := kafka.Connect(ctx, r.Config.Kafka, kafka.Options{Logger: slog.New(slog.DiscardHandler), Dial: r.Network.Dial})
		r.must(err)
		r.T.Cleanup(cluster.Close)
		r.store, err = cursor.Open(ctx, cluster, r.Config.Name)
		r.must(err)
	}
	r.must(r.store.Sync(ctx))
	return r.store
}

// Request submits a request, as the command line does.
func (r *Rig) Request(request cursor.Request) {
	r.T.Helper()
	_, err := r.OffsetStore().Submit(context.Background(), request)
	r.must(err)
}

// Logs returns all that the workers have logged.
func (r *Rig) Logs() string {
	r.logs.Lock()
	defer r.logs.Unlock()
	return r.logs.text.String()
}

func (r *Rig) must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return fmt.Fprintf(&b.text, "%s", line)
}
