package admin

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/internal/status/version"
)

func newMetrics(log *slog.Logger, more ...prometheus.Collector) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	own := []prometheus.Collector{
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector(),
	}
	for _, collector := range append(own, more...) {
		if err := registry.Register(collector); err != nil {
			return nil, err
		}
	}
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorLog:      slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ErrorHandling: promhttp.ContinueOnError,
	}), nil
}

func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	s.metrics.ServeHTTP(w, r)
	return nil
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("nowstream_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("nowstream_"+name, help, labels, nil), prometheus.CounterValue}
}

var (
	buildInfo       = gauge("build_info", "Always 1. The labels name the build.", "version", "commit")
	workerReady     = gauge("worker_ready", "1 while this worker is in its group and can use its state in Kafka.")
	groupWorkers    = gauge("group_workers", "Workers in the group.")
	groupStreams    = gauge("group_streams", "Streams of the whole group in each state, as this worker sees them.", "state")
	groupHealth     = gauge("group_health", "Active streams of the whole group with each health, as this worker sees them.", "health")
	transactions    = counter("transactions_total", "Kafka transactions, by outcome.", "outcome")
	transactionTime = counter("transaction_seconds_total", "Time spent in Kafka transactions.")

	streamState    = gauge("stream_state", "1 for the state that the stream is in, and 0 for the others.", "stream", "state")
	streamHealth   = gauge("stream_health", "1 for the health that the stream has, and 0 for the others.", "stream", "health")
	reconciledAt   = gauge("stream_reconciled_timestamp_seconds", "When the last finished read of every row began.", "stream")
	attention      = gauge("stream_attention", "1 for each way in which the topic is known to differ from the table.", "stream", "reason")
	unpublished    = gauge("stream_dead_letter_rows", "Rows that have had a dead letter and are still not published.", "stream")
	repaired       = gauge("stream_repaired_rows", "Rows that reconcile has repaired since the last full pass began, by how they differed.", "stream", "difference")
	reconcileEvery = gauge("stream_reconcile_interval_seconds", "The time between full passes. Absent if there are none.", "stream")
	countedAt      = gauge("stream_counted_timestamp_seconds", "When the table's count was last compared with the ledger's.", "stream")
	resyncRows     = gauge("stream_resync_rows", "Rows that the resync has read. Absent unless one is under way or waits.", "stream")
	resyncTotal    = gauge("stream_resync_estimated_rows", "Rows that the resync expects to read. Absent if unknown.", "stream")
	streamWaiting  = gauge("stream_waiting", "1 while the stream waits, as for a retry or a rate limit.", "stream")
	lag            = gauge("stream_lag_seconds", "How far the stream is behind its schedule of polls.", "stream")
	cursorTime     = gauge("stream_cursor_timestamp_seconds", "The instance's time up to which the stream has read.", "stream")
	lastActivity   = gauge("stream_last_activity_timestamp_seconds", "When the stream last dealt with a row.", "stream")
	backfillRows   = gauge("stream_backfill_rows", "Rows that the backfill has read. Absent once it is over.", "stream")
	backfillTotal  = gauge("stream_backfill_estimated_rows", "Rows that the backfill expects to read. Absent if unknown.", "stream")
	pages          = counter("stream_pages_total", "Pages read from the instance.", "stream")
	rowsRead       = counter("stream_rows_read_total", "Rows read from the instance, whether or not they had changed.", "stream")
	messages       = counter("stream_messages_total", "Changes published, by action.", "stream", "action")
	bytesSent      = counter("stream_bytes_total", "Bytes published, before compression.", "stream")
	deadLetters    = counter("stream_dead_letters_total", "Rows that could not be published.", "stream")
	foundLate      = counter("stream_found_late_total", "Rows that became visible after the tail had passed their time.", "stream")
	streamErrors   = counter("stream_errors_total", "Times that the stream failed or had to try again.", "stream")
)

var states = []status.State{status.Unassigned, status.Running, status.Paused, status.Stopped, status.Failed}

type samples chan<- prometheus.Metric

func (out samples) add(m metric, value float64, labels ...string) {
	out <- prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

// collect gives each stream's series on its owner alone, so that sums over workers count nothing twice.
func (s *server) collect(channel chan<- prometheus.Metric) {
	out, worker := samples(channel), s.Backend.Worker()
	release, commit := version.Info()
	out.add(buildInfo, 1, release, commit)
	out.add(workerReady, oneIf(worker.Ready))
	out.add(groupWorkers, float64(worker.Members))
	out.add(transactions, float64(worker.Committed), "committed")
	out.add(transactions, float64(worker.Aborted), "aborted")
	out.add(transactionTime, worker.CommitTime.Seconds())
	inState, inHealth := map[status.State]float64{}, map[status.Health]float64{}
	for _, st := range s.streams(worker) {
		inState[st.State]++
		inHealth[st.Health] += oneIf(!st.Inactive)
	}
	for _, state := range states {
		out.add(groupStreams, inState[state], string(state))
	}
	for _, health := range status.Healths {
		out.add(groupHealth, inHealth[health], string(health))
	}
	s.OffsetStore.AddResyncs(worker.Streams)
	for _, st := range worker.Streams {
		out.addStream(st)
	}
}

func (out samples) addStream(st status.Stream) {
	for _, state := range states {
		out.add(streamState, oneIf(st.State == state), st.Name, string(state))
	}
	for _, health := range status.Healths {
		out.add(streamHealth, oneIf(st.Health == health), st.Name, string(health))
	}
	for _, reason := range st.Attention {
		out.add(attention, 1, st.Name, reason)
	}
	out.add(unpublished, float64(st.DeadLetterRows), st.Name)
	if !st.ReconciledAt.IsZero() {
		out.add(repaired, float64(st.Repaired.Missing), st.Name, "missing")
		out.add(repaired, float64(st.Repaired.Stale), st.Name, "stale")
		out.add(repaired, float64(st.Repaired.Extra), st.Name, "extra")
	}
	if st.ReconcileSeconds > 0 {
		out.add(reconcileEvery, st.ReconcileSeconds, st.Name)
	}
	out.add(streamWaiting, oneIf(st.Waiting != ""), st.Name)
	out.add(lag, st.LagSeconds, st.Name)
	for m, at := range map[metric]time.Time{cursorTime: st.CursorTime, lastActivity: st.LastActivity, reconciledAt: st.ReconciledAt, countedAt: st.CountedAt} {
		if !at.IsZero() {
			out.add(m, float64(at.Unix()), st.Name)
		}
	}
	if st.Backfill != nil {
		out.addProgress(backfillRows, backfillTotal, *st.Backfill, st.Name)
	}
	if st.Resync != nil && st.Resync.Open() {
		out.addProgress(resyncRows, resyncTotal, st.Resync.Progress, st.Name)
	}
	c := st.Counts
	out.add(pages, float64(c.Pages), st.Name)
	out.add(rowsRead, float64(c.RowsRead), st.Name)
	out.add(messages, float64(c.Inserts), st.Name, config.Insert)
	out.add(messages, float64(c.Updates), st.Name, config.Update)
	out.add(messages, float64(c.Deletes), st.Name, config.Delete)
	out.add(bytesSent, float64(c.Bytes), st.Name)
	out.add(deadLetters, float64(c.DeadLetters), st.Name)
	out.add(foundLate, float64(c.FoundLate), st.Name)
	out.add(streamErrors, float64(c.Errors), st.Name)
}

func (out samples) addProgress(rows, total metric, p status.Progress, stream string) {
	out.add(rows, float64(p.Rows), stream)
	if p.Total > 0 {
		out.add(total, float64(p.Total), stream)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
