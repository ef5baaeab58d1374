package confluent

import (
	"net/url"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

const maxRetries = 100

type instance struct {
	URL           string `yaml:"url,omitempty"`
	AllowHTTP     bool   `yaml:"allow_http,omitempty"`
	Username      string `yaml:"username,omitempty"`
	ClientID      string `yaml:"client_id,omitempty"`
	TokenURL      string `yaml:"token_url,omitempty"`
	Scope         string `yaml:"scope,omitempty"`
	Retries       *int   `yaml:"retries,omitempty"`
	QueryNoDomain bool   `yaml:"query_no_domain,omitempty"`
	QueryCategory string `yaml:"query_category,omitempty"`
}

type cluster struct {
	Brokers []string `yaml:"brokers,omitempty,flow"`
	TLS     struct {
		Enabled bool `yaml:"enabled"`
	} `yaml:"tls,omitempty"`
	SASL struct {
		Mechanism string `yaml:"mechanism"`
	} `yaml:"sasl,omitempty"`
	Partitions        int `yaml:"partitions,omitempty"`
	ReplicationFactor int `yaml:"replication_factor,omitempty"`
}

type registry struct {
	URL string `yaml:"url"`
}

func (im *importer) importInstance() {
	out := &im.out.ServiceNow
	out.URL = im.address("servicenow.url")
	if out.URL == "" {
		im.todof("set SERVICENOW_URL")
	}
	im.importLogin()
	out.AllowHTTP = strings.HasPrefix(out.URL, "http:") || strings.HasPrefix(out.TokenURL, "http:")
	if out.AllowHTTP {
		im.todof("the address is http, so allow_http is set and credentials travel unencrypted; use https if you can")
	}
	for _, key := range []string{"retry.max.times", "max.retries"} {
		if retries, given := im.number(key); given {
			out.Retries = new(min(retries, maxRetries))
		}
	}
	if im.drop("proxy.url") { // not copied, since it may hold a password
		im.todof("set HTTPS_PROXY to the value of proxy.url")
	}
	if im.dropFamily("servicenow.ssl.") {
		im.todof("export the key and trust stores of servicenow.ssl.* as PEM, and set ca_file, cert_file and key_file under servicenow.tls")
	}
}

// importLogin keeps only the login in use, since ours follows from the credentials that are set.
func (im *importer) importLogin() {
	out := &im.out.ServiceNow
	authType := strings.ToUpper(im.take("auth.type"))
	username := im.take("connection.user", "servicenow.user", "servicenow.username")
	im.drop("connection.password", "servicenow.password")
	if authType != "OAUTH2" && (authType != "" || username != "" || im.options["oauth2.client.id"] == "") {
		im.dropFamily("oauth2.")
		out.Username = username
		if username == "" {
			im.todof("set SERVICENOW_USERNAME")
		}
		im.todof("set SERVICENOW_PASSWORD or SERVICENOW_PASSWORD_FILE; secrets are never copied")
		return
	}
	out.ClientID, out.TokenURL = im.take("oauth2.client.id"), im.address("oauth2.token.url")
	if scope := im.take("oauth2.client.scope"); !strings.EqualFold(scope, "any") { // Confluent's default, which names no scope
		out.Scope = scope
	}
	im.drop("oauth2.client.secret")
	im.todof("set SERVICENOW_CLIENT_SECRET or SERVICENOW_CLIENT_SECRET_FILE; secrets are never copied")
	if strings.EqualFold(im.take("oauth2.jwt.enabled"), "true") {
		im.todof("export the key of oauth2.jwt.* as PEM, and set key_file, key_id and subject under servicenow.jwt")
	}
	im.dropFamily("oauth2.jwt.")
}

func (im *importer) importCluster() {
	out := &im.out.Kafka
	for _, broker := range im.list("kafka.endpoint", "producer.override.bootstrap.servers", "bootstrap.servers") {
		if protocol, address, ok := strings.Cut(broker, "://"); ok {
			broker, out.TLS.Enabled = address, strings.HasSuffix(strings.ToUpper(protocol), "SSL")
		}
		out.Brokers = append(out.Brokers, broker)
	}
	if out.Brokers == nil {
		im.todof("set KAFKA_BROKERS and the cluster's login, which the connector had from its worker")
	}
	if im.drop("kafka.auth.mode", "kafka.api.key", "kafka.api.secret", "kafka.service.account.id") {
		out.TLS.Enabled, out.SASL.Mechanism = true, "PLAIN"
		im.todof("set KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD to a Confluent Cloud API key and its secret")
	}
	for key, count := range map[string]*int{
		"topic.creation.default.partitions": &out.Partitions, "topic.creation.default.replication.factor": &out.ReplicationFactor,
	} {
		if im.options[key] == "-1" { // the broker's default, as ours is
			im.drop(key)
		}
		*count, _ = im.number(key)
	}
}

// address takes a URL without its login and its query, where secrets may stand.
func (im *importer) address(keys ...string) string {
	text, _, _ := strings.Cut(im.take(keys...), ",")
	if text == "" {
		return ""
	}
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	address, err := url.Parse(text)
	if err != nil {
		im.problems = append(im.problems, problem.Usagef("%s is not a web address", keys[0]).Remedyf("write it as https://host"))
		return ""
	}
	if address.User != nil || address.RawQuery != "" {
		im.todof("%s lost its login or its query, which may hold a secret; check it", keys[0])
	}
	return address.Scheme + "://" + address.Host + strings.TrimRight(address.EscapedPath(), "/")
}
