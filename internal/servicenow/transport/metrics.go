package transport

import "github.com/prometheus/client_golang/prometheus"

type metrics struct {
	requests    *prometheus.CounterVec
	duration    prometheus.Histogram
	retries     prometheus.Counter
	rateLimited prometheus.Counter

	heavyLimit, uncommitted prometheus.GaugeFunc
}

func newMetrics(s *scheduler) *metrics {
	gauge := func(name, help string, value func() int) prometheus.GaugeFunc {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 {
			s.mu.Lock()
			defer s.mu.Unlock()
			return float64(value())
		})
	}
	return &metrics{
		heavyLimit: gauge("nowstream_heavy_read_limit", "How many heavy reads may be in flight. It is below max_connections while the instance is busy.",
			func() int { return s.heavy.limit }),
		uncommitted: gauge("nowstream_uncommitted_bytes", "What has been read and not yet committed, as the memory budget counts it.", s.memory.used),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "nowstream_requests_total",
			Help: `HTTP requests to the instance, by status code, or "error" where none came back.`,
		}, []string{"status"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name:    "nowstream_request_duration_seconds",
			Help:    "Time from sending a request to the end of its reply.",
			Buckets: []float64{0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120},
		}),
		retries: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "nowstream_request_retries_total",
			Help: "Requests sent again after a failure. Waiting out a 429 is not counted.",
		}),
		rateLimited: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "nowstream_rate_limited_seconds_total",
			Help: "Time for which a 429 held all requests.",
		}),
	}
}

// Collector exposes the client's request metrics.
func (c *Client) Collector() prometheus.Collector { return c.metrics }

func (m *metrics) all() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.duration, m.retries, m.rateLimited, m.heavyLimit, m.uncommitted}
}

func (m *metrics) Describe(out chan<- *prometheus.Desc) {
	for _, metric := range m.all() {
		metric.Describe(out)
	}
}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	for _, metric := range m.all() {
		metric.Collect(out)
	}
}
