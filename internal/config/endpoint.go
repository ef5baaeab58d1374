package config

import (
	"maps"
	"net/url"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// Endpoint is a paged API that a share reads instead of a table.
type Endpoint struct {
	URL        string                      `yaml:"url" doc:"A path on the instance, or an absolute URL with its own 'login'. After the host it may hold '{{ expressions }}', as may the values of 'query' and 'headers', 'method' and 'body'."`
	Method     string                      `yaml:"method" doc:"By default GET, or POST with a 'body'."`
	Query      map[string]string           `yaml:"query" doc:"Query parameters. One whose expression gives nothing is left out."`
	Headers    map[string]string           `yaml:"headers" doc:"Request headers. One whose expression gives nothing is left out."`
	Body       string                      `yaml:"body" doc:"The request's body: JSON, XML or a form. The results of expressions are escaped to suit it."`
	Items      string                      `yaml:"items" doc:"Where a reply's items are: a plain JSONPath such as '$.result[*]', or a plain XPath such as '/orders/order' or '//order'."`
	Inputs     map[string]EndpointInput    `yaml:"inputs" doc:"Values that are fixed when the export starts, known to expressions as 'inputs.NAME'."`
	Paging     EndpointPaging              `yaml:"paging" doc:"A usual way of paging."`
	Variables  map[string]EndpointVariable `yaml:"variables" doc:"Values that change from page to page, known to expressions as 'page.NAME'."`
	Reply      map[string]string           `yaml:"reply" doc:"Fields of a reply, each with its path, known to expressions as 'reply.NAME'."`
	NextPageIf string                      `yaml:"next_page_if" doc:"An expression that says after each page whether another follows. By default the preset decides, and without one there is a single page."`
	Errors     []EndpointError             `yaml:"errors" doc:"What counts as an error in a reply, and what to do then. The first that matches decides."`

	Login         Login             `yaml:"login" doc:"The login for an absolute URL. By default there is none."`
	SecretHeaders map[string]Secret `yaml:"secret_headers" doc:"Headers that hold a secret, for an absolute URL. A name that ends in '_file' takes its value from that file."`
	TLS           TLS               `yaml:"tls" doc:"A private CA or a client certificate, for an absolute URL."`
	AllowHTTP     bool              `yaml:"allow_http" default:"false" doc:"Allows an unencrypted absolute URL that is not on loopback."`
}

// EndpointInput is a value that is evaluated once for a whole export.
type EndpointInput struct {
	Default string `yaml:"default" doc:"The text to use unless the command gives one. It may hold '{{ expressions }}'. Without it, the input must be given."`
	Check   string `yaml:"check" doc:"An expression over 'value' and 'inputs' that must be true."`
}

// EndpointPaging chooses a preset and names its parameters.
type EndpointPaging struct {
	Preset    string `yaml:"preset" choices:"offset,page,token,link" doc:"Limit and offset, a page number, a next token, or a next link."`
	Param     string `yaml:"param" doc:"The query parameter for the offset, number or token. By default the preset's name, or none if the request has a 'body'."`
	Size      int    `yaml:"size" default:"100" min:"1" doc:"How many items to ask for."`
	SizeParam string `yaml:"size_param" doc:"The query parameter for 'size'. By default 'limit' for the presets 'offset' and 'page' without a 'body', and otherwise none."`
	First     *int   `yaml:"first" min:"0" doc:"The first offset or page number. By default offset 0, or page 1."`
	Next      string `yaml:"next" doc:"The path of the next token or link in a reply. Without it, 'link' follows the Link header."`
}

// EndpointVariable is a value that each page computes for the next.
type EndpointVariable struct {
	First string `yaml:"first" doc:"An expression for the first page. By default the value is nil."`
	Next  string `yaml:"next" doc:"An expression for the next page, evaluated after each reply."`
}

// EndpointError is a condition on a reply. All of its parts must hold.
type EndpointError struct {
	Status []string `yaml:"status" doc:"Status codes, such as 404 or 5xx."`
	Field  string   `yaml:"field" doc:"The path of a field. Without 'equals', it matches when the field is there and not empty, false or 0."`
	Equals string   `yaml:"equals" doc:"The text that the field must have."`
	Action string   `yaml:"action" default:"fail" choices:"fail,retry,skip,end" doc:"Stop with an error, ask for the page again, go on without the page's items, or take the export for complete."`
}

// The presets of an endpoint's paging, and the actions of its error conditions.
const (
	PagingOffset = "offset"
	PagingPage   = "page"
	PagingToken  = "token"
	PagingLink   = "link"

	OnErrorFail  = "fail"
	OnErrorRetry = "retry"
	OnErrorSkip  = "skip"
	OnErrorEnd   = "end"
)

var (
	expressionName = regexp.MustCompile(`^[a-zA-Z_][a-zA-Z0-9_]*$`)
	statusPattern  = regexp.MustCompile(`^[2-5](\d\d|xx)$`)
	urlOrigin      = regexp.MustCompile(`^[a-zA-Z]+://[^/?#]*`)
	pathParameters = regexp.MustCompile(`;[^/]*`)
	tableAPIs      = regexp.MustCompile(`^/(v\d+/)?(table|stats|batch|graphql|attachment|cmdb|import|ui)/`)
)

// Split parts the URL into its scheme and host, which are empty for a path on the instance, and the rest.
func (e Endpoint) Split() (origin, target string) {
	origin = urlOrigin.FindString(e.URL)
	return origin, "/" + strings.TrimPrefix(e.URL[len(origin):], "/")
}

// PlainPath spells the path of a request as a lenient server may read it, with a slash at the end.
func PlainPath(target string) string {
	plain, _, _ := strings.Cut(target, "?")
	for strings.Contains(plain, "%") {
		unescaped, err := url.PathUnescape(plain)
		if err != nil {
			break
		}
		plain = unescaped
	}
	plain = pathParameters.ReplaceAllString(strings.ReplaceAll(plain, `\`, "/"), "")
	return strings.TrimSuffix(path.Clean("/"+plain), "/") + "/"
}

// ReadsTables reports whether a request would reach the platform's own APIs. They serve the rows of
// tables, whose secret columns nobody can find without the dictionary.
func (s ServiceNow) ReadsTables(target string) bool {
	plain := strings.ToLower(PlainPath(target))
	return strings.Contains(plain, "/api/now/") ||
		strings.HasPrefix(plain, strings.ToLower(s.APIPath)) && tableAPIs.MatchString(plain[len(s.APIPath):])
}

// check validates all but the paths and expressions, which are compiled when the endpoint is opened.
func (e *Endpoint) check(r report, instance ServiceNow) {
	e.checkAddress(r, instance)
	if e.Items == "" {
		r.failf("endpoint.items", "endpoint.items is not set").Remedyf("give the path of a reply's items, such as $.result[*] or //order")
	}
	for key, names := range map[string][]string{
		"inputs": slices.Sorted(maps.Keys(e.Inputs)), "variables": slices.Sorted(maps.Keys(e.Variables)), "reply": slices.Sorted(maps.Keys(e.Reply)),
	} {
		for _, name := range names {
			if !expressionName.MatchString(name) {
				r.failf("endpoint."+key+"."+name, "endpoint.%s: an expression cannot name %s", key, problem.Quote(name)).Remedyf("use letters, digits and _")
			}
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(e.Headers)), slices.Sorted(maps.Keys(e.SecretHeaders))) {
		if !headerName.MatchString(name) {
			r.failf("endpoint.headers", "a name among the endpoint's headers cannot be an HTTP header's").Remedyf("use letters, digits and -")
		}
	}
	e.checkPaging(r)
	for i := range e.Errors {
		e.Errors[i].check(r, "endpoint.errors."+strconv.Itoa(i))
	}
}

func (e *Endpoint) checkAddress(r report, instance ServiceNow) {
	const key = "endpoint.url"
	origin, target := e.Split()
	switch {
	case origin == "" && !strings.HasPrefix(e.URL, "/"), strings.HasPrefix(target, "//"):
		r.failf(key, "%s is neither a path nor a web address", key).Remedyf("write /api/x_acme/orders for the instance, or https://host/path")
	case instance.ReadsTables(target):
		r.failf(key, "%s is one of the platform's own APIs, and an endpoint cannot tell which columns are secret", key).Remedyf("share the table instead")
	case origin == "":
		if e.Login != (Login{}) || e.TLS != (TLS{}) || len(e.SecretHeaders) > 0 {
			r.failf(key, "a path on the instance uses the instance's login").Remedyf("remove login, secret_headers and tls, or give an absolute URL")
		}
	case strings.Contains(origin, "{{"):
		r.failf(key, "the host in %s holds an expression", key).Remedyf("write the host out, so that its login can go nowhere else")
	default:
		e.checkEncrypted(r, key, origin)
		e.checkLogin(r)
	}
}

func (e *Endpoint) checkEncrypted(r report, key, text string) {
	if address := r.checkURL(key, text); address != nil && address.Scheme == "http" && !e.AllowHTTP && !isLoopback(address.Hostname()) {
		r.failf(key, "%s is http, which is not encrypted", key).Remedyf("use https, or set endpoint.allow_http to true")
	}
}

func (e *Endpoint) checkLogin(r report) {
	const key = "endpoint.login.token_url"
	if e.Login.TokenURL != "" {
		e.checkEncrypted(r, key, e.Login.TokenURL)
	} else if e.Login.ClientID != "" {
		r.failf(key, "%s is not set, and OAuth needs it", key).Remedyf("set it to the provider's token endpoint")
	}
}

// require reports what the endpoint's login lacks, and each of its files that cannot be read.
func (e *Endpoint) require(r report) {
	if e.Login != (Login{}) {
		e.Login.require(r, "endpoint.login.", "")
	}
	r.requireFiles(reflect.ValueOf(*e), "endpoint.")
}

func (e *Endpoint) checkPaging(r report) {
	p := e.Paging
	counted := p.Preset == PagingOffset || p.Preset == PagingPage
	for _, mistake := range []struct {
		found              bool
		key, cause, remedy string
	}{
		{p.Preset == "" && (p.Param != "" || p.SizeParam != "" || p.Next != "" || p.First != nil), "paging.preset", "is not set", "choose offset, page, token or link"},
		{p.Preset == PagingToken && p.Next == "", "paging.next", "is not set", "give the path of the next token in a reply"},
		{counted && p.Next != "", "paging.next", "is for the presets token and link", "remove it"},
		{p.Preset != "" && !counted && p.First != nil, "paging.first", "is for the presets offset and page", "remove it"},
		{p.Preset == PagingLink && p.Param != "", "paging.param", "means nothing to a link, which is a whole address", "remove it"},
		{p.Preset == "" && len(e.Variables) > 0 && e.NextPageIf == "", "next_page_if", "is not set, so only one page would be read", "set it, as in count > 0"},
		{p.Preset == "" && len(e.Variables) == 0 && e.NextPageIf != "", "next_page_if", "is set, but nothing changes from page to page", "set paging.preset or variables"},
	} {
		if mistake.found {
			r.failf("endpoint."+mistake.key, "endpoint.%s %s", mistake.key, mistake.cause).Remedyf("%s", mistake.remedy)
		}
	}
}

func (c *EndpointError) check(r report, key string) {
	if c.Field == "" && (len(c.Status) == 0 || c.Equals != "") {
		r.failf(key+".field", "%s names no field", key).Remedyf("set field, or only status")
	}
	c.Status = lowerAll(c.Status)
	for _, status := range c.Status {
		if !statusPattern.MatchString(status) {
			r.failf(key+".status", "%s.status %s is no status code", key, problem.Quote(status)).Remedyf("write it as 404 or 5xx")
		} else if status == "401" || status == "429" {
			r.failf(key+".status", "%s.status is %s, which leads to a new login or a wait", key, status).Remedyf("remove it")
		}
	}
}
