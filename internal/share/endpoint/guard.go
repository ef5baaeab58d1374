package endpoint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

var (
	soapPath = regexp.MustCompile(`^/(\w+)\.do/$`)
	// exportFlag finds the parameters by which the instance turns any page into an export.
	exportFlag = regexp.MustCompile(`(?i)^(json(v2)?|xml|unl|csv|excel|xlsx|pdf|rss)$`)
)

// guard keeps requests on one host and away from the rows of tables.
type guard struct {
	origin   *url.URL
	settings config.ServiceNow
	instance bool            // the host is a ServiceNow instance
	services map[string]bool // SOAP names that are known to be no table
}

func newGuard(origin *url.URL, settings config.ServiceNow) guard {
	instance := isOwnInstance(origin, settings) || strings.HasSuffix(strings.ToLower(origin.Hostname()), ".service-now.com")
	return guard{origin: origin, settings: settings, instance: instance, services: map[string]bool{}}
}

func isOwnInstance(origin *url.URL, settings config.ServiceNow) bool {
	own, err := url.Parse(settings.URL)
	return err == nil && transport.SameOrigin(origin, own)
}

func readsTable(target string) error {
	path, _, _ := strings.Cut(target, "?")
	return problem.Usagef("%.200q serves the rows of tables, and an endpoint cannot tell which columns are secret", path).
		Remedyf("share the table instead")
}

// inspect refuses what surely reads a table. For a SOAP path it returns the service's name, since
// a table's own web service has an address of the same form as a scripted one.
func (g guard) inspect(target string) (service string, err error) {
	plain := config.PlainPath(target)
	if g.settings.ReadsTables(target) {
		return "", readsTable(target)
	}
	if !g.instance || strings.Contains(plain, "/api/") {
		return "", nil
	}
	_, rawQuery, _ := strings.Cut(target, "?")
	query, _ := url.ParseQuery(strings.ReplaceAll(rawQuery, ";", "&"))
	for name := range query {
		if exportFlag.MatchString(name) {
			return "", readsTable(target)
		}
	}
	if !strings.Contains(strings.ToLower(plain), ".do/") && !query.Has("SOAP") {
		return "", nil
	}
	if name := soapPath.FindStringSubmatch(plain); name != nil && query.Has("SOAP") {
		return strings.TrimSuffix(strings.ToLower(name[1]), "_list"), nil
	}
	return "", readsTable(target)
}

// admit checks the final address of a request, after expressions and links have been applied.
func (g guard) admit(ctx context.Context, client *transport.Client, req transport.Request) error {
	if !client.Fits(req) {
		return problem.Stopf("the request's URL is longer than 8 KB").Remedyf("send long values in the body")
	}
	service, err := g.inspect(req.Path)
	if service == "" || g.services[service] {
		return err
	}
	err = client.Do(ctx, transport.Request{
		Path:  "/v2/table/" + service,
		Query: url.Values{"sysparm_limit": {"1"}, "sysparm_fields": {"sys_id"}, "sysparm_no_count": {"true"}},
	}, func(*transport.Reply) error { return nil })
	status, answered := errors.AsType[*transport.StatusError](err)
	switch {
	case err == nil:
		return readsTable(req.Path)
	case !answered:
		return fmt.Errorf("ask whether %s is a table: %w", service, err)
	case status.Status != http.StatusBadRequest:
		return problem.Stopf("%s may be a table: the Table API answered %s", service, status.Error()).
			Remedyf("share the table instead; for a scripted service, let this login use the Table API, which then denies the name")
	}
	g.services[service] = true
	return nil
}

// resolve returns the path and query of a link, which must stay on the host.
func (g guard) resolve(from, link string) (string, error) {
	base, err := url.Parse(g.origin.String() + from)
	if err != nil {
		return "", err
	}
	to, err := base.Parse(strings.TrimSpace(link))
	if err != nil {
		return "", problem.Stopf("the next link is no URL").Remedyf("check endpoint.paging.next, or use the preset token")
	}
	if !transport.SameOrigin(to, g.origin) {
		return "", problem.Stopf("the next link leads to another host, %.100q, where the login must not go", to.Scheme+"://"+to.Host).
			Remedyf("have the API link to %s, or page by a token or by variables", g.origin)
	}
	return to.RequestURI(), nil
}
