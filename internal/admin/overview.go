package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/admin/page"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/status/version"
)

// overview is all that the status page polls for.
type overview struct {
	Name     string    `json:"name"`
	Instance string    `json:"instance"`
	Version  string    `json:"version"`
	Worker   string    `json:"worker_id"`
	Ready    bool      `json:"ready"`
	Waiting  string    `json:"waiting,omitempty"` // what a worker that has been ready waits for
	Warnings []string  `json:"warnings,omitempty"`
	Workers  int       `json:"workers"`
	At       time.Time `json:"at"`
	// CannotStart says what a worker that has yet to start waits for.
	CannotStart string `json:"cannot_start,omitempty"`
	// Error says why the other workers' streams may be out of date.
	Error   string           `json:"error,omitempty"`
	Streams []streamOverview `json:"streams"`
}

type streamOverview struct {
	status.Stream
	Target status.State `json:"target"`
	// Requests are the kinds of request that the owner has yet to finish.
	Requests []cursor.Action `json:"requests,omitempty"`
}

func (s *server) overview(w http.ResponseWriter, r *http.Request) error {
	syncErr := s.briefly(r.Context(), s.OffsetStore.Sync)
	cfg, worker, requests := s.Backend.Config(), s.Backend.Worker(), s.OffsetStore.Requests()
	release, _ := version.Info()
	answer := overview{
		Name: cfg.Name, Instance: cfg.ServiceNow.InstanceName, Version: release,
		Worker: worker.ID, Ready: worker.Ready, Waiting: worker.Waiting, Warnings: worker.Warnings,
		Workers: worker.Members, At: time.Now().UTC(), Streams: []streamOverview{},
	}
	if syncErr != nil {
		answer.Error = syncErr.Error()
	}
	for _, st := range s.withResyncs(s.streams(worker)...) {
		one := streamOverview{Stream: st, Target: s.OffsetStore.Target(st.Name)}
		for _, request := range requests[st.Name] {
			if request.Action != "" && !slices.Contains(one.Requests, request.Action) {
				one.Requests = append(one.Requests, request.Action)
			}
		}
		answer.Streams = append(answer.Streams, one)
	}
	return reply(w, http.StatusOK, answer)
}

func (s *server) details(w http.ResponseWriter, r *http.Request) error {
	name := r.PathValue("name")
	if details, owned := s.Backend.Details(name); owned {
		return reply(w, http.StatusOK, details)
	}
	st, err := s.find(name)
	switch {
	case err != nil:
		return err
	case st.Worker == "":
		return refusef(http.StatusNotFound, "Pages and items are kept by a stream's owner, and %s has none at present.", name)
	}
	return refusef(http.StatusNotFound, "The pages and items of %s are kept by its owner, %s. Ask that worker for them.", name, st.Worker)
}

func (s *server) page(w http.ResponseWriter, r *http.Request) error {
	// The page's addresses are relative to /ui. So is this one, which http.Redirect would make absolute.
	if strings.HasSuffix(r.URL.Path, "/ui/") {
		w.Header().Set("Location", "../ui")
		return replyEmpty(w, http.StatusFound)
	}
	if !page.Serve(w, cmp.Or(r.PathValue("file"), page.Index)) {
		return errNoRoute
	}
	return nil
}
