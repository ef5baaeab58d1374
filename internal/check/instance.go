package check

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/schema"
)

// instance is a checker that has logged in.
type instance struct {
	*checker
	client  *servicenow.Client
	catalog *discovery.Catalog
	audit   *servicenow.DeleteAudit
	timings timings
}

// checkInstance returns the streams, as far as they can be told, and whether the Batch API would serve them.
func (c *checker) checkInstance(ctx context.Context, registry *schema.Registry) (streams []*stream, batched bool) {
	streams, batched = active(c.cfg.Streams), c.cfg.ServiceNow.BatchAPI
	if c.fail("configuration", c.cfg.Require(config.NeedInstance)) {
		return streams, batched
	}
	client, err := c.connect(c.cfg.ServiceNow, nil)
	if c.fail("login", err) {
		return streams, batched
	}
	defer client.Close()
	if c.fail("login", client.Login(ctx)) {
		return streams, batched
	}
	in := &instance{checker: c, client: client, catalog: discovery.NewCatalog(client, c.Logger)}
	in.audit = client.DeleteAudit(ctx)
	defer in.audit.Wait()
	in.catalog.SetPrivacy(discovery.NewPrivacy(c.cfg))
	in.timings.slow = map[string][]servicenow.Observed{}
	client.Observe(in.timings.observe)
	batched = batched && in.checkBatchAPI(ctx)
	if usable, probed := in.checkDictionary(ctx); usable {
		c.planned = &plan.Instance{Client: client, Catalog: in.catalog, Registry: registry, Planner: plan.NewPlanner(c.cfg, client, in.catalog, registry)}
		streams = in.planStreams(ctx)
		c.checkShares(ctx, c.planned)
		if probed { // what a worker asks before each publish
			in.fail("dictionary", in.catalog.Refresh(ctx))
		}
	}

	// As many at once as fill a batch; the client keeps to max_connections.
	each(having(streams, func(s *stream) bool { return !s.absent }), batchSize, func(s *stream) { in.checkTable(ctx, s) })
	in.checkDeletes(ctx, streams)
	in.checkOverlaps(streams)
	readable := having(streams, func(s *stream) bool { return s.readable && s.plan != nil })
	in.checkDomains(ctx, readable)
	each(readable, c.cfg.ServiceNow.MaxConnections, func(s *stream) { in.fail(s.subject(), in.trySweep(ctx, s)) })
	each(readable, c.cfg.ServiceNow.MaxConnections, func(s *stream) { in.checkRelated(ctx, s) })
	for _, s := range readable {
		in.checkChildren(ctx, s)
		in.checkAnswerChanges(ctx, s)
	}
	in.reportSlowQueries(ctx)
	return streams, batched
}

func (c *checker) connect(settings config.ServiceNow, beside *transport.Client) (*servicenow.Client, error) {
	return servicenow.New(settings, transport.Options{Logger: c.Logger, Dial: c.Dial, Once: true, Beside: beside})
}

func (in *instance) checkBatchAPI(ctx context.Context) bool {
	body := fmt.Sprintf(`{"batch_request_id":"check","rest_requests":[{"id":"1","method":"GET",`+
		`"url":"/api/now/v2/table/sys_db_object?sysparm_limit=1&sysparm_fields=sys_id","headers":[{"name":"Accept","value":"%s"}]}]}`, jsonType)
	request := transport.Request{Method: http.MethodPost, Path: "/v1/batch", Header: http.Header{"Content-Type": {jsonType}}, Body: []byte(body)}
	err := in.client.Do(ctx, request, func(*transport.Reply) error { return nil })
	if err != nil {
		in.add(Warning, "instance", "the Batch API is refused, so each quiet table costs a request of its own: "+err.Error(),
			"allow the user POST /api/now/v1/batch, or set servicenow.batch_api: false")
	}
	return err == nil
}

const jsonType = "application/json"

// checkDictionary tries each metadata table on its own, so that one refusal does not hide the next.
// It reports whether tables can be described, and whether the conditions that find changes are honoured.
func (in *instance) checkDictionary(ctx context.Context) (usable, probed bool) {
	usable, probed = true, true
	for _, source := range []servicenow.Source{{Table: "sys_db_object"}, {Table: "sys_dictionary", TimeField: "sys_updated_on"}} {
		if in.fail("dictionary", in.readable(ctx, servicenow.Select(source))) {
			usable = false
		} else if in.fail("dictionary", in.client.Probe(ctx, source)) {
			probed = false
		}
	}
	for table, loss := range map[string]string{
		"sys_glide_object":   "columns of custom types are left out, since the type may extend a secret one",
		"sys_table_rotation": "patterns match rotated tables too",
	} {
		if err := in.readable(ctx, servicenow.Select(servicenow.Source{Table: table})); err != nil && !problem.IsUsage(err) {
			in.add(Warning, "dictionary", table+" cannot be read, so "+loss, "grant the user read access to "+table)
		}
	}
	return usable, probed
}

// readable fails if a table is refused, or counts rows and shows none of them whole.
func (in *instance) readable(ctx context.Context, selection *servicenow.Selection) error {
	for _, limit := range []int{smallSample, largeSample} {
		seen, err := in.sample(ctx, selection, query.Query{}, limit)
		switch {
		case err != nil:
			return err
		case len(seen.absent) > 0:
			return problem.Stopf("no row of %s shows %s", selection.Table, some(seen.absent)).
				Remedyf("grant the user read access to those fields of %s", selection.Table)
		case seen.shown > 0 || seen.hidden == 0:
			return nil
		}
	}
	return problem.Stopf("%s has rows, and ACLs hide them all", selection.Table).Remedyf("grant the user read access to the rows of %s", selection.Table)
}

// planStreams expands the patterns and resolves each stream's settings, by the calls with which a worker starts.
func (in *instance) planStreams(ctx context.Context) []*stream {
	settings, err := in.planned.Expand(ctx, in.cfg)
	subject := "dictionary"
	if settings != nil { // only a name that hides nothing leaves them listed
		in.settings, subject = settings, "privacy"
	}
	streams := active(in.settings)
	if in.fail(subject, err) {
		return streams
	}
	in.checkSecretSources()
	for _, pattern := range in.cfg.Streams {
		matches := func(s config.Stream) bool { return config.MatchTable(pattern.Table, s.Table) }
		if pattern.IsPattern() && !slices.ContainsFunc(settings, matches) {
			in.add(Warning, "stream "+pattern.Table, "the pattern matches no table that discovery includes",
				"see why with `nowstream discover --all`; a table that is named in full is streamed anyway")
		}
	}
	for _, s := range streams {
		if _, err := in.catalog.Table(ctx, s.Table); in.fail(s.subject(), err) {
			s.absent = problem.IsUsage(err)
		} else if s.plan, err = in.planned.Planner.Plan(ctx, s.Stream); !in.fail(s.subject(), err) {
			in.warn(s.subject(), s.plan.Warnings...)
			in.checkAnswerTypes(ctx, s)
		}
	}
	return streams
}

func (in *instance) checkOverlaps(streams []*stream) {
	streamed := map[string]bool{}
	for _, s := range streams {
		streamed[s.Table] = true
	}
	for _, s := range having(streams, func(s *stream) bool { return s.plan != nil }) {
		children := slices.DeleteFunc(slices.Clone(s.plan.Table.Descendants), func(name string) bool { return !streamed[name] })
		if len(children) > 0 {
			in.add(Warning, s.subject(), fmt.Sprintf("the rows of %s are read twice, since they are also rows of %s", some(children), s.Table),
				"if one copy is enough, leave out the parent or its children, with exclude_tables for a pattern; children: true gives the parent's stream their columns")
		}
	}
}

// checkDomains looks for rows that domain separation takes out of every query and every count.
// A user's domains are the same for all tables, so a few are enough.
func (in *instance) checkDomains(ctx context.Context, streams []*stream) {
	const tablesTried, role = 10, "the role query_no_domain_table_api"
	settings := in.cfg.ServiceNow
	separated := having(streams, func(s *stream) bool { _, ok := s.plan.Table.Column("sys_domain"); return ok })
	if len(separated) == 0 {
		return
	}
	settings.QueryNoDomain = !settings.QueryNoDomain
	other, err := in.connect(settings, in.client.Client)
	if in.report(Warning, "instance", err) {
		return
	}
	defer other.Close()
	own, all := in.client, other
	if in.cfg.ServiceNow.QueryNoDomain {
		own, all = all, own
	}
	inDomain := query.And(query.Where("sys_domain", "!=", "global"), query.Where("sys_domain", "ISNOTEMPTY", ""))
	var mine, everyone int64
	for _, s := range separated[:min(len(separated), tablesTried)] {
		a, errOwn := own.Count(ctx, s.Table, inDomain)
		b, errAll := all.Count(ctx, s.Table, inDomain)
		if errOwn == nil && errAll == nil { // checkTable reports a refused count
			mine, everyone = mine+a, everyone+b
		}
	}
	switch noDomain := in.cfg.ServiceNow.QueryNoDomain; {
	case everyone > mine && !noDomain:
		in.add(Warning, "instance", fmt.Sprintf("domain separation hides at least %d rows of other domains", everyone-mine), "set servicenow.query_no_domain: true")
	case everyone == mine && mine > 0 && !noDomain:
		in.add(Warning, "instance", "the instance is domain-separated, so rows outside the user's domains are neither read nor counted",
			"to read them, give the user "+role+" and set servicenow.query_no_domain: true")
	case everyone == mine && mine > 0:
		in.add(Warning, "instance", "query_no_domain adds no row: either the user sees every domain anyway, or it is ignored", "make sure that the user has "+role)
	}
}
