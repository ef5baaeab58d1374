package config

import (
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

var (
	groupName  = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._-]{0,99}$`)
	workerName = regexp.MustCompile(`^[a-zA-Z0-9._:\[\]-]{1,200}$`)
	headerName = regexp.MustCompile("^[a-zA-Z0-9!#$%&'*+.^_`|~-]+$")
)

// check normalises and validates all but the streams, the shares and their defaults.
func (c *Config) check(r report) {
	r.checkTags(reflect.ValueOf(c).Elem(), "")
	if !groupName.MatchString(c.Name) {
		r.failf("name", "name %s cannot begin the names of Kafka topics", problem.Quote(c.Name)).
			Remedyf("use up to 100 letters, digits and ._-, beginning with a letter or a digit")
	}
	r.checkWorker("worker_id", c.WorkerID)
	c.checkListen(r)
	c.ExcludeTables = lowerAll(c.ExcludeTables)
	for _, table := range c.ExcludeTables {
		r.checkTable("exclude_tables", table)
	}
	c.ServiceNow.check(r)
	for _, name := range slices.Sorted(maps.Keys(c.Profiles)) {
		r.checkTokenURL("profiles."+name+".token_url", c.Profiles[name].TokenURL, c.ServiceNow.AllowHTTP, instanceAllowHTTP)
	}
	c.Kafka.check(r)
	c.SchemaRegistry.check(r)
}

func (r report) checkWorker(key, id string) {
	if id != "" && !workerName.MatchString(id) {
		r.failf(key, "%s %s cannot name a worker", key, problem.Quote(id)).Remedyf("use up to 200 letters, digits and ._-:[]")
	}
}

func (c *Config) checkListen(r report) {
	if strings.EqualFold(c.Listen, Off) {
		c.Listen = Off
		return
	}
	if _, port, err := net.SplitHostPort(c.Listen); err != nil || !isPort(port) {
		r.failf("listen", "listen %s is not an address", problem.Quote(c.Listen)).
			Remedyf("write 127.0.0.1:8083 for this host only, :8083 for all interfaces, or off")
	}
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

func (k *Kafka) check(r report) {
	for i, broker := range k.Brokers {
		k.Brokers[i] = k.checkBroker(r, broker)
	}
	if k.Partitions == 0 {
		r.failf("kafka.partitions", "kafka.partitions is 0").Remedyf("use 1 or more, or -1 for the broker's default")
	}
	if k.ReplicationFactor == 0 {
		r.failf("kafka.replication_factor", "kafka.replication_factor is 0").Remedyf("use 1 or more, or -1 for the broker's default")
	}
	k.AllowCleartext = r.turnedOff("kafka.tls", k.TLS)
	r.checkTokenURL("kafka.sasl.token_url", k.SASL.TokenURL, k.SASL.AllowHTTP, "kafka.sasl.allow_http")
}

// checkBroker returns host:port, without the listener's protocol that consoles show before it.
func (k *Kafka) checkBroker(r report, broker string) string {
	const key = "kafka.brokers"
	if protocol, address, ok := strings.Cut(broker, "://"); ok {
		if strings.HasSuffix(strings.ToUpper(protocol), "SSL") && k.TLS == (TLS{}) {
			r.failf(key, "a broker is given as %s, but TLS is off", problem.Quote(protocol)).Remedyf("set kafka.tls.enabled (KAFKA_TLS_ENABLED) to true")
		}
		broker = strings.TrimSuffix(address, "/")
	}
	if strings.Contains(broker, "@") {
		r.failf(key, "a broker's address holds a login").Remedyf("move it to kafka.sasl")
		return ""
	}
	if !strings.Contains(broker, ":") {
		broker += ":9092"
	}
	if host, port, err := net.SplitHostPort(broker); err != nil || host == "" || !isPort(port) || strings.ContainsAny(host, " /;\"'") {
		r.failf(key, "broker %s is not an address", problem.Quote(broker)).Remedyf("write host:port, with commas between several")
	}
	return broker
}

func (s *SchemaRegistry) check(r report) {
	if s.URL != "" {
		s.URL = strings.TrimRight(s.URL, "/")
		if address := r.checkURL("schema_registry.url", s.URL); address != nil {
			s.checkCleartext(r, address)
		}
	}
	r.checkTokenURL("schema_registry.token_url", s.TokenURL, s.AllowHTTP, "schema_registry.allow_http")
	r.checkHeaderNames("schema_registry.extra_headers", s.ExtraHeaders)
	if s.Bearer().IsSet() && (s.Username != "" || s.Password.IsSet()) {
		r.failf("schema_registry.token", "schema_registry has both a token and a basic login").Remedyf("keep one of them")
	}
}

// lowerAll returns names in lower case, as the instance has them, and each only once.
func lowerAll(names []string) []string { return normaliseAll(names, strings.ToLower) }

func normaliseAll(names []string, normalise func(string) string) []string {
	if len(names) == 0 {
		return names
	}
	all, seen := []string{}, map[string]bool{}
	for _, name := range splitList(strings.Join(names, ",")) {
		name = normalise(name)
		if !seen[name] {
			seen[name] = true
			all = append(all, name)
		}
	}
	return all
}
