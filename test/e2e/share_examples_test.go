package e2e_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/e2e"
)

var attachmentConsumer = sync.OnceValues(func() (string, error) {
	path := filepath.Join(filepath.Dir(e2e.Binary()), "attachments"+filepath.Ext(e2e.Binary()))
	if output, err := exec.Command("go", "build", "-ldflags=-w", "-o", path, "../../examples/attachments").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// expectRebuilt runs the example consumer, and compares its files with the instance's.
func expectRebuilt(s *e2e.Site, topic string, ids []string) {
	s.T.Helper()
	consumer, err := attachmentConsumer()
	if err != nil {
		s.T.Fatal(err)
	}
	dir := s.T.TempDir()
	p := e2e.StartProgram(s.T, nil, consumer, "-brokers", s.Brokers, "-topic", topic, "-dir", dir).Exits(0)
	if rebuilt := strings.Count(p.Stdout(), "\n"); rebuilt != len(ids) || rebuilt == 0 {
		s.T.Fatalf("%d files were rebuilt, want %d", rebuilt, len(ids))
	}
	sum := func(content io.Reader) string {
		hash := sha256.New()
		if _, err := io.Copy(hash, content); err != nil {
			s.T.Fatal(err)
		}
		return string(hash.Sum(nil))
	}
	for _, id := range ids {
		file, err := os.Open(filepath.Join(dir, id, s.Instance.Get("sys_attachment", id)["file_name"]))
		if err != nil {
			s.T.Fatal(err)
		}
		if sum(file) != sum(s.Instance.OpenAttachment(id)) {
			s.T.Errorf("%s differs from the attachment", file.Name())
		}
		_ = file.Close()
	}
}

func TestShareExampleOfIncidents(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	first := s.Instance.IDs("incident")[0]
	s.Instance.Update("incident", first, simulator.Row{"priority": "1", "work_notes": "Escalated."})
	s.Instance.Attach(simulator.Attachment{Table: "incident", RowID: first, FileName: "page.html", ContentType: "text/html", Content: []byte("<p>")})
	shareTo(s, "urgent", "urgent", "--config", "../../examples/share/incidents.yaml")
	urgent := idsWith(s, "incident", "priority", "1", "2")
	expectShared(s, "urgent", urgent)
	expectShared(s, "urgent.journal", idsWith(s, "sys_journal_field", "element_id", urgent...))
	expectShared(s, "urgent.schema", []string{"incident"})
	expectRebuilt(s, s.Topic("urgent.attachments"), idsWith(s, "sys_attachment", "table_sys_id", urgent...))
}

func TestShareExampleOfTransforms(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t).With("NOWSTREAM_MASK_KEY=some-long-random-text")
	s.Instance.Update("sys_user", s.Instance.IDs("sys_user")[0], simulator.Row{"title": "Manager"})
	summary := shareTo(s, "staff", "staff", "--config", "../../examples/share/transforms.yaml")
	for _, m := range expectShared(s, "staff", idsWith(s, "sys_user", "title", "Engineer", "Analyst", "Accountant")) {
		fields, title := m.Fields(), s.Instance.Get("sys_user", m.ID())["title"]
		if fields["role"] != title || fields["technical"] != fmt.Sprint(title == "Engineer") || fields["phone"] != "" || m.Key != fields["email"] || strings.Contains(m.Key, "@") {
			t.Errorf("%s: %s", m.Key, m.Raw)
		}
	}
	if summary.Skipped == 0 || summary.Skipped+summary.Rows != 10 {
		t.Errorf("%+v", summary.Run)
	}
}

func TestShareExampleOfAnEndpoint(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	const example = "../../examples/share/endpoint.yaml"
	summary := shareTo(s, "orders", "orders", "--input", "page_size=50", "--config", example)
	bulk := map[string]string{}
	for _, m := range s.Messages(s.Topic("orders")) {
		bulk[m.Key] = m.Fields()["bulk"]
	}
	if summary.Rows != simulator.ExampleOrders || len(bulk) != simulator.ExampleOrders || bulk["ORD0002"] != "false" || bulk["ORD0003"] != "true" || summary.Details.Counts.Pages != 5 {
		t.Errorf("%d orders, %+v", len(bulk), summary.Run)
	}
	s.Start("share", "orders", "--input", "page_size=5000", "--topic", s.Topic("orders"), "--config", example).Exits(2).Says("fails its check")
}

func TestShareTurnsAFailedExpressionIntoADeadLetter(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	ids := s.Instance.IDs("problem")
	for i, id := range ids {
		s.Instance.Update("problem", id, simulator.Row{"correlation_id": []string{"seven", "7"}[min(i, 1)]})
	}
	file := s.File("set.yaml", "shares:\n  - {table: problem, set: {n: int(correlation_id)}}\n")
	summary := shareTo(s, "problem", "problem", "--config", file, "--confirm")
	expectShared(s, "problem", ids[1:])
	if dead := s.Messages(s.Name + ".dead-letters"); summary.DeadLetters != 1 || len(dead) != 1 || dead[0].ID() != ids[0] {
		t.Errorf("%d dead letters, %+v", len(dead), summary.Run)
	}
}

func TestShareOfAnotherHostsEndpoint(t *testing.T) {
	t.Parallel()
	s := e2e.Seeded(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != "partner" || len(r.Cookies()) > 0 {
			t.Errorf("the request came from %q with %d cookies", user, len(r.Cookies()))
		}
		if r.FormValue("page") == "" {
			w.Header().Set("Link", `</devices?page=2>; rel="next"`)
		}
		_, _ = fmt.Fprintf(w, "<devices><device><serial>S%d</serial></device></devices>", len(r.FormValue("page")))
	}))
	defer other.Close()
	file := s.File("devices.yaml", "shares:\n  - name: devices\n    key_field: serial\n    endpoint:\n      url: "+other.URL+"/devices\n"+
		"      login: {username: partner, password: partner-password}\n      items: //device\n      paging: {preset: link}\n")
	shareTo(s, "devices", "devices", "--config", file)
	for _, m := range expectShared(s, "devices", []string{"1", "2"}) {
		if want := map[string]string{"1": "S0", "2": "S1"}[m.ID()]; m.Key != want {
			t.Errorf("item %s has the key %q", m.ID(), m.Key)
		}
	}
}
