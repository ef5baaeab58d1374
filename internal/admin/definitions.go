package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

func (s *server) create(w http.ResponseWriter, r *http.Request) error {
	const shape = `{"name": "p1", "config": {"table": "incident", "filter": "priority=1"}}`
	body, err := decode[struct {
		Name         string   `json:"name"`
		Config       settings `json:"config"`
		InitialState string   `json:"initial_state"`
		// These let the answer to a GET be posted as it is.
		Tasks json.RawMessage `json:"tasks"`
		Type  string          `json:"type"`
	}](r, shape)
	if err != nil {
		return err
	}
	flat := body.Config.over(nil)
	name := strings.TrimSpace(cmp.Or(body.Name, flat[nameKey]))
	if name == "" {
		return problem.Usagef("the connector has no name").Remedyf("send JSON such as %s", shape)
	}
	target := cmp.Or(status.State(strings.ToUpper(body.InitialState)), status.Running)
	if !slices.Contains([]status.State{status.Running, status.Paused, status.Stopped}, target) {
		return problem.Usagef("initial_state is %.40q", body.InitialState).Remedyf("use RUNNING, PAUSED or STOPPED")
	}
	return s.exclusively(r.Context(), func() error {
		if _, err := s.find(name); err == nil || s.inFile(name) || s.defined(name) {
			return refusef(http.StatusConflict, "Connector %s already exists", name)
		}
		return s.define(w, r, name, flat, target)
	})
}

// writeConfig replaces a definition for PUT, and changes some of its keys for PATCH.
func (s *server) writeConfig(w http.ResponseWriter, r *http.Request) error {
	given, err := decode[settings](r, settingsShape)
	if err != nil {
		return err
	}
	name := r.PathValue("name")
	return s.exclusively(r.Context(), func() error {
		if err := s.writable(name); err != nil {
			return err
		}
		var base map[string]string
		if r.Method == http.MethodPatch {
			base, err = s.OffsetStore.Definition(name)
			if err != nil {
				return problem.Stopf("cannot use the stored definition of %s: %w", name, err).Remedyf("upgrade this worker, or replace it with PUT")
			}
			if base == nil {
				return errNoConnector(name)
			}
		}
		return s.define(w, r, name, given.over(base), status.Running)
	})
}

func (s *server) remove(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	err := s.exclusively(r.Context(), func() error {
		if !s.defined(name) {
			return cmp.Or(s.writable(name), errNoConnector(name))
		}
		return s.OffsetStore.Undefine(r.Context(), name)
	})
	if err != nil {
		return err
	}
	s.awaitRemoval(r.Context(), name)
	return replyEmpty(w, http.StatusNoContent)
}

// awaitRemoval gives the owner time to stop reporting a stream, since callers expect it gone, and its name free.
func (s *server) awaitRemoval(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, ownerTimeout)
	defer cancel()
	for s.Backend.Refresh(ctx) == nil && !s.inFile(name) {
		if _, err := s.find(name); err != nil || problem.Sleep(ctx, 100*time.Millisecond) != nil {
			return
		}
	}
}

// exclusively runs a change of definitions on what is current, while no other runs on this worker.
func (s *server) exclusively(ctx context.Context, change func() error) error {
	select {
	case s.defining <- struct{}{}:
		defer func() { <-s.defining }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.beforeChange(ctx); err != nil {
		return err
	}
	return change()
}

// inFile reports whether this worker's configuration lists a stream by name.
func (s *server) inFile(name string) bool {
	return slices.ContainsFunc(s.Backend.Config().Streams, func(listed config.Stream) bool { return strings.EqualFold(listed.Name, name) })
}

// writable refuses a stream that comes from a worker's configuration, by name or through a pattern.
func (s *server) writable(name string) error {
	if _, err := s.find(name); s.inFile(name) || err == nil && !s.defined(name) {
		return problem.Usagef("%s comes from the workers' configuration file or environment, and is read-only over the API", name).
			Remedyf("change it there, then send each worker SIGHUP")
	}
	return nil
}

// define checks a definition, stores it and answers with it. The target is for a new stream only.
func (s *server) define(w http.ResponseWriter, r *http.Request, name string, flat map[string]string, target status.State) error {
	ctx := r.Context()
	checked, mistakes, err := s.check(ctx, name, flat)
	if err != nil {
		return err
	}
	if len(mistakes) > 0 {
		return invalid(mistakes)
	}
	code := http.StatusOK
	if !s.defined(name) {
		// The target goes first, so that a stream that is made paused never runs.
		if err := s.OffsetStore.SetTarget(ctx, name, target); err != nil {
			return err
		}
		code = http.StatusCreated
	}
	delete(flat, nameKey)
	if err := s.store(ctx, func(ctx context.Context) error { return s.OffsetStore.Define(ctx, name, flat) }); err != nil {
		return err
	}
	if code == http.StatusCreated {
		w.Header().Set("Location", "/connectors/"+url.PathEscape(name))
	}
	return reply(w, code, s.connectorInfo(stream{status.Stream{Name: name, State: s.OffsetStore.Target(name)}, &checked}))
}
