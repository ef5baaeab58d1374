package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/share/idlist"
	"github.com/nowstream/nowstream/internal/status"
)

// restarting is a state that only the answer to a restart shows.
const restarting status.State = "RESTARTING"

func (s *server) pause(w http.ResponseWriter, r *http.Request, st stream) error {
	return s.setTarget(w, r, st, status.Paused, http.StatusAccepted)
}

func (s *server) stop(w http.ResponseWriter, r *http.Request, st stream) error {
	return s.setTarget(w, r, st, status.Stopped, http.StatusNoContent)
}

func (s *server) resume(w http.ResponseWriter, r *http.Request, st stream) error {
	if st.inactive() && s.OffsetStore.Target(st.Name) == status.Running {
		return problem.Usagef("%s is not paused but inactive", st.Name).Remedyf("set active to true in its settings")
	}
	return s.setTarget(w, r, st, status.Running, http.StatusAccepted)
}

func (s *server) setTarget(w http.ResponseWriter, r *http.Request, st stream, target status.State, code int) error {
	if err := s.OffsetStore.SetTarget(r.Context(), st.Name, target); err != nil {
		return err
	}
	s.actOnWrite(r.Context())
	return replyEmpty(w, code)
}

// actOnWrite only hastens what the worker would do anyway. The write stands, so a failure here is not the caller's.
func (s *server) actOnWrite(ctx context.Context) {
	if err := s.Backend.Refresh(ctx); err != nil {
		s.Log.Warn("a change is stored, and takes effect later", "cause", err)
	}
}

// submit leaves a request for a stream's owner.
func (s *server) submit(ctx context.Context, request cursor.Request) ([]cursor.Request, error) {
	parts, err := s.OffsetStore.Submit(ctx, request)
	if err == nil {
		s.actOnWrite(ctx)
	}
	return parts, err
}

// carryOut submits a request, and reports whether the owner got to it in time. If not, it stays in Kafka.
func (s *server) carryOut(ctx context.Context, st stream, request cursor.Request) (done bool, err error) {
	request.Stream = st.Name
	parts, err := s.submit(ctx, request)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, ownerTimeout)
	defer cancel()
	return s.OffsetStore.Await(ctx, parts) == nil, nil
}

func replyWaiting(w http.ResponseWriter, st stream) error {
	return reply(w, http.StatusAccepted, message{"The request waits in Kafka until the owner of " + st.Name + " carries it out."})
}

func (s *server) restart(w http.ResponseWriter, r *http.Request, st stream) error {
	includeTasks, err := flag(r, "includeTasks")
	if err != nil {
		return err
	}
	onlyFailed, err := flag(r, "onlyFailed")
	if err != nil {
		return err
	}
	if !includeTasks && !onlyFailed {
		return s.restartAndWait(w, r, st)
	}
	if !onlyFailed || st.State == status.Failed {
		if _, err := s.submit(r.Context(), cursor.Request{Stream: st.Name, Action: cursor.Restart}); err != nil {
			return err
		}
		if st.State != status.Stopped {
			st.State = restarting
		}
	}
	return reply(w, http.StatusAccepted, st.connectorStatus())
}

func flag(r *http.Request, name string) (bool, error) {
	value := strings.ToLower(cmp.Or(r.URL.Query().Get(name), "false"))
	if value != "true" && value != "false" {
		return false, problem.Usagef("%s is %.40q", name, value).Remedyf("use true or false")
	}
	return value == "true", nil
}

func (s *server) restartTask(w http.ResponseWriter, r *http.Request, st stream) error {
	if _, err := st.task(r); err != nil {
		return err
	}
	return s.restartAndWait(w, r, st)
}

func (s *server) restartAndWait(w http.ResponseWriter, r *http.Request, st stream) error {
	done, err := s.carryOut(r.Context(), st, cursor.Request{Action: cursor.Restart})
	if err != nil {
		return err
	}
	if !done {
		return replyWaiting(w, st)
	}
	return replyEmpty(w, http.StatusNoContent)
}

func (s *server) resync(w http.ResponseWriter, r *http.Request, st stream) error {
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
	if _, err := s.submit(r.Context(), cursor.Request{Stream: st.Name, Action: cursor.Resync, IDs: ids, Filter: body.Filter}); err != nil {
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
