package admin

import (
	"context"
	"net/http"
	"strings"
)

type handler func(*server, http.ResponseWriter, *http.Request) error

const validatePath = "/connector-plugins/{class}/config/validate"

var routes = []struct {
	method, path string
	handle       handler
}{
	{"GET", "/", (*server).about},
	{"GET", "/health", (*server).health},
	{"GET", "/connectors", (*server).list},
	{"POST", "/connectors", (*server).create},
	{"GET", "/connectors/{name}", ofStream((*server).info)},
	{"DELETE", "/connectors/{name}", (*server).remove},
	{"GET", "/connectors/{name}/config", ofStream((*server).config)},
	{"PUT", "/connectors/{name}/config", (*server).writeConfig},
	{"PATCH", "/connectors/{name}/config", (*server).writeConfig},
	{"GET", "/connectors/{name}/status", ofStream((*server).status)},
	{"GET", "/connectors/{name}/tasks", ofStream((*server).tasks)},
	{"GET", "/connectors/{name}/tasks/{task}/status", ofStream((*server).taskStatus)},
	{"POST", "/connectors/{name}/tasks/{task}/restart", ofOwner((*server).restartTask)},
	{"PUT", "/connectors/{name}/pause", ofStream((*server).pause)},
	{"PUT", "/connectors/{name}/resume", ofStream((*server).resume)},
	{"PUT", "/connectors/{name}/stop", ofStream((*server).stop)},
	{"POST", "/connectors/{name}/restart", ofOwner((*server).restart)},
	{"GET", "/connectors/{name}/topics", ofStream((*server).topics)},
	{"PUT", "/connectors/{name}/topics/reset", ofStream((*server).resetTopics)},
	{"GET", "/connectors/{name}/offsets", ofStream((*server).offsets)},
	{"PATCH", "/connectors/{name}/offsets", ofOwner((*server).alterOffsets)},
	{"DELETE", "/connectors/{name}/offsets", ofOwner((*server).resetOffsets)},
	{"GET", "/connector-plugins", (*server).plugins},
	{"GET", "/connector-plugins/{class}/config", (*server).pluginConfig},
	{"PUT", validatePath, (*server).validate},
	{"GET", "/admin/loggers", (*server).loggers},
	{"GET", "/admin/loggers/{logger}", (*server).logger},
	{"PUT", "/admin/loggers/{logger}", (*server).setLogger},

	// Connect has none of these.
	{"POST", "/connectors/{name}/resync", ofOwner((*server).resync)},
	{"GET", "/connectors/{name}/resync", ofOwner((*server).resyncStatus)},
	{"DELETE", "/connectors/{name}/resync", ofOwner((*server).cancelResync)},
	{"GET", "/connectors/{name}/details", (*server).details},
	{"GET", "/status", (*server).overview},
	{"GET", "/metrics", (*server).serveMetrics},
	{"GET", "/ui", (*server).page},
	{"GET", "/ui/{file}", (*server).page},
}

// Routes lists what is served, as "GET /connectors".
func Routes() []string {
	var all []string
	for _, route := range routes {
		all = append(all, route.method+" "+route.path)
	}
	return all
}

func (s *server) handler() http.Handler {
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, route := range routes {
		for _, pattern := range patterns(route.path) {
			mux.Handle(route.method+" "+pattern, s.guarded(route.handle))
			methods[pattern] = append(methods[pattern], route.method)
		}
	}
	// The mux's own refusals are plain text, and Connect's clients expect JSON.
	for pattern, allowed := range methods {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			s.fail(w, r, refusef(http.StatusMethodNotAllowed, "HTTP 405 Method Not Allowed; use %s", strings.Join(allowed, " or ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { s.fail(w, r, errNoRoute) })
	return mux
}

// patterns matches a path with a final slash too, as Connect does.
func patterns(path string) []string {
	if path == "/" {
		return []string{"/{$}"}
	}
	return []string{path, path + "/{$}"}
}

// guarded bounds a request, and lets only those who may make a change make it.
func (s *server) guarded(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		var err error
		if !isRead(r) {
			err = s.authorize(r)
		}
		if err == nil {
			err = handle(s, w, r)
		}
		if err != nil {
			s.fail(w, r, err)
		} else if !isRead(r) {
			s.Log.Info("API request", "method", r.Method, "path", r.URL.Path, "from", r.RemoteAddr)
		}
	}
}

// isRead counts validation too, which is a PUT only because it has a body.
func isRead(r *http.Request) bool {
	return r.Method == http.MethodGet || r.Method == http.MethodHead || strings.HasPrefix(r.Pattern, http.MethodPut+" "+validatePath)
}
