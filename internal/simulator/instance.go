// Package simulator is a simulated ServiceNow instance: an http.Handler that serves the REST APIs over tables held in
// memory, and a Go API that changes those tables, restricts them and injects faults.
//
// An Instance is safe for concurrent use and works inside a testing/synctest bubble. Its Go API panics on a mistake in
// the calling program, such as an unknown table or column; nothing sent over HTTP does. Predicates run under the
// instance's lock and must not call back into it.
package simulator

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Instance is one simulated ServiceNow instance.
type Instance struct {
	options  Options
	behavior atomic.Pointer[Behavior]

	closed     context.Context
	close      context.CancelFunc
	background sync.WaitGroup

	// mu guards the fields below it, and is never held across a wait.
	mu      sync.RWMutex
	tables  map[string]*table
	rules   []*Rule
	pending []*change
	history []version
	files   map[string]file // by sys_attachment id
	random  *rand.Rand
	// checkpoints counts the audited saves.
	checkpoints int
	// backdate, when set, stamps writes in place of the clock, so that set-up looks old.
	backdate time.Time

	logins   logins
	sessions sessions
	faults   faults
	traffic  traffic
	mounted  http.ServeMux
}

// New returns an instance that holds only the platform's own tables. Seed adds the usual ones, with data.
func New(options Options) *Instance {
	in := &Instance{
		options: options,
		tables:  map[string]*table{},
		files:   map[string]file{},
		random:  rand.New(rand.NewPCG(options.Seed, 1)),
	}
	in.behavior.Store(&options.Behavior)
	in.closed, in.close = context.WithCancel(context.Background())
	in.faults.random = rand.New(rand.NewPCG(options.Seed, 2))
	in.logins.init(options)
	in.longAgo(in.createPlatformTables)
	return in
}

// Close stops background activity, ends waiting requests and drops uncommitted writes.
func (in *Instance) Close() {
	in.close()
	in.background.Wait()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.dropPending(func(*change) bool { return true })
}

// Configure changes the instance's behavior for later requests.
func (in *Instance) Configure(change func(*Behavior)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	behavior := *in.behavior.Load()
	change(&behavior)
	in.behavior.Store(&behavior)
}

// Now is the time on the instance's clock, skew included.
func (in *Instance) Now() time.Time {
	return time.Now().Add(in.behavior.Load().ClockSkew).UTC()
}

// Timestamp formats a time as the instance stores it. The zero time is empty.
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.DateTime)
}

func (in *Instance) writeTime() time.Time {
	if !in.backdate.IsZero() {
		return in.backdate
	}
	return in.Now()
}

func (in *Instance) longAgo(setUp func()) {
	in.backdate = in.Now().AddDate(-2, 0, 0)
	defer func() { in.backdate = time.Time{} }()
	setUp()
}

func (in *Instance) newID() string { return hexID(in.random.Uint64(), in.random.Uint64()) }

func hexID(high, low uint64) string {
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], high)
	binary.BigEndian.PutUint64(id[8:], low)
	return hex.EncodeToString(id[:])
}

// sleep reports false if the context ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return true
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
