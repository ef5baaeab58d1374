// Package endpoint reads the items of a paged API: a scripted one on the instance, or any other.
package endpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// Cursor is a place in an export. Its maps are shared between cursors and must not be changed.
type Cursor struct {
	Inputs    map[string]string          `json:"inputs,omitempty"`
	Variables map[string]json.RawMessage `json:"variables,omitempty"` // of the page being read
	Pages     int                        `json:"pages"`               // finished, the skipped ones included
	Skipped   int                        `json:"skipped,omitempty"`
	Item      int                        `json:"item"`  // items done in the page being read
	Total     int                        `json:"total"` // items done in all
	Done      bool                       `json:"done,omitempty"`
}

// Page describes a finished page.
type Page struct {
	Method   string
	Target   string // path and query
	Status   int
	Items    int
	Bytes    int64
	Duration time.Duration
	Skipped  string // the error condition that had it skipped, if any
	Next     Cursor // the start of the next page, or the end
}

// Sink receives an export. An error from it ends Read, which returns it as it is.
type Sink struct {
	// Item gets a JSON object, valid only during the call, and the cursor that follows it.
	Item func(object []byte, next Cursor) error
	// Page is called after a page's last item.
	Page func(Page) error
}

// Reader is an opened endpoint. It serves one Read at a time.
type Reader struct {
	inputs     []input
	request    *request
	paging     *paging
	conditions []condition
	splitter   *splitter

	client *transport.Client
	owned  bool // the client is the reader's own
	guard  guard
	log    *slog.Logger
}

type input struct {
	name     string
	fallback *template
	check    *expression
}

// Check reports the mistakes that Open would, and reads no secret.
func Check(e config.Endpoint, settings config.ServiceNow) error {
	_, _, err := compile(e, settings)
	return err
}

// compile returns a reader with no client yet, and the address of its host.
func compile(e config.Endpoint, settings config.ServiceNow) (*Reader, *url.URL, error) {
	origin, _ := e.Split()
	address, err := url.Parse(cmp.Or(origin, settings.URL))
	if err != nil {
		return nil, nil, problem.Usagef("endpoint.url has no valid host").Remedyf("write it as https://host/path")
	}
	s := &Reader{guard: newGuard(address, settings)}

	c := newCompiler(e)
	s.splitter = c.splitter
	s.inputs = c.inputs(e.Inputs)
	s.paging = c.paging(e)
	s.request = c.request(e)
	s.conditions = c.conditions(e.Errors, s.guard.instance)
	if _, target := e.Split(); !strings.Contains(target, "{{") {
		_, err := s.guard.inspect(target)
		c.mistakes = append(c.mistakes, err)
	}
	return s, address, errors.Join(c.mistakes...)
}

// Open compiles the endpoint, reporting every mistake in it, and sends nothing. A path is read
// through instance, whose settings are given. An absolute URL gets a client of its own, made with
// opts, which shares the timeout and the retries, and on the instance's host its limits; instance may then be nil.
func Open(e config.Endpoint, instance *transport.Client, settings config.ServiceNow, opts transport.Options) (*Reader, error) {
	s, address, err := compile(e, settings)
	if err != nil {
		return nil, err
	}
	s.client, s.log = instance, cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if origin, _ := e.Split(); origin != "" {
		opts.Foreign, opts.Once, s.owned = true, true, true
		if isOwnInstance(address, settings) {
			opts.Beside = instance
		}
		s.client, err = transport.New(config.ServiceNow{
			URL: origin, Login: e.Login, TLS: e.TLS, ExtraHeaders: e.SecretHeaders, APIPath: "/api/now",
			MaxConnections: 1, Timeout: settings.Timeout, Retries: settings.Retries, Gzip: true,
		}, opts)
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Close releases the connection to an absolute URL. The instance's client stays open.
func (s *Reader) Close() {
	if s.owned {
		s.client.Close()
	}
}

// Start evaluates and checks the inputs, and returns the cursor before the first item.
// The given values take the place of the inputs' defaults.
func (s *Reader) Start(given map[string]string) (Cursor, error) {
	var mistakes []error
	at := Cursor{Inputs: map[string]string{}}
	clock := scope{"now": time.Now().UTC()}
	for _, in := range s.inputs {
		value, ok := given[in.name]
		var err error
		if !ok && in.fallback == nil {
			err = problem.Usagef("the input %s has no value", in.name).Remedyf("give one, or set endpoint.inputs.%s.default", in.name)
		} else if !ok {
			value, err = in.fallback.render(clock)
		}
		at.Inputs[in.name], mistakes = value, append(mistakes, err)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, known := at.Inputs[name]; !known {
			mistakes = append(mistakes, problem.Usagef("the endpoint has no input %q", name).Remedyf("declare it under endpoint.inputs"))
		}
	}
	if err := errors.Join(mistakes...); err != nil {
		return Cursor{}, err
	}
	for _, in := range s.inputs {
		mistakes = append(mistakes, in.validate(at.Inputs))
	}
	if err := errors.Join(mistakes...); err != nil {
		return Cursor{}, err
	}
	var err error
	at.Variables, err = s.paging.first(at)
	return at, err
}

func (in input) validate(inputs map[string]string) error {
	if in.check == nil {
		return nil
	}
	holds, err := in.check.holds(scope{"inputs": inputs, "value": inputs[in.name]})
	if holds {
		return nil
	}
	cause := fmt.Sprintf("the input %s is %.80q, which fails its check", in.name, inputs[in.name])
	if err != nil {
		why, _ := problem.Split(err)
		cause += " (" + why + ")"
	}
	return problem.Usagef("%s", cause).Remedyf("give a value for which %s", in.check.source)
}

func (c *compiler) inputs(declared map[string]config.EndpointInput) []input {
	var all []input
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		in, key := input{name: name}, "inputs."+name
		if text := declared[name].Default; text != "" {
			in.fallback = c.template(key+".default", text, c.atStart, asIs)
		}
		if text := declared[name].Check; text != "" {
			in.check = c.expression(key+".check", text, c.forCheck)
		}
		all = append(all, in)
	}
	return all
}
