package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

const probeTimeout = 10 * time.Second

// probe asks the configured brokers, then the addresses that they advertise, where all later requests go.
func (c *Cluster) probe(ctx context.Context) error {
	bounded, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	seeds := "Kafka at " + strings.Join(c.cfg.Brokers, ",")
	metadata, err := firstAnswer(bounded, c.client.SeedBrokers())
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return c.diagnose(seeds, err)
	}

	c.learnBrokers(metadata)
	var advertised []*kgo.Broker
	var addrs []string
	for _, broker := range metadata.Brokers {
		advertised = append(advertised, c.client.Broker(int(broker.NodeID)))
		addrs = append(addrs, net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
	}
	_, err = firstAnswer(bounded, advertised)
	for isLoginRefused(err) && bounded.Err() == nil { // it has just worked, and each dial backs off
		_, err = firstAnswer(bounded, advertised)
	}
	if err != nil && ctx.Err() == nil {
		return problem.Stopf("%s advertises %s, which does not answer: %w", seeds, strings.Join(addrs, ","), err).
			Remedyf("name a listener meant for this network in kafka.brokers, or correct the brokers' advertised.listeners")
	}
	return ctx.Err()
}

// firstAnswer asks all the brokers at once, so that a silent one does not hide the others.
func firstAnswer(ctx context.Context, brokers []*kgo.Broker, topics ...string) (*kmsg.MetadataResponse, error) {
	type answer struct {
		metadata *kmsg.MetadataResponse
		err      error
	}
	answers := make(chan answer, len(brokers))
	for _, broker := range brokers {
		go func() {
			metadata, err := metadataRequest(topics...).RequestWith(ctx, broker)
			answers <- answer{metadata, err}
		}()
	}
	var failure error
	for range brokers {
		select {
		case a := <-answers:
			if a.err == nil {
				return a.metadata, nil
			}
			if failure == nil || unreachable(failure) {
				failure = a.err // a broker that was reached tells more
			}
		case <-ctx.Done():
			if failure == nil {
				failure = fmt.Errorf("no answer in %s: %w", probeTimeout, ctx.Err())
			}
			return nil, failure
		}
	}
	return nil, failure
}

func unreachable(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || errors.Is(err, context.DeadlineExceeded)
}

// diagnose names the likeliest cause. A broker often just hangs up, so the settings are part of the evidence.
func (c *Cluster) diagnose(where string, err error) error {
	if isLoginRefused(err) {
		return problem.Stopf("log in to %s: %w", where, brief{err, kerr.SaslAuthenticationFailed}).Remedyf(checkLogin)
	}
	if explained := Explain(err, "log in to "+where); problem.IsFatal(explained) {
		return explained
	}
	_, noToken := errors.AsType[credentialError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, handshake := errors.AsType[handshakeError](err)
	op, _ := errors.AsType[*net.OpError](err)

	var remedy string
	switch {
	case noToken:
		remedy = checkLogin
	case untrusted:
		remedy = "set kafka.tls.ca_file to the authority that signed the broker's certificate, and use a host name that the certificate holds"
	case op != nil && op.Op == "remote error": // a TLS alert
		remedy = "set kafka.tls.cert_file and kafka.tls.key_file to a certificate that the broker trusts"
	case handshake:
		remedy = "name a TLS listener in kafka.brokers, or turn kafka.tls off"
	case unreachable(err):
		remedy = "check kafka.brokers (KAFKA_BROKERS), and that this host can reach them"
	default:
		remedy = c.disconnectRemedy()
		if errors.Is(err, io.EOF) {
			err = errors.New("the broker hung up")
		}
	}
	return problem.Stopf("connect to %s: %w", where, err).Remedyf("%s", remedy)
}

func (c *Cluster) disconnectRemedy() string {
	remedy := checkLogin
	if c.cfg.SASL.Mechanism == "" {
		remedy = "set kafka.sasl if the listener expects a login"
	}
	switch {
	case c.cfg.TLS == (config.TLS{}):
		remedy += ", and set kafka.tls.enabled if it expects TLS"
	case c.cfg.TLS.CertFile == "":
		remedy += ", and set kafka.tls.cert_file if it expects a client certificate"
	}
	return remedy
}

func badBrokers(err error) error {
	return problem.Usagef("kafka.brokers: %w", err).Remedyf("give host:port pairs, such as localhost:9092")
}
