package config

import (
	"net"
	"net/url"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// turnedOff reports whether the user wrote enabled: false in the TLS block at path, rather than nothing.
func (r report) turnedOff(path string, t TLS) bool {
	_, written := r.origins[path+".enabled"]
	return written && !t.Enabled
}

// CheckCleartext refuses a broker to which the login would travel in a form that an eavesdropper can use.
// SCRAM sends only a proof, and so is never refused.
func (k Kafka) CheckCleartext(broker string) error {
	host, _, _ := net.SplitHostPort(broker)
	mechanism := k.SASL.Mechanism
	if mechanism == "" || strings.HasPrefix(mechanism, "SCRAM-") || k.TLS != (TLS{}) || k.AllowCleartext || isLoopback(host) {
		return nil
	}
	return problem.Usagef("SASL %s without TLS would send the credentials unencrypted to broker %s", mechanism, problem.Quote(broker)).
		Remedyf("set kafka.tls.enabled (KAFKA_TLS_ENABLED) to true, or to false if the network is trusted")
}

func (k Kafka) requireEncryption(r report) {
	for _, broker := range k.Brokers {
		if err := k.CheckCleartext(broker); err != nil {
			r.reject("kafka.tls.enabled", err)
			return
		}
	}
}

func (s *SchemaRegistry) checkCleartext(r report, address *url.URL) {
	hasLogin := s.Password.IsSet() || s.Bearer().IsSet() || len(s.ExtraHeaders) > 0
	if hasLogin && isCleartext(address) && !r.turnedOff("schema_registry.tls", s.TLS) {
		r.failf("schema_registry.url", "schema_registry.url is http, which would send the credentials unencrypted").
			Remedyf("use https, or set schema_registry.tls.enabled (SCHEMA_REGISTRY_TLS_ENABLED) to false if the network is trusted")
	}
}

func (r report) checkTokenURL(key, text string, allowHTTP bool, allowKey string) {
	if text == "" {
		return
	}
	if address := r.checkURL(key, text); address != nil {
		r.checkEncrypted(key, address, allowHTTP, allowKey)
	}
}

// checkEncrypted takes the value and the key of the setting that allows http.
func (r report) checkEncrypted(key string, address *url.URL, allowHTTP bool, allowKey string) {
	if isCleartext(address) && !allowHTTP {
		r.failf(key, "%s is http, which would send the credentials unencrypted", key).
			Remedyf("use https, or set %s (%s) to true", allowKey, variablePart(allowKey))
	}
}

func isCleartext(address *url.URL) bool {
	return address.Scheme == "http" && !isLoopback(address.Hostname())
}
