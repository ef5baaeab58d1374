package simulator

import (
	"net/http"
	"strings"
	"sync"
	"time"
)

// User is an account that may call the APIs. It also logs in with a verified client certificate whose common name is Name.
type User struct {
	Name     string
	Password string
	APIKey   string // sent as x-sn-apikey

	TimeZone      *time.Location
	ReadOnly      bool
	BasicAuthRole bool   // has snc_basic_auth_api_access
	Domain        string // when set, rows whose sys_domain is neither this nor global are not seen or counted
	QueryNoDomain bool   // may see all domains with sysparm_query_no_domain
}

type account struct {
	User
	failures int // in a row
	locked   bool
}

type logins struct {
	mu       sync.Mutex
	accounts map[string]*account
	clients  map[string]Client
	tokens   map[string]*token
	usedJTIs map[string]bool
}

func (l *logins) init(options Options) {
	l.accounts, l.clients = map[string]*account{}, map[string]Client{}
	l.tokens, l.usedJTIs = map[string]*token{}, map[string]bool{}
	if len(options.Users) == 0 {
		options.Users = []User{{Name: DefaultUsername, Password: DefaultPassword}}
	}
	if len(options.Clients) == 0 {
		options.Clients = []Client{{ID: DefaultClientID, Secret: DefaultClientSecret, User: options.Users[0].Name}}
	}
	for _, user := range options.Users {
		l.accounts[user.Name] = &account{User: user}
	}
	for _, client := range options.Clients {
		l.clients[client.ID] = client
	}
}

// SetUser adds an account, or replaces and unlocks the one of that name.
func (in *Instance) SetUser(user User) {
	in.logins.mu.Lock()
	defer in.logins.mu.Unlock()
	in.logins.accounts[user.Name] = &account{User: user}
}

// LockedOut reports whether failed logins have locked an account (Behavior.LockOutAfter).
func (in *Instance) LockedOut(name string) bool {
	in.logins.mu.Lock()
	defer in.logins.mu.Unlock()
	a := in.logins.accounts[name]
	return a != nil && a.locked
}

// UserOf returns the name of the caller of a mounted handler.
func UserOf(r *http.Request) string {
	name, _ := r.Context().Value(userKey{}).(string)
	return name
}

type userKey struct{}

// authenticate checks credentials on every request: a session cookie alone logs nobody in.
func (c *call) authenticate() bool {
	l := &c.in.logins
	l.mu.Lock()
	defer l.mu.Unlock()
	var a *account
	name, password, basic := c.request.BasicAuth()
	scheme, bearer, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
	switch key, tls := c.request.Header.Get("x-sn-apikey"), c.request.TLS; {
	case basic && c.behavior.DisableBasicLogin:
	case basic:
		a = c.checkPassword(name, password)
		if a != nil && c.behavior.RestrictBasicLogin && !a.BasicAuthRole {
			return false // as for a wrong password
		}
	case strings.EqualFold(scheme, "Bearer"):
		t := l.tokens[bearer]
		if t == nil || t.refresh || !t.valid() {
			return false
		}
		a, c.client = l.accounts[t.user], l.clients[t.client]
	case key != "":
		for _, candidate := range l.accounts {
			if candidate.APIKey == key {
				a = candidate
			}
		}
	case tls != nil && len(tls.VerifiedChains) > 0:
		a = l.accounts[tls.VerifiedChains[0][0].Subject.CommonName]
	default:
		return false
	}
	if a == nil || a.locked {
		c.countFailedLogin()
		return false
	}
	c.user, c.log.User = a.User, a.Name
	return true
}

func (c *call) checkPassword(name, password string) *account {
	a := c.in.logins.accounts[name]
	if a == nil || a.locked {
		return nil
	}
	if password == "" || password != a.Password {
		a.failures++
		a.locked = c.behavior.LockOutAfter > 0 && a.failures >= c.behavior.LockOutAfter
		return nil
	}
	a.failures = 0
	return a
}

func (c *call) countFailedLogin() {
	c.in.traffic.count(func(counters *Counters) { counters.FailedLogins++ })
}
