package endpoint

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

var methodName = regexp.MustCompile(`^[A-Z]+$`)

// request makes each page's request.
type request struct {
	method, target, body *template
	query, headers       map[string]*template
	followsLink          bool
}

func (c *compiler) request(e config.Endpoint) *request {
	compile := func(key, source string, escape escaper) *template {
		return c.template(key, source, c.beforePage, escape)
	}
	_, target := e.Split()
	r := &request{
		target:      compile("url", target, inURL),
		query:       map[string]*template{},
		headers:     map[string]*template{"Accept": {tail: "application/json"}},
		followsLink: e.Paging.Preset == config.PagingLink,
	}
	if c.splitter.xml {
		r.headers["Accept"].tail = "application/xml, text/xml"
	}
	method := http.MethodGet
	if e.Body != "" {
		method, r.headers["Content-Type"] = http.MethodPost, &template{tail: guessType(e.Body)}
	}
	r.method = compile("method", cmp.Or(e.Method, method), asIs)
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		r.headers[http.CanonicalHeaderKey(name)] = compile("headers."+name, e.Headers[name], asIs)
	}
	query := presetQuery(e)
	maps.Copy(query, e.Query)
	for _, name := range slices.Sorted(maps.Keys(query)) {
		r.query[name] = compile("query."+name, query[name], asIs)
	}
	r.body = compile("body", e.Body, escaperFor(r.headers["Content-Type"]))
	return r
}

func guessType(body string) string {
	body = strings.TrimSpace(body)
	switch {
	case strings.HasPrefix(body, "<"):
		return "text/xml; charset=utf-8"
	case strings.HasPrefix(body, "{"), strings.HasPrefix(body, "["):
		return "application/json"
	}
	return "application/x-www-form-urlencoded"
}

func escaperFor(contentType *template) escaper {
	if contentType != nil {
		kind, _, _ := strings.Cut(strings.ToLower(contentType.tail), ";")
		for suffix, escape := range map[string]escaper{"json": inJSON, "xml": inXML, "urlencoded": inForm} {
			if strings.HasSuffix(strings.TrimSpace(kind), suffix) {
				return escape
			}
		}
	}
	return asIs
}

func (r *request) build(at Cursor) (transport.Request, error) {
	values := at.scope()
	var failure error
	render := func(t *template) string {
		rendered, err := t.render(values)
		failure = cmp.Or(failure, err)
		return rendered
	}
	fill := func(templates map[string]*template) map[string][]string {
		filled := map[string][]string{}
		for name, t := range templates {
			if value := render(t); value != "" || len(t.parts) == 0 {
				filled[name] = []string{value}
			}
		}
		return filled
	}
	req := transport.Request{
		Method: strings.ToUpper(render(r.method)), Path: render(r.target), Header: fill(r.headers), Body: []byte(render(r.body)),
		FromRoot: true, Bulk: true, Streaming: true, AnyStatus: true,
	}
	if link := text(decode(at.Variables[linkVariable])); r.followsLink && link != "" {
		req.Path = link
	} else if query := url.Values(fill(r.query)).Encode(); query != "" && strings.Contains(req.Path, "?") {
		req.Path += "&" + query
	} else if query != "" {
		req.Path += "?" + query
	}
	if failure != nil {
		return req, failure
	}
	req.Path = strings.ReplaceAll(req.Path, " ", "%20")
	return req, sendable(req)
}

// sendable refuses what would otherwise fail in a way that looks like a retriable fault.
func sendable(req transport.Request) error {
	if !methodName.MatchString(req.Method) {
		return problem.Usagef("endpoint.method %.20q is no HTTP method", req.Method).Remedyf("use GET or POST")
	}
	if _, err := url.ParseRequestURI(req.Path); err != nil || strings.Contains(req.Path, "#") {
		return problem.Usagef("endpoint.url is no valid address").Remedyf("write %% as %%25 and # as %%23, or move the values to endpoint.query")
	}
	for name, values := range req.Header {
		if strings.ContainsFunc(values[0], unicode.IsControl) {
			return problem.Stopf("the value of the header %s holds a line break or another control character", name).
				Remedyf("send the value in the query or the body")
		}
	}
	return nil
}
