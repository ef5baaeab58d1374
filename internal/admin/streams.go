package admin

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/status"
)

// stream is what this worker can say about any stream of its group.
type stream struct {
	status.Stream
	// settings is nil if only another worker's configuration has the stream.
	settings *config.Stream
}

func (st stream) inactive() bool { return st.settings != nil && !st.settings.Active }

// streams returns, sorted by name, the owners' reports overlaid with this worker's fresher ones.
func (s *server) streams(worker status.Worker) []stream {
	known := s.Backend.Streams()
	settings := make(map[string]*config.Stream, len(known))
	for i := range known {
		settings[known[i].Name] = &known[i]
	}
	all := map[string]stream{}
	for _, reported := range s.OffsetStore.Statuses(known, s.Backend.Config().ServiceNow.InstanceName) {
		if reported.Worker == worker.ID {
			// If the worker still runs the stream, it says so below. If not, its own record is out of date.
			reported.State, reported.Worker, reported.Waiting, reported.Error, reported.Remedy = status.Unassigned, "", "", "", ""
			if target := s.OffsetStore.Target(reported.Name); target != status.Running {
				reported.State = target
			}
		}
		// A record outlives the removal of a stream, so an unknown stream is listed only if another live worker reports it.
		if reported.Worker != "" || settings[reported.Name] != nil {
			all[reported.Name] = stream{reported.Assessed(), settings[reported.Name]}
		}
	}
	for _, own := range worker.Streams {
		own.Worker = worker.ID
		all[own.Name] = stream{own, settings[own.Name]}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b stream) int { return cmp.Compare(a.Name, b.Name) })
}

// withResyncs returns the streams' statuses, each with its present or last resync.
func (s *server) withResyncs(streams ...stream) []status.Stream {
	statuses := make([]status.Stream, len(streams))
	for i, st := range streams {
		statuses[i] = st.Stream
	}
	s.OffsetStore.AddResyncs(statuses)
	return statuses
}

func (s *server) find(name string) (stream, error) {
	for _, st := range s.streams(s.Backend.Worker()) {
		if st.Name == name {
			return st, nil
		}
	}
	return stream{}, errNoConnector(name)
}

func errNoConnector(name string) error {
	return refusef(http.StatusNotFound, "Connector %s not found", name)
}

// defined reports whether a stream was made over the API.
func (s *server) defined(name string) bool {
	return s.OffsetStore.Value(cursor.KindDefinition, name) != nil
}

type streamHandler func(*server, http.ResponseWriter, *http.Request, stream) error

// ofOwner is ofStream for a request that the stream's owner carries out. A scheduled share takes none.
func ofOwner(handle streamHandler) handler {
	return ofStream(func(s *server, w http.ResponseWriter, r *http.Request, st stream) error {
		if name, ok := strings.CutPrefix(st.Name, share.StatusPrefix); ok {
			return problem.Usagef("%s is a scheduled share, which has no restart, resync or offset to change", st.Name).
				Remedyf("run it now with `nowstream share %s`, adding --restart to abandon an unfinished run; to retry a failed one, pause and resume it", name)
		}
		return handle(s, w, r, st)
	})
}

// ofStream hands a handler the stream that the path names.
func ofStream(handle streamHandler) handler {
	return func(s *server, w http.ResponseWriter, r *http.Request) error {
		if err := s.catchUp(r); err != nil {
			return err
		}
		st, err := s.find(r.PathValue("name"))
		if err != nil {
			return err
		}
		return handle(s, w, r, st)
	}
}
