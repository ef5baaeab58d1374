package admin

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/share/idlist"
)

var resyncIDForm = regexp.MustCompile(`^[\w-]{0,64}$`)

// resyncID reads the id that a caller may give a resync, so that it can cancel one whose answer it never got.
func resyncID(r *http.Request) (string, error) {
	id := r.URL.Query().Get("id")
	if !resyncIDForm.MatchString(id) || id == "" && r.URL.Query().Has("id") {
		return "", problem.Usagef("%s is no id for a resync", problem.Quote(id)).Remedyf("use up to 64 letters, digits, hyphens and underscores, or leave id out")
	}
	return id, nil
}

func (s *server) resync(w http.ResponseWriter, r *http.Request, st stream) error {
	id, err := resyncID(r)
	if err != nil {
		return err
	}
	body, err := decode[struct {
		IDs    []string `json:"ids"`
		Filter string   `json:"filter"`
	}](r, `{"ids": ["SYS_ID"], "filter": "active=true"}, or none for every row`)
	if err != nil {
		return err
	}
	ids, err := inlineIDs(body.IDs)
	if err != nil {
		return err
	}
	if err := s.checkFilter(r.Context(), st, body.Filter); err != nil {
		return err
	}
	if err := r.Context().Err(); err != nil {
		return err // the caller gave up while the filter was checked
	}
	parts, err := s.submit(r.Context(), cursor.Request{Stream: st.Name, Action: cursor.Resync, IDs: ids, Filter: body.Filter, Group: id})
	if err != nil {
		return err
	}
	return reply(w, http.StatusAccepted, struct {
		message
		ID string `json:"id"`
	}{waitsInKafka(st), parts[0].ResyncID()})
}

func (s *server) resyncStatus(w http.ResponseWriter, _ *http.Request, st stream) error {
	resync := s.withResyncs(st)[0].Resync
	if resync == nil {
		return refusef(http.StatusNotFound, "%s has had no resync", st.Name)
	}
	return reply(w, http.StatusOK, resync)
}

func (s *server) cancelResync(w http.ResponseWriter, r *http.Request, st stream) error {
	id, err := resyncID(r)
	if err != nil {
		return err
	}
	// One that is named may still be on its way to Kafka, so its cancellation is stored in any case.
	if resync := s.withResyncs(st)[0].Resync; id == "" && (resync == nil || !resync.Open()) {
		return refusef(http.StatusNotFound, "%s has no resync that is under way or waits", st.Name)
	}
	if _, err := s.submit(r.Context(), cursor.Request{Stream: st.Name, Action: cursor.Cancel, Group: id}); err != nil {
		return err
	}
	return replyWaiting(w, st)
}

// inlineIDs keeps callers from naming a file on the worker's disk, as the command line may.
func inlineIDs(list []string) ([]string, error) {
	switch {
	case list != nil && len(list) == 0:
		return nil, problem.Usagef("ids is empty").Remedyf("give at least one sys_id, or leave ids out to resync every row")
	case slices.ContainsFunc(list, func(item string) bool { return strings.HasPrefix(strings.TrimSpace(item), "@") }):
		return nil, problem.Usagef("the API reads no file of ids").Remedyf("list the ids, or use `nowstream resync --ids @file`")
	}
	return idlist.Read(list)
}

// checkFilter refuses now what the owner could only refuse later, when the caller has gone.
func (s *server) checkFilter(ctx context.Context, st stream, filter string) error {
	if filter == "" {
		return nil
	}
	if _, err := query.Parse(filter); err != nil {
		return refusef(http.StatusBadRequest, "%v", err)
	}
	if st.settings == nil {
		return nil
	}
	filtered := *st.settings
	filtered.Filter = filter
	return s.Backend.Validate(ctx, filtered)
}
