package simulator

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A call is one HTTP request, or one item of a batch.
type call struct {
	in       *Instance
	request  *http.Request
	params   url.Values
	behavior *Behavior
	now      time.Time
	serial   uint64
	user     User
	client   Client // whose token was presented, if any
	access   access
	log      Request

	version string   // "/v1", "/v2" or empty
	rest    []string // of the path, after the API's name
}

// ServeHTTP serves the instance's APIs.
func (in *Instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(in.closed, cancel)()
	c := in.newCall(r.WithContext(ctx))
	leave := in.traffic.enter()
	defer leave()

	w.Header().Set("Server", "ServiceNow")
	w.Header().Set("X-Transaction-ID", hexID(0, c.serial)[20:])
	answer := c.admit(w.Header())
	c.log.Status = answer.status
	in.traffic.record(c.log)
	if answer.stream == nil && answer.stall == 0 {
		leave() // a client may send its next request as soon as it has this reply
	}
	c.send(w, answer)
}

func (in *Instance) newCall(r *http.Request) *call {
	c := &call{in: in, request: r, params: r.URL.Query(), behavior: in.behavior.Load(), now: in.Now()}
	c.serial = in.traffic.serial.Add(1)
	c.log = Request{Time: c.now, Method: r.Method, URL: r.URL.RequestURI(), Params: c.params, API: OtherAPI}
	if r.URL.Path == "/oauth_token.do" {
		c.log.API = OAuthAPI
	}
	resource, ok := strings.CutPrefix(r.URL.EscapedPath(), "/api/now/")
	if !ok {
		return c
	}
	segments := strings.Split(strings.TrimSuffix(resource, "/"), "/")
	for i, segment := range segments {
		segments[i], _ = url.PathUnescape(segment) // EscapedPath is always valid
	}
	if len(segments) > 1 && (segments[0] == "v1" || segments[0] == "v2") {
		c.version, segments = "/"+segments[0], segments[1:]
	}
	c.rest = segments[1:]
	switch api := API(segments[0]); {
	case api == TableAPI && (len(c.rest) == 1 || len(c.rest) == 2), api == AggregateAPI && len(c.rest) == 1:
		c.log.API, c.log.Table = api, c.rest[0]
	case api == AttachmentAPI:
		c.log.API, c.log.Table = api, "sys_attachment"
	case api == BatchAPI && len(c.rest) == 0:
		c.log.API = api
	}
	return c
}

// admit takes a request through the load balancer, the login and the queues.
func (c *call) admit(header http.Header) *reply {
	if limit := c.behavior.MaxURLLength; limit > 0 && len(c.log.URL) > limit {
		return htmlReply(414, "414 Request-URI Too Large")
	}
	if refusal := c.frontDoorFault(); refusal != nil {
		return refusal
	}
	if c.log.API == OAuthAPI {
		return c.grantToken()
	}
	if !c.authenticate() {
		header.Set("X-Is-Logged-In", "false")
		return notAuthenticated()
	}
	header.Set("X-Is-Logged-In", "true")
	if refusal := c.checkScope(); refusal != nil {
		return refusal
	}
	leave, refusal := c.queue(header)
	if refusal != nil {
		return refusal
	}
	defer leave()
	if refusal := c.rateLimit(header); refusal != nil {
		return refusal
	}
	return c.run()
}

// run answers a call that has been let in, and takes as long as the instance would.
func (c *call) run() *reply {
	c.now = c.in.Now()
	var answer *reply
	switch c.log.API {
	case TableAPI:
		answer = c.serveTable()
	case AggregateAPI:
		answer = c.reading(c.aggregate)
	case AttachmentAPI:
		answer = c.reading(c.serveAttachment)
	case BatchAPI:
		answer = c.serveBatch()
	default:
		answer = c.serveMounted()
	}
	answer = c.damage(answer)
	if !sleep(c.request.Context(), answer.delay+c.countTime()+c.behavior.PageLatency+time.Duration(c.log.Rows)*c.behavior.RowLatency) {
		return cancelled()
	}
	return answer
}

func cancelled() *reply { return failure(503, "Transaction cancelled", "") }

// reading runs serve on the call's table under the read lock.
func (c *call) reading(serve func(*table) *reply) *reply {
	c.in.mu.RLock()
	defer c.in.mu.RUnlock()
	return c.onTable(serve)
}

func (c *call) onTable(serve func(*table) *reply) *reply {
	c.access = c.in.accessOf(c.user.Name)
	t := c.in.tables[c.log.Table]
	if t == nil {
		return failure(400, "Invalid table "+c.log.Table, "")
	}
	if c.access.denies(t) {
		return notAuthorized()
	}
	return serve(c.in.current(t))
}

func (c *call) rowsOf(t *table) *rowSet {
	if t.replica != nil && c.request.Method == http.MethodGet && c.params.Get("sysparm_query_category") != "" {
		c.log.FromReplica = true
		return t.replica
	}
	return t.rows
}

func (c *call) flag(name string) bool { return strings.EqualFold(c.params.Get(name), "true") }

func (c *call) zone() *time.Location { return cmp.Or(c.user.TimeZone, c.behavior.TimeZone, time.UTC) }

func (c *call) origin() string {
	if c.request.TLS != nil || c.request.URL.Scheme == "https" {
		return "https://" + c.request.Host
	}
	return "http://" + c.request.Host
}
