package simulator

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

// FaultKind is one way of misbehaving.
type FaultKind string

// Faults that answer in place of the instance. They hit whole HTTP requests, never the items of a batch.
const (
	Hibernating  FaultKind = "hibernating"   // 200 with an HTML page
	NotRun       FaultKind = "not-run"       // 202 with no body
	RateLimited  FaultKind = "rate-limited"  // 429, with Retry-After if Delay is set
	ServerError  FaultKind = "server-error"  // Status (default 500) with a JSON error
	GatewayError FaultKind = "gateway-error" // Status (default 502) with an HTML page, or with Body as JSON, and none of the instance's headers
	Unauthorized FaultKind = "unauthorized"  // 401, whatever the credentials
	BatchRefused FaultKind = "batch-refused" // Status (default 403) from the Batch API
)

// Faults that damage a successful reply.
const (
	ErrorAfterHalf FaultKind = "error-after-half" // 200 with half a list's rows, a string and a top-level error
	BrokenJSON     FaultKind = "broken-json"      // a stray ] in the middle
	CutConnection  FaultKind = "cut-connection"   // after half the body
	StalledBody    FaultKind = "stalled-body"     // waits for Delay after half the body; by default until the client leaves
	SlowReply      FaultKind = "slow-reply"       // waits for Delay before the first byte
	MissingIndex   FaultKind = "missing-index"    // as SlowReply, for lists sorted by one of Columns (default: the timestamps)
	Unserviced     FaultKind = "unserviced"       // an item of a batch is not run
)

// Faults of single rows: those in IDs, or any. Times, Probability and Fired count rows.
const (
	PoisonRow   FaultKind = "poison-row"   // breaks every reply that holds more of the row than its sys_id
	PoisonID    FaultKind = "poison-id"    // breaks every reply that holds the row
	EmptyObject FaultKind = "empty-object" // the row arrives as {}
	InvalidUTF8 FaultKind = "invalid-utf8" // bad bytes start the first of Columns (default: some text column) that is sent
)

// The three faces of a missing query_range ACL, for range terms on Columns, or on any column.
const (
	RangeIgnored FaultKind = "range-ignored" // the term is dropped, and so is sorting by that column
	RangeEmpty   FaultKind = "range-empty"   // no row matches
	RangeRefused FaultKind = "range-refused" // 403, for sorting too
)

// Fault is a kind of misbehavior and the requests that it hits. Unset limits do not limit.
type Fault struct {
	Kind FaultKind

	Table       string
	API         API                // default: any but OAuthAPI
	AboveLimit  int                // only lists whose sysparm_limit is larger
	Match       func(Request) bool // sees what is known on arrival
	Skip        int                // lets this many chances pass first
	Times       int
	Probability float64

	IDs     []string
	Columns []string
	Status  int
	Body    string
	Delay   time.Duration
}

// Injected is a fault that has been switched on.
type Injected struct {
	fault          Fault
	owner          *faults
	skipped, fired int
}

type faults struct {
	mu     sync.Mutex
	active []*Injected
	random *rand.Rand
}

// Inject switches a fault on.
func (in *Instance) Inject(fault Fault) *Injected {
	f := &Injected{fault: fault, owner: &in.faults}
	in.faults.mu.Lock()
	defer in.faults.mu.Unlock()
	in.faults.active = append(in.faults.active, f)
	return f
}

// ClearFaults switches every fault off. Their counts stay.
func (in *Instance) ClearFaults() {
	in.faults.mu.Lock()
	defer in.faults.mu.Unlock()
	in.faults.active = nil
}

// Fired returns how often the fault has struck.
func (f *Injected) Fired() int {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	return f.fired
}

// Clear switches the fault off.
func (f *Injected) Clear() {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	f.owner.active = slices.DeleteFunc(f.owner.active, func(other *Injected) bool { return other == f })
}

// candidates returns the faults of some kinds that cover this call, oldest first.
func (c *call) candidates(kinds ...FaultKind) []*Injected {
	c.in.faults.mu.Lock()
	active := slices.Clone(c.in.faults.active)
	c.in.faults.mu.Unlock()
	return slices.DeleteFunc(active, func(f *Injected) bool { return !slices.Contains(kinds, f.fault.Kind) || !f.fault.covers(c) })
}

func (f *Fault) covers(c *call) bool {
	if f.API != c.log.API && (f.API != "" || c.log.API == OAuthAPI) || f.Table != "" && f.Table != c.log.Table {
		return false
	}
	if f.AboveLimit > 0 {
		if limit, _ := c.number("sysparm_limit", defaultLimit); c.log.API != TableAPI || len(c.rest) != 1 || limit <= f.AboveLimit {
			return false
		}
	}
	return f.Match == nil || f.Match(c.log)
}

// fires takes one chance.
func (f *Injected) fires() bool {
	f.owner.mu.Lock()
	defer f.owner.mu.Unlock()
	switch {
	case f.skipped < f.fault.Skip:
		f.skipped++
	case f.fault.Times > 0 && f.fired >= f.fault.Times:
	case f.fault.Probability > 0 && f.owner.random.Float64() >= f.fault.Probability:
	default:
		f.fired++
		return true
	}
	return false
}

// strike returns the first fault of some kinds that fires, or a Fault with no Kind.
func (c *call) strike(kinds ...FaultKind) Fault {
	for _, f := range c.candidates(kinds...) {
		if f.fires() {
			return f.fault
		}
	}
	return Fault{}
}

func listedOrAny(list []string, value string) bool {
	return len(list) == 0 || slices.Contains(list, value)
}
