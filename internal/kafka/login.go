package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/config/bearer"
	"github.com/nowstream/nowstream/internal/problem"
)

const (
	dialTimeout = 10 * time.Second
	redialDelay = 100 * time.Millisecond
	mskIAM      = "AWS_MSK_IAM"
)

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// handshakeError is a TLS handshake that failed on a connection that was made.
type handshakeError struct{ error }

func (e handshakeError) Error() string { return "TLS handshake: " + e.error.Error() }
func (e handshakeError) Unwrap() error { return e.error }

// credentialError is a failure to obtain credentials, before the broker has seen any.
type credentialError struct{ error }

func (e credentialError) Unwrap() error { return e.error }

func loginOptions(ctx context.Context, cfg config.Kafka, dial dialFunc) ([]kgo.Opt, error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	secure, err := cfg.TLS.Build()
	if err != nil {
		return nil, fmt.Errorf("kafka.tls: %w", err)
	}
	opts := []kgo.Opt{kgo.Dialer(brokerDialer(cfg, dial, secure))}
	if cfg.SASL.Mechanism == "" {
		return opts, nil
	}
	login, err := mechanism(ctx, cfg.SASL, dial)
	if err != nil {
		return nil, err
	}
	return append(opts, kgo.SASL(login)), nil
}

func brokerDialer(cfg config.Kafka, dial dialFunc, secure *tls.Config) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		// The settings were checked, but a bootstrap address on loopback may advertise brokers elsewhere.
		if err := cfg.CheckCleartext(addr); err != nil {
			_ = problem.Sleep(ctx, redialDelay)
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := dial(ctx, network, addr)
		if err != nil {
			// While adding partitions to a transaction, the client redials a refusing broker with no backoff of its own.
			_ = problem.Sleep(ctx, redialDelay)
			return nil, err
		}
		if secure == nil {
			return conn, nil
		}
		forHost := secure.Clone()
		forHost.ServerName, _, _ = net.SplitHostPort(addr) // it has just been dialled
		client := tls.Client(conn, forHost)
		if err := client.HandshakeContext(ctx); err != nil {
			_ = conn.Close()
			return nil, handshakeError{err}
		}
		return client, nil
	}
}

// mechanism reads its secrets at each authentication, so that a rotated file needs no restart.
func mechanism(ctx context.Context, cfg config.SASL, dial dialFunc) (sasl.Mechanism, error) {
	scramAuth := func(context.Context) (scram.Auth, error) {
		password, err := reveal(cfg.Password)
		return scram.Auth{User: cfg.Username, Pass: password}, err
	}
	switch cfg.Mechanism {
	case "PLAIN":
		return plain.Plain(func(context.Context) (plain.Auth, error) {
			password, err := reveal(cfg.Password)
			return plain.Auth{User: cfg.Username, Pass: password}, err
		}), nil
	case "SCRAM-SHA-256":
		return scram.Sha256(scramAuth), nil
	case "SCRAM-SHA-512":
		return scram.Sha512(scramAuth), nil
	case "OAUTHBEARER":
		tokens := bearer.NewTokenSource(cfg.Bearer(), dial)
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := tokens.Token(ctx)
			if err != nil {
				return oauth.Auth{}, credentialError{err}
			}
			return oauth.Auth{Token: token, Extensions: cfg.Extensions}, nil
		}), nil
	case mskIAM:
		return iamMechanism(ctx, dial)
	}
	return nil, problem.Usagef("kafka.sasl.mechanism %q is unknown", cfg.Mechanism).
		Remedyf("use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or %s", mskIAM)
}

func reveal(secret config.Secret) (string, error) {
	text, err := secret.Reveal()
	if err != nil {
		return "", credentialError{err}
	}
	return text, nil
}

func iamMechanism(ctx context.Context, dial dialFunc) (sasl.Mechanism, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.DialContext, t.DisableKeepAlives = dial, true
	})
	chain, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithHTTPClient(client))
	if err != nil {
		return nil, problem.Stopf("load the AWS configuration: %w", err).Remedyf("correct AWS_PROFILE or the files in ~/.aws")
	}
	return aws.ManagedStreamingIAM(func(ctx context.Context) (aws.Auth, error) {
		found, err := chain.Credentials.Retrieve(ctx)
		if err != nil {
			return aws.Auth{}, credentialError{fmt.Errorf("find AWS credentials in the environment, profile or role: %w", err)}
		}
		return aws.Auth{AccessKey: found.AccessKeyID, SecretKey: found.SecretAccessKey, SessionToken: found.SessionToken}, nil
	}), nil
}
