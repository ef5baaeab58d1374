package sandbox

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator"
)

// ServeHTTP serves the instance, and under /demo/ what the tutorial's reader has no other tool for.
func (s *Sandbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, "/demo/") {
		s.Instance.ServeHTTP(w, r)
		return
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /demo/table-cleaner/{table}", s.cleanTable)
	routes.HandleFunc("DELETE /demo/topics/{topic}", s.deleteTopic)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	routes.ServeHTTP(w, r)
}

// cleanTable removes rows and leaves no audit row, as the instance's table cleaner does.
func (s *Sandbox) cleanTable(w http.ResponseWriter, r *http.Request) {
	table := r.PathValue("table")
	rows, err := strconv.Atoi(r.FormValue("rows"))
	if err != nil || rows < 1 || !slices.Contains([]string{"incident", "problem", "change_request"}, table) {
		http.Error(w, "name incident, problem or change_request, and how many rows, as in incident?rows=5", http.StatusBadRequest)
		return
	}
	chosen := map[string]bool{}
	ids := s.Instance.IDs(table)
	for _, id := range ids[:min(rows, len(ids))] {
		chosen[id] = true
	}
	removed := s.Instance.Clean(table, func(row simulator.Record) bool { return chosen[row.ID()] })
	_, _ = fmt.Fprintf(w, "Removed %d rows of %s, with no audit row.\n", len(removed), table)
}

func (s *Sandbox) deleteTopic(w http.ResponseWriter, r *http.Request) {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Broker.Addr()), kgo.Dialer(s.Network.Dial))
	if err == nil {
		defer client.Close()
		_, err = kadm.NewClient(client).DeleteTopic(r.Context(), r.PathValue("topic"))
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = fmt.Fprintln(w, "Deleted the topic.")
}
