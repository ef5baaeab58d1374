package sandbox

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"

	"github.com/nowstream/nowstream/internal/protofile"
)

// The error codes of Confluent's registry.
const (
	codeIncompatible  = 409
	codeUnauthorized  = 40101
	codeInvalidSchema = 42201
	codeUnavailable   = 50301
)

const (
	maxSchemaBytes = 8 << 20
	registryJSON   = "application/vnd.schemaregistry.v1+json"
)

// RegistryOptions shape a Registry. The zero value takes a free loopback port and asks for no login.
type RegistryOptions struct {
	Port               int
	Network            *Network // nil: real sockets
	Username, Password string   // demands basic authentication
	Token              string   // demands this bearer token
}

// Registry is an embedded schema registry. It refuses an Avro, JSON or Protobuf schema that is invalid, or that
// cannot read what the subject's latest version wrote.
type Registry struct {
	// Store holds the schemas, and lets a test seed or inspect them unchecked.
	Store *srfake.Registry

	opts       RegistryOptions
	routes     *http.ServeMux
	server     *server
	down       atomic.Bool
	turnedAway atomic.Int64
	// registering makes the check of a schema and its registration one step.
	registering sync.Mutex
}

// NewRegistry starts a registry.
func NewRegistry(opts RegistryOptions) (*Registry, error) {
	r := &Registry{Store: srfake.NewRegistry(), opts: opts, routes: http.NewServeMux()}
	r.routes.Handle("/", r.Store.Handler())
	r.routes.HandleFunc("POST /subjects/{subject}/versions", r.register)
	r.routes.HandleFunc("POST /compatibility/subjects/{subject}/versions", r.checkCompatibility)
	r.routes.HandleFunc("POST /compatibility/subjects/{subject}/versions/latest", r.checkCompatibility)
	r.routes.HandleFunc("GET /schemas/ids/{id}", r.schemaByID)
	var err error
	if r.server, err = serve(opts.Network, opts.Port, r); err != nil {
		return nil, fmt.Errorf("start the embedded schema registry: %w", err)
	}
	return r, nil
}

// URL returns the registry's address.
func (r *Registry) URL() string { return r.server.url }

// Close stops the registry.
func (r *Registry) Close() { r.server.close() }

// SetDown makes the registry answer everything with 503, or work again.
func (r *Registry) SetDown(down bool) { r.down.Store(down) }

// TurnedAway counts the requests that came while the registry was down.
func (r *Registry) TurnedAway() int { return int(r.turnedAway.Load()) }

// ServeHTTP lets the registry be served elsewhere too, such as behind TLS.
func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch {
	case r.down.Load():
		r.turnedAway.Add(1)
		refuse(w, http.StatusServiceUnavailable, codeUnavailable, "Service unavailable")
	case !r.admits(req):
		refuse(w, http.StatusUnauthorized, codeUnauthorized, "Unauthorized")
	default:
		r.routes.ServeHTTP(w, req)
	}
}

func (r *Registry) admits(req *http.Request) bool {
	if username, password, basic := req.BasicAuth(); basic && r.opts.Username != "" {
		return username == r.opts.Username && password == r.opts.Password
	}
	if r.opts.Token != "" {
		return req.Header.Get("Authorization") == "Bearer "+r.opts.Token
	}
	return r.opts.Username == ""
}

func (r *Registry) register(w http.ResponseWriter, req *http.Request) {
	schema, ok := readSchema(w, req)
	if !ok {
		return
	}
	r.registering.Lock()
	defer r.registering.Unlock()
	if err := r.incompatibility(req.PathValue("subject"), schema); err != nil {
		refuse(w, http.StatusConflict, codeIncompatible, "Schema being registered is incompatible with an earlier schema: "+err.Error())
		return
	}
	r.Store.Handler().ServeHTTP(w, req)
}

func (r *Registry) checkCompatibility(w http.ResponseWriter, req *http.Request) {
	schema, ok := readSchema(w, req)
	if !ok {
		return
	}
	result := sr.CheckCompatibilityResult{Is: true}
	if err := r.incompatibility(req.PathValue("subject"), schema); err != nil {
		result = sr.CheckCompatibilityResult{Messages: []string{err.Error()}}
	}
	w.Header().Set("Content-Type", registryJSON)
	_ = json.NewEncoder(w).Encode(result)
}

// schemaByID gives a Protobuf schema as a descriptor on request, as Confluent's clients outside Java ask for it.
func (r *Registry) schemaByID(w http.ResponseWriter, req *http.Request) {
	stored, found := askStore[sr.Schema](r, req.URL.EscapedPath())
	if !found || stored.Type != sr.TypeProtobuf || req.URL.Query().Get("format") != "serialized" {
		r.Store.Handler().ServeHTTP(w, req)
		return
	}
	var descriptor []byte
	file, err := protofile.Parse(stored.Schema)
	if err == nil {
		descriptor, err = proto.Marshal(protodesc.ToFileDescriptorProto(file))
	}
	if err != nil {
		refuse(w, http.StatusUnprocessableEntity, codeInvalidSchema, "Invalid schema: "+err.Error())
		return
	}
	stored.Schema = base64.StdEncoding.EncodeToString(descriptor)
	w.Header().Set("Content-Type", registryJSON)
	_ = json.NewEncoder(w).Encode(stored)
}

// readSchema parses the request's schema and leaves its body readable, or else answers 422.
func readSchema(w http.ResponseWriter, req *http.Request) (parsedSchema, bool) {
	var posted sr.Schema
	var schema parsedSchema
	body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, maxSchemaBytes))
	if err == nil {
		err = json.Unmarshal(body, &posted)
	}
	if err == nil {
		schema, err = parseSchema(posted)
	}
	if err != nil {
		refuse(w, http.StatusUnprocessableEntity, codeInvalidSchema, "Invalid schema: "+err.Error())
		return nil, false
	}
	req.Body = io.NopCloser(bytes.NewReader(body))
	return schema, true
}

func (r *Registry) incompatibility(subject string, reader parsedSchema) error {
	latest, exists := askStore[sr.SubjectSchema](r, "/subjects/"+url.PathEscape(subject)+"/versions/latest")
	if !exists || r.holds(subject, reader, latest.Version) || r.checksOff(subject) {
		return nil
	}
	writer, err := parseSchema(latest.Schema)
	if err != nil {
		return err
	}
	return reader.canRead(writer)
}

// holds reports whether the schema is an existing version, which may always be registered again.
func (r *Registry) holds(subject string, schema parsedSchema, versions int) bool {
	wanted := schema.normalized()
	for version := 1; version <= versions; version++ {
		stored, _ := r.Store.GetSchema(subject, version)
		if parsed, err := parseSchema(stored.Schema); err == nil && parsed.normalized() == wanted {
			return true
		}
	}
	return false
}

// checksOff reports whether the subject's compatibility is NONE. Any other level is taken as BACKWARD.
func (r *Registry) checksOff(subject string) bool {
	setting, _ := askStore[sr.CompatibilityResult](r, "/config/"+url.PathEscape(subject)+"?defaultToGlobal=true")
	return setting.Level == sr.CompatNone
}

// askStore reads what the store offers only over HTTP.
func askStore[T any](r *Registry, path string) (value T, found bool) {
	answer := httptest.NewRecorder()
	r.Store.Handler().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	found = answer.Code == http.StatusOK && json.Unmarshal(answer.Body.Bytes(), &value) == nil
	return value, found
}

func refuse(w http.ResponseWriter, status, code int, message string) {
	w.Header().Set("Content-Type", registryJSON)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Code    int    `json:"error_code"`
		Message string `json:"message"`
	}{code, message})
}
