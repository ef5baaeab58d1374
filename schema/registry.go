package schema

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/config/bearer"
	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// registryTimeout leaves room for a registry that is electing a leader, or checking hundreds of versions.
	registryTimeout = 20 * time.Second
	maxRedirects    = 5
	// maxListedChanges keeps the error about a wholly different schema readable.
	maxListedChanges = 10
)

// Registry is a client of a Confluent-compatible schema registry. It is safe for concurrent use,
// and keeps no connection open between calls, so it needs no closing.
//
// A registry that is down or overloaded gives a plain error, and the call may be repeated.
// Other errors say what a person must change.
type Registry struct {
	client       *sr.Client
	address      string // without credentials
	autoRegister bool
}

// NewRegistry makes a client without contacting the registry. It returns nil if no URL is configured.
// A nil dial uses the network.
func NewRegistry(cfg config.SchemaRegistry, dial func(ctx context.Context, network, addr string) (net.Conn, error)) (*Registry, error) {
	if cfg.URL == "" {
		return nil, nil
	}
	address, err := url.Parse(cfg.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, problem.Usagef("schema_registry.url is not an http or https address").Remedyf("write it like https://registry.example.com:8081")
	}
	tlsConfig, err := cfg.TLS.Build()
	if err != nil {
		return nil, fmt.Errorf("schema_registry.tls: %w", err)
	}
	tokens := bearer.NewTokenSource(cfg.Bearer(), dial)
	client, err := sr.NewClient(
		sr.URLs(cfg.URL),
		sr.UserAgent("nowstream"),
		sr.PreReq(func(req *http.Request) error { return authorize(req, cfg, tokens) }),
		sr.HTTPClient(&http.Client{
			Timeout:       registryTimeout,
			CheckRedirect: stayOnHost,
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dial, TLSClientConfig: tlsConfig, DisableKeepAlives: true},
		}))
	if err != nil {
		return nil, err
	}
	address.User = nil
	return &Registry{client: client, address: address.String(), autoRegister: cfg.AutoRegister}, nil
}

// authorize reveals the secrets for each request, so that a rotated file takes effect.
func authorize(req *http.Request, cfg config.SchemaRegistry, tokens *bearer.TokenSource) error {
	for name, secret := range cfg.ExtraHeaders {
		value, err := secret.Reveal()
		if err != nil {
			return err
		}
		req.Header.Set(name, value)
	}
	switch {
	case cfg.Bearer().IsSet():
		token, err := tokens.Token(req.Context())
		req.Header.Set("Authorization", "Bearer "+token)
		return err
	case cfg.Username != "":
		password, err := cfg.Password.Reveal()
		req.SetBasicAuth(cfg.Username, password)
		return err
	}
	return nil
}

// stayOnHost keeps credentials from other hosts. net/http alone would pass them to a subdomain or another port.
func stayOnHost(req *http.Request, via []*http.Request) error {
	if first := via[0].URL; req.URL.Host != first.Host || req.URL.Scheme != first.Scheme {
		return problem.Stopf("the schema registry redirects to %s://%s", req.URL.Scheme, req.URL.Host).
			Remedyf("if you trust that address, set schema_registry.url to it")
	}
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	return nil
}

// Ping checks that the registry answers and accepts the login.
func (r *Registry) Ping(ctx context.Context) error {
	_, err := r.client.Subjects(ctx)
	switch status(err) {
	case http.StatusNotFound:
		return problem.Stopf("%s is not a schema registry", r.address).Remedyf("correct schema_registry.url")
	case http.StatusForbidden: // listing all subjects is a right of its own, which streams do not need
		return nil
	}
	return r.explain(err)
}

// Register returns the id of a schema under the subject. It adds the schema as a new version if need be,
// unless auto_register is false.
func (r *Registry) Register(ctx context.Context, subject string, schemaType sr.SchemaType, text string) (int, error) {
	schema := sr.Schema{Schema: text, Type: schemaType}
	if !r.autoRegister {
		return r.lookUp(ctx, subject, schema)
	}
	const anyID, anyVersion = -1, -1
	id, err := r.client.RegisterSchema(ctx, subject, schema, anyID, anyVersion)
	switch status(err) {
	case http.StatusConflict:
		return 0, problem.Stopf("the schema registry rejects the new schema of %s as incompatible: %s", subject, r.sinceLatest(ctx, subject, schema)).
			Remedyf("list the column in exclude_fields or rename it, publish to a new topic with subject: topic, or set the subject's compatibility to NONE")
	case http.StatusUnprocessableEntity, http.StatusBadRequest:
		return 0, problem.Stopf("the schema registry rejects the schema of %s (%s): %s", subject, reply(err), r.sinceLatest(ctx, subject, schema)).
			Remedyf("if the registry is read-only, register the output of `nowstream schema` there and set schema_registry.auto_register to false")
	}
	return id, r.explain(err)
}

func (r *Registry) lookUp(ctx context.Context, subject string, schema sr.Schema) (int, error) {
	id, err := r.find(ctx, subject, schema)
	if id == 0 && err == nil {
		return 0, problem.Stopf("the schema of %s is not registered, and auto_register is false: %s", subject, r.sinceLatest(ctx, subject, schema)).
			Remedyf("register the output of `nowstream schema` under that subject, with --key for that of a key")
	}
	return id, err
}

// find returns the id of a schema under the subject, or 0.
func (r *Registry) find(ctx context.Context, subject string, schema sr.Schema) (int, error) {
	found, err := r.client.LookupSchema(ctx, subject, schema)
	if status(err) == http.StatusNotFound {
		return 0, nil
	}
	return found.ID, r.explain(err)
}

// sinceLatest names the columns in which a schema differs from the subject's latest version.
func (r *Registry) sinceLatest(ctx context.Context, subject string, schema sr.Schema) string {
	latest, err := r.client.SchemaByVersion(ctx, subject, -1)
	if status(err) == http.StatusNotFound {
		return "the subject has no version"
	} else if err != nil {
		return "its latest version could not be read for comparison"
	}
	list := changes(latest.Schema, schema)
	if len(list) == 0 {
		return fmt.Sprintf("it has the same columns as version %d, so they differ in order, in a default or in the record's name, or an older version is in the way", latest.Version)
	}
	if more := len(list) - maxListedChanges; more > 0 {
		list = append(list[:maxListedChanges], fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("since version %d, %s", latest.Version, strings.Join(list, ", "))
}

// Version is one of a subject's schemas.
type Version struct {
	Version int      `json:"version"`
	ID      int      `json:"id"`
	Schema  string   `json:"schema"`
	Changes []string `json:"changes"` // since the version before, such as "u_score added as long"

	schemaType sr.SchemaType
}

func (v Version) schema() sr.Schema { return sr.Schema{Schema: v.Schema, Type: v.schemaType} }

// Versions lists a subject's schemas, oldest first. An unknown subject has none.
func (r *Registry) Versions(ctx context.Context, subject string) ([]Version, error) {
	versions, err := r.history(ctx, subject)
	for i := 1; i < len(versions); i++ {
		versions[i].Changes = append(versions[i].Changes, changes(versions[i-1].schema(), versions[i].schema())...)
	}
	return versions, err
}

// history is Versions without the changes.
func (r *Registry) history(ctx context.Context, subject string) ([]Version, error) {
	schemas, err := r.client.Schemas(ctx, subject)
	// With schemas, it is a version that was deleted meanwhile, and the list has gaps.
	if err != nil && (status(err) != http.StatusNotFound || len(schemas) > 0) {
		return nil, r.explain(err)
	}
	versions := make([]Version, len(schemas))
	for i, s := range schemas {
		versions[i] = Version{Version: s.Version, ID: s.ID, Schema: s.Schema.Schema, Changes: []string{}, schemaType: s.Type}
	}
	return versions, nil
}

// errUnknownID means that the registry has no schema with the id that was asked for.
var errUnknownID = errors.New("the schema registry has no schema")

// Schema returns the schema that has this id.
func (r *Registry) Schema(ctx context.Context, id int) (sr.Schema, error) {
	found, err := r.client.SchemaByID(ctx, id)
	if status(err) == http.StatusNotFound {
		return found, problem.Stopf("%w %d", errUnknownID, id).
			Remedyf("set schema_registry.url to the registry that the topic was written with")
	}
	return found, r.explain(err)
}

// explain gives a refused login its remedy. Any other failure is taken to pass.
func (r *Registry) explain(err error) error {
	switch code := status(err); {
	case err == nil:
		return nil
	case code == http.StatusUnauthorized:
		return problem.Stopf("the schema registry at %s refuses the login", r.address).
			Remedyf("check schema_registry.username and password, or the token or OAuth client; with OAuth, Confluent Cloud needs extra_headers too")
	case code == http.StatusForbidden:
		return problem.Stopf("the schema registry at %s denies access", r.address).
			Remedyf("let this login read and write the streams' subjects, or only read them with schema_registry.auto_register: false")
	case code != 0:
		return fmt.Errorf("the schema registry at %s answers %s", r.address, reply(err))
	}
	if refusal, ok := errors.AsType[*bearer.Refusal](err); ok && refusal.Code != "" && refusal.Status <= http.StatusForbidden {
		return problem.Stopf("schema_registry.token_url refuses the login: %w", refusal).
			Remedyf("check schema_registry.client_id, client_secret, scope and audience")
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return problem.Stopf("schema registry at %s: %w", r.address, untrusted).
			Remedyf("set schema_registry.tls.ca_file to the authority that signed its certificate, and use a host name that the certificate lists")
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && strings.HasPrefix(failed.URL, r.address) {
		err = failed.Err // the wrappers only repeat the address
	}
	return fmt.Errorf("schema registry at %s: %w", r.address, err)
}

// status is the HTTP status of a refusal, or zero.
func status(err error) int {
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok {
		return refusal.StatusCode
	}
	return 0
}

// reply quotes the start of a refusal, which may be a proxy's page of HTML or repeat the whole schema.
func reply(err error) string {
	return fmt.Sprintf("%d %.200q", status(err), err.Error())
}
