package admin

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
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
	if err := s.store(r.Context(), func(ctx context.Context) error { return s.OffsetStore.SetTarget(ctx, st.Name, target) }); err != nil {
		return err
	}
	return replyEmpty(w, code)
}

// submit leaves a request for a stream's owner.
func (s *server) submit(ctx context.Context, request cursor.Request) (parts []cursor.Request, err error) {
	err = s.store(ctx, func(ctx context.Context) (err error) {
		parts, err = s.OffsetStore.Submit(ctx, request)
		return err
	})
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
	return reply(w, http.StatusAccepted, waitsInKafka(st))
}

func waitsInKafka(st stream) message {
	return message{"The request waits in Kafka until the owner of " + st.Name + " carries it out."}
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
