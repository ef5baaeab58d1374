package check

import (
	"cmp"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/share"
)

// Offline checks what loading the settings has not, as far as that takes no server and no secret.
func Offline(cfg *config.Config, environ []string) *Report {
	c := &checker{cfg: cfg}
	if len(cfg.Streams) == 0 && len(cfg.Shares) == 0 {
		c.fail("configuration", cfg.Require(config.NeedStreams))
	}
	c.warn("configuration", config.Misspelt(environ)...)
	if cfg.ServiceNow.URL == "" {
		c.add(Note, "configuration", "servicenow.url is not set, so a worker needs SERVICENOW_URL", "")
	}
	if len(cfg.Kafka.Brokers) == 0 {
		c.add(Note, "configuration", "kafka.brokers is not set, so a worker needs KAFKA_BROKERS", "")
	}

	report := &Report{Offline: true, Streams: []Stream{}}
	var named []config.Stream
	for _, s := range cfg.Streams {
		_, err := transform.Inputs(s.Transforms)
		c.fail("stream "+cmp.Or(s.Name, s.Table), err)
		if s.Active && !s.IsPattern() {
			named = append(named, s)
			report.Streams = append(report.Streams, Stream{Name: s.Name, Table: s.Table, Topic: s.TopicName(cfg.ServiceNow.InstanceName)})
		}
	}
	// An empty catalog relates no two tables, and a feed allows more than a table does. So these clashes are certain.
	unknown := &plan.Instance{Catalog: new(discovery.Catalog)}
	c.fail("configuration", plan.Refusals(named, unknown.Place(named, cfg.ServiceNow.InstanceName, func(string) bool { return false })))
	for _, s := range c.activeShares() {
		c.fail("share "+s.Name, share.VetOffline(cfg, cfg.Share(s.Name)))
	}
	c.add(Note, "configuration", "not checked offline: logins, rights, topics, and the names and types of tables and columns; `nowstream check` does that", "")
	report.Findings = c.findings
	report.settle()
	return report
}
