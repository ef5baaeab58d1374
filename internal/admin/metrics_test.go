package admin_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/testtool"
)

const monitoring = "../../examples/monitoring/"

var busy = status.Stream{
	Name: "incident", Phase: status.PhaseBackfill, Waiting: "rate limited", LagSeconds: 2.5, CursorTime: noon, LastActivity: noon.Add(1e9),
	Attention: []string{status.DeadLetters}, DeadLetterRows: 2,
	ReconciledAt: noon, CountedAt: noon.Add(2e9), ReconcileSeconds: 86400, Repaired: status.Repairs{Missing: 3, Stale: 4, Extra: 5},
	Backfill: &status.Progress{Rows: 250, Total: 1000},
	Counts:   status.Counts{Pages: 11, RowsRead: 12, Inserts: 13, Updates: 14, Deletes: 15, Bytes: 16, DeadLetters: 17, FoundLate: 18, Errors: 19},
}

func TestMetrics(t *testing.T) {
	owner, other := startPair(t, setup{busy: true})
	owner.set(busy)
	owner.ask(`POST /connectors/incident/resync {"ids": ["a1", "b2"]}`).has(202)
	owner.ask("PUT /connectors/sys_user/pause").has(202)
	text := owner.ask("GET /metrics").has(200).body
	for line := range strings.Lines(`build_info{commit="unknown",version="devel"} 1
worker_ready 1
group_workers 2
group_streams{state="RUNNING"} 1
group_streams{state="FAILED"} 0
transactions_total{outcome="committed"} 7
transactions_total{outcome="aborted"} 1
transaction_seconds_total 1.5
stream_state{state="RUNNING",stream="incident"} 1
stream_state{state="RUNNING",stream="sys_user"} 0
stream_state{state="PAUSED",stream="sys_user"} 1
stream_health{health="attention",stream="incident"} 1
stream_health{health="ok",stream="incident"} 0
stream_reconciled_timestamp_seconds{stream="incident"} 1.7415216e+09
group_health{health="attention"} 1
group_health{health="behind"} 1
group_health{health="ok"} 0
stream_attention{reason="dead letters",stream="incident"} 1
stream_dead_letter_rows{stream="incident"} 2
stream_counted_timestamp_seconds{stream="incident"} 1.741521602e+09
stream_reconcile_interval_seconds{stream="incident"} 86400
stream_repaired_rows{difference="missing",stream="incident"} 3
stream_repaired_rows{difference="stale",stream="incident"} 4
stream_repaired_rows{difference="extra",stream="incident"} 5
stream_resync_rows{stream="incident"} 0
stream_resync_estimated_rows{stream="incident"} 2
stream_waiting{stream="incident"} 1
stream_waiting{stream="sys_user"} 0
stream_lag_seconds{stream="incident"} 2.5
stream_cursor_timestamp_seconds{stream="incident"} 1.7415216e+09
stream_last_activity_timestamp_seconds{stream="incident"} 1.741521601e+09
stream_backfill_rows{stream="incident"} 250
stream_backfill_estimated_rows{stream="incident"} 1000
stream_pages_total{stream="incident"} 11
stream_rows_read_total{stream="incident"} 12
stream_messages_total{action="insert",stream="incident"} 13
stream_messages_total{action="update",stream="incident"} 14
stream_messages_total{action="delete",stream="incident"} 15
stream_bytes_total{stream="incident"} 16
stream_dead_letters_total{stream="incident"} 17
stream_found_late_total{stream="incident"} 18
stream_errors_total{stream="incident"} 19
`) {
		mentions(t, text, "\nnowstream_"+line)
	}
	if unknown := regexp.MustCompile(`.*(timestamp_seconds|interval_seconds|(backfill|resync|estimated)_rows)\{stream="sys_user.*`).FindString(text); unknown != "" {
		t.Errorf("what is not known is exported as %s", unknown)
	}

	other.ask("GET /connectors").has(200)
	text = other.ask("GET /metrics").body
	mentions(t, text, `nowstream_group_streams{state="PAUSED"} 1`)
	if strings.Contains(text, `stream="`) {
		t.Errorf("a worker exports streams that it does not own:\n%s", text)
	}
}

// allMetrics is the exposition of a worker in which every series has come up.
func allMetrics(t *testing.T) string {
	instance := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"result": []}`))
	}))
	defer instance.Close()
	cfg := must(config.Parse([]byte(workerFile), map[string]string{"SERVICENOW_URL": instance.URL}))
	client := must(transport.New(cfg.ServiceNow, transport.Options{Logger: slog.New(slog.DiscardHandler), Once: true}))
	defer client.Close()
	check(t, client.Login(t.Context()))
	w := start(t, setup{busy: true, collectors: []prometheus.Collector{client.Collector()}})
	w.set(busy)
	w.ask(`POST /connectors/incident/resync {"ids": ["a1"]}`).has(202)
	return w.ask("GET /metrics").has(200).body
}

func TestNamedMetricsAreExported(t *testing.T) {
	exported := allMetrics(t)
	selector := regexp.MustCompile(`\b((?:nowstream|process)_\w+)(\{[^}]*\})?`)
	label := regexp.MustCompile(`(\w+)=(\\?"[A-Za-z]+\\?")?`)
	manual := string(must(os.ReadFile("../../docs/monitoring.md")))
	for file, text := range map[string]string{
		"alerts.yml":     string(must(os.ReadFile(monitoring + "alerts.yml"))),
		"dashboard.json": string(must(os.ReadFile(monitoring + "dashboard.json"))),
		"monitoring.md":  manual,
	} {
		selectors := selector.FindAllStringSubmatch(text, -1)
		if len(selectors) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, found := range selectors {
			if strings.HasPrefix(found[1], "process_") && runtime.GOOS != "linux" {
				continue
			}
			lines := strings.Join(regexp.MustCompile(`(?m)^`+found[1]+`(_bucket)?[ {].*`).FindAllString(exported, -1), "\n")
			if lines == "" {
				t.Errorf("%s names %s, which is not exported", file, found[1])
			}
			for _, matcher := range label.FindAllString(found[2], -1) {
				if !strings.HasPrefix(matcher, "job=") && !strings.Contains(lines, strings.ReplaceAll(matcher, `\`, "")) {
					t.Errorf("%s: %s has no series with %s", file, found[1], matcher)
				}
			}
		}
	}
	for _, found := range regexp.MustCompile(`# TYPE (nowstream_\w+)`).FindAllStringSubmatch(exported, -1) {
		if !strings.Contains(manual, "`"+found[1]+"`") {
			t.Errorf("monitoring.md lacks %s", found[1])
		}
	}
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), testtool.Path(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", args, err, output)
	}
}

func TestPrometheusAcceptsMetricsAndRules(t *testing.T) {
	t.Parallel()
	promtool(t, allMetrics(t), "check", "metrics")
	promtool(t, "", "check", "config", monitoring+"prometheus.yml")
	promtool(t, "", "test", "rules", monitoring+"alerts_test.yml")
}

func TestDashboardQueriesParse(t *testing.T) {
	dashboard := answer{t: t, header: http.Header{"Content-Type": {"application/json"}}, body: string(must(os.ReadFile(monitoring + "dashboard.json")))}
	dashboard.at("uid", `"nowstream"`)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	queries := regexp.MustCompile(`"expr": (".*?[^\\]")`).FindAllStringSubmatch(dashboard.body, -1)
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	for _, query := range queries {
		rules += "  - record: query\n    expr: " + strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h").Replace(query[1]) + "\n"
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	check(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", "--lint=none", file)
}
