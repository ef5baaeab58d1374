package admin

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/nowstream/nowstream/internal/status"
)

// sourceType is Connect's word for a connector that writes to Kafka.
const sourceType = "source"

type connectorInfo struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
	Tasks  []taskID          `json:"tasks"`
	Type   string            `json:"type"`
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

type connectorStatus struct {
	Name      string      `json:"name"`
	Connector runState    `json:"connector"`
	Tasks     []taskState `json:"tasks"`
	Type      string      `json:"type"`
}

type runState struct {
	State  status.State `json:"state"`
	Worker string       `json:"worker_id"`
	Trace  string       `json:"trace,omitempty"`
}

type taskState struct {
	ID int `json:"id"`
	runState
}

// taskIDs holds the one task that a stream is, unless it is stopped.
func (st stream) taskIDs() []taskID {
	if st.State == status.Stopped {
		return []taskID{}
	}
	return []taskID{{Connector: st.Name}}
}

// connectorStatus gives connector and task the same state, since tools look for a failure in either.
func (st stream) connectorStatus() connectorStatus {
	state := runState{State: st.State, Worker: st.Worker}
	if st.State == status.Failed {
		state.Trace = st.Error
		if st.Remedy != "" {
			state.Trace += "; " + st.Remedy
		}
	}
	answer := connectorStatus{Name: st.Name, Connector: state, Tasks: []taskState{}, Type: sourceType}
	for _, id := range st.taskIDs() {
		answer.Tasks = append(answer.Tasks, taskState{id.Task, state})
	}
	return answer
}

// flat returns a definition as it was given, and any other stream's settings in full.
func (s *server) flat(st stream) map[string]string {
	flat, err := s.OffsetStore.Definition(st.Name)
	switch {
	case err == nil && flat != nil && !s.inFile(st.Name):
	case st.settings != nil:
		flat = st.settings.Flat()
	default:
		flat = map[string]string{"table": st.Table, "topic": st.Topic}
	}
	flat[nameKey], flat[classKey] = st.Name, cmp.Or(flat[classKey], pluginClass)
	return flat
}

func (s *server) connectorInfo(st stream) connectorInfo {
	return connectorInfo{st.Name, s.flat(st), st.taskIDs(), sourceType}
}

func (s *server) list(w http.ResponseWriter, r *http.Request) error {
	if err := s.catchUp(r); err != nil {
		return err
	}
	streams, expand := s.streams(s.Backend.Worker()), r.URL.Query()["expand"]
	if len(expand) == 0 {
		names := make([]string, len(streams))
		for i, st := range streams {
			names[i] = st.Name
		}
		return reply(w, http.StatusOK, names)
	}
	type expansion struct {
		Status connectorStatus `json:"status,omitzero"`
		Info   connectorInfo   `json:"info,omitzero"`
	}
	expanded := make(map[string]expansion, len(streams))
	for _, st := range streams {
		var e expansion
		if slices.Contains(expand, "status") {
			e.Status = st.connectorStatus()
		}
		if slices.Contains(expand, "info") {
			e.Info = s.connectorInfo(st)
		}
		expanded[st.Name] = e
	}
	return reply(w, http.StatusOK, expanded)
}

func (s *server) info(w http.ResponseWriter, _ *http.Request, st stream) error {
	return reply(w, http.StatusOK, s.connectorInfo(st))
}

func (s *server) config(w http.ResponseWriter, _ *http.Request, st stream) error {
	return reply(w, http.StatusOK, s.flat(st))
}

func (s *server) status(w http.ResponseWriter, _ *http.Request, st stream) error {
	return reply(w, http.StatusOK, st.connectorStatus())
}

func (s *server) tasks(w http.ResponseWriter, _ *http.Request, st stream) error {
	type task struct {
		ID     taskID            `json:"id"`
		Config map[string]string `json:"config"`
	}
	tasks := []task{}
	for _, id := range st.taskIDs() {
		tasks = append(tasks, task{id, s.flat(st)})
	}
	return reply(w, http.StatusOK, tasks)
}

// task returns the task that the path names.
func (st stream) task(r *http.Request) (taskState, error) {
	tasks := st.connectorStatus().Tasks
	if len(tasks) == 0 || r.PathValue("task") != "0" {
		return taskState{}, refusef(http.StatusNotFound, "Task %s-%s not found; a stream is task 0, and has none while it is stopped", st.Name, r.PathValue("task"))
	}
	return tasks[0], nil
}

func (s *server) taskStatus(w http.ResponseWriter, r *http.Request, st stream) error {
	task, err := st.task(r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, task)
}

func (s *server) topics(w http.ResponseWriter, _ *http.Request, st stream) error {
	type active struct {
		Topics []string `json:"topics"`
	}
	topics := []string{}
	if st.Topic != "" { // A definition that cannot be used has none.
		topics = append(topics, st.Topic)
	}
	return reply(w, http.StatusOK, map[string]active{st.Name: {topics}})
}

// resetTopics has nothing to forget: a stream's topic follows from its settings, so a former one is never listed.
func (s *server) resetTopics(w http.ResponseWriter, _ *http.Request, _ stream) error {
	return replyEmpty(w, http.StatusAccepted)
}
