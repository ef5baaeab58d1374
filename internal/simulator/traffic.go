package simulator

import (
	"maps"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// API names one of the instance's APIs, as its path does.
type API string

// The APIs. OtherAPI covers mounted handlers and unknown paths.
const (
	TableAPI      API = "table"
	AggregateAPI  API = "stats"
	AttachmentAPI API = "attachment"
	BatchAPI      API = "batch"
	OAuthAPI      API = "oauth"
	OtherAPI      API = "other"
)

// Request is one entry of the request log.
type Request struct {
	Time    time.Time // of arrival, on the instance's clock
	Method  string
	URL     string // path and query, as sent
	Params  url.Values
	API     API
	Table   string
	User    string
	Batched bool // an item of a batch, and no HTTP request of its own
	Status  int  // 200 for whatever a mounted handler answers

	Rows, Examined        int
	Counted               int // rows scanned for an aggregate or an X-Total-Count
	Values, DisplayValues int
	FromReplica           bool // answered from the frozen replica
	ZonedLiteral          bool // a bare date-time was read in a zone other than UTC
}

// Counters sum up the traffic since New or ResetCounters.
type Counters struct {
	Requests       int // over HTTP
	BatchedQueries int // items run inside batches
	ByAPI          map[API]int
	ByTable        map[string]int // batched items included
	ByStatus       map[int]int    // batched items included

	FailedLogins    int            // refused credentials and grants; an expired token or a stray 401 is neither
	TokenGrants     int            // successful
	GrantsByType    map[string]int // by grant_type
	Sessions        int            // requests that came without a session cookie
	PeakConcurrency int
	LongestURL      int

	RowsReturned   int
	RowsExamined   int // index entries tested against a query
	RowsCounted    int // scanned for aggregates and X-Total-Count
	ValuesRendered int // a field counts twice under sysparm_display_value=all
	DisplayValues  int // among ValuesRendered
	ReplicaReads   int
	ZonedLiterals  int
}

// keptRequests bounds the log of an instance that runs for days.
const keptRequests = 20000

type traffic struct {
	serial atomic.Uint64

	mu       sync.Mutex
	counters Counters
	log      []Request
	active   int
}

// Counters returns a copy of the counters.
func (in *Instance) Counters() Counters {
	var copied Counters
	in.traffic.count(func(c *Counters) {
		copied = *c
		copied.ByAPI, copied.ByTable = maps.Clone(c.ByAPI), maps.Clone(c.ByTable)
		copied.ByStatus, copied.GrantsByType = maps.Clone(c.ByStatus), maps.Clone(c.GrantsByType)
	})
	return copied
}

// Requests returns the last 20,000 requests, in the order in which they were answered.
func (in *Instance) Requests() []Request {
	t := &in.traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.log[max(len(t.log)-keptRequests, 0):])
}

// ResetCounters zeroes the counters and empties the request log.
func (in *Instance) ResetCounters() {
	in.traffic.count(func(c *Counters) { *c, in.traffic.log = Counters{}, nil })
}

func (t *traffic) count(change func(*Counters)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c := &t.counters; c.ByAPI == nil {
		c.ByAPI, c.ByTable, c.ByStatus, c.GrantsByType = map[API]int{}, map[string]int{}, map[int]int{}, map[string]int{}
	}
	change(&t.counters)
}

func (t *traffic) enter() (leave func()) {
	t.count(func(c *Counters) {
		t.active++
		c.PeakConcurrency = max(c.PeakConcurrency, t.active)
	})
	return sync.OnceFunc(func() { t.count(func(*Counters) { t.active-- }) })
}

func (t *traffic) record(r Request) {
	t.count(func(c *Counters) {
		if r.Batched {
			c.BatchedQueries++
		} else {
			c.Requests++
			c.ByAPI[r.API]++
			c.LongestURL = max(c.LongestURL, len(r.URL))
		}
		if r.Table != "" {
			c.ByTable[r.Table]++
		}
		if r.FromReplica {
			c.ReplicaReads++
		}
		if r.ZonedLiteral {
			c.ZonedLiterals++
		}
		c.ByStatus[r.Status]++
		c.RowsReturned += r.Rows
		c.RowsExamined += r.Examined
		c.RowsCounted += r.Counted
		c.ValuesRendered += r.Values
		c.DisplayValues += r.DisplayValues
		if len(t.log) == 2*keptRequests {
			t.log = slices.Delete(t.log, 0, keptRequests)
		}
		t.log = append(t.log, r)
	})
}
