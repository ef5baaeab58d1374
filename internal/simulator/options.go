package simulator

import "time"

// The login and the OAuth client of an instance whose Options name none.
const (
	DefaultUsername     = "admin"
	DefaultPassword     = "simulated-password"
	DefaultClientID     = "nowstream"
	DefaultClientSecret = "simulated-client-secret"
)

// Options are fixed for the life of an instance, except for Behavior. The zero value works.
type Options struct {
	Seed    uint64   // decides ids, sample data and which requests a probable fault hits
	Users   []User   // default: DefaultUsername with DefaultPassword
	Clients []Client // default: DefaultClientID, acting as the first user

	ByteOrderIDs bool // sort and match ids by byte; by default case is ignored
	KeepHistory  bool // remember every committed version, for History

	Behavior Behavior
}

// Behavior holds the settings in which real instances differ. Configure changes them.
type Behavior struct {
	InvalidQueryReturnsNoRows bool // glide.invalid_query.returns_no_rows
	OmitUncountedTotal        bool // no X-Total-Count under sysparm_no_count
	DisableGzip               bool
	ShuffleKeys               bool // another key order for every row; by default arbitrary but steady
	OmitEmptyValues           bool // leave a row's empty fields out of the reply
	MaxURLLength              int  // longer request targets get 414; 0 is no limit

	ClockSkew          time.Duration  // how far the instance's clock is ahead of the host's
	TimeZone           *time.Location // of users who have none of their own; default UTC
	LiteralsInUserZone bool           // read a bare date-time literal in the user's zone instead of UTC

	PageLatency  time.Duration // added to each API request, and to each item of a batch
	RowLatency   time.Duration // added for each row returned
	CountLatency time.Duration // added for each row that a count scans, in either API; past a minute it is cancelled
	Semaphores   int           // requests served at once, with 50 more queued and then 429; 0 is no limit

	RequestsPerHour int // a rate-limit rule, counted per user and clock hour; 0 is none
	LockOutAfter    int // failed logins in a row that lock an account; 0 is never

	DisableBasicLogin    bool
	RestrictBasicLogin   bool          // glide.authenticate.basic_auth.restriction.enforce: only users with BasicAuthRole
	AccessTokenLifetime  time.Duration // default 30 minutes
	RefreshTokenLifetime time.Duration // default 100 days
}
