package config

import (
	"testing"
)

func TestCredentialsLeaveTheHostUnencryptedOnlyOnRequest(t *testing.T) {
	const (
		plain    = "sasl: {mechanism: PLAIN, username: u, password: p}"
		client   = "token_url: 'http://idp.test/token', client_id: c, client_secret: s"
		local    = "kafka: {brokers: localhost}\n"
		registry = local + "schema_registry: {url: 'http://registry.test', "
		brokers  = "unencrypted…KAFKA_TLS_ENABLED"
		http     = "unencrypted…SCHEMA_REGISTRY_TLS_ENABLED"
	)
	for _, c := range []struct{ yaml, variable, want string }{
		{"kafka: {brokers: [a.test, b.test], " + plain + "}", "", brokers},
		{"kafka: {brokers: [localhost, 10.0.0.1], " + plain + "}", "", brokers},
		{"kafka: {brokers: localhost.test, " + plain + "}", "", brokers},
		{"kafka: {brokers: a.test, sasl: {mechanism: oauthbearer, token: t}}", "", brokers},
		{"kafka: {brokers: a.test, sasl: {mechanism: AWS_MSK_IAM}}", "", brokers},
		{"kafka: {brokers: a.test, tls: {enabled: }, " + plain + "}", " ", brokers},
		{"kafka: {brokers: a.test, tls: {enabled: ''}, " + plain + "}", "", brokers},
		{"kafka: {brokers: a.test, tls: {enabled: false}, " + plain + "}", "", ""},
		{"kafka: {brokers: a.test, tls: {enabled: true}, " + plain + "}", "", ""},
		{"kafka: {brokers: a.test, " + plain + "}", "false", ""},
		{"kafka: {brokers: [LOCALHOST, 127.0.0.2, '[::1]:9092'], " + plain + "}", "", ""},
		{"kafka: {brokers: a.test, sasl: {mechanism: SCRAM-SHA-512, username: u, password: p}}", "", ""},
		{"kafka: {brokers: a.test}", "", ""},
		{"kafka: {brokers: a.test, sasl: {mechanism: OAUTHBEARER, " + client + "}}", "true", "unencrypted…KAFKA_SASL_ALLOW_HTTP"},
		{"kafka: {brokers: a.test, sasl: {mechanism: OAUTHBEARER, allow_http: true, " + client + "}}", "true", ""},
		{registry + "username: u, password: p}", "false", http},
		{registry + "token: t, tls: {enabled: true}}", "", http},
		{registry + "extra_headers: {X-Key: k}}", "", http},
		{registry + "token: t, tls: {enabled: false}}", "", ""},
		{registry + "auto_register: true}", "", ""},
		{local + "schema_registry: {url: 'http://localhost:8081', token: t}", "", ""},
		{local + "schema_registry: {url: 'https://registry.test', " + client + "}", "", "unencrypted…SCHEMA_REGISTRY_ALLOW_HTTP"},
		{local + "schema_registry: {url: 'https://registry.test', allow_http: true, " + client + "}", "", ""},
	} {
		t.Run(c.yaml, func(t *testing.T) {
			cfg, err := Parse([]byte(c.yaml), variables{"KAFKA_TLS_ENABLED": c.variable})
			if err == nil {
				err = cfg.Require(NeedKafka)
			}
			if c.want == "" {
				wantProblems(t, err)
			} else {
				wantProblems(t, err, c.want)
			}
		})
	}
}
