package kafka

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

// selfSigned returns a certificate for 127.0.0.1 that is its own authority, and its two files.
func selfSigned(t *testing.T) (cert tls.Certificate, certFile, keyFile string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	certFile = writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	keyFile = writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))}))
	return must(tls.LoadX509KeyPair(certFile, keyFile)), certFile, keyFile
}

func (w *world) login() error {
	cluster, err := w.tryConnect(w.network.NewLink())
	if err != nil {
		return err
	}
	_, err = cluster.EnsureState(w.t.Context(), "login")
	return err
}

func TestTLS(t *testing.T) {
	server, serverFile, _ := selfSigned(t)
	client, certFile, keyFile := selfSigned(t)
	clients := x509.NewCertPool()
	clients.AddCert(client.Leaf)
	secure := &tls.Config{Certificates: []tls.Certificate{server}}
	w := newWorld(t, sandbox.BrokerOptions{Extra: []kfake.Opt{kfake.TLS(secure)}})
	wantProblem(t, w.login(), "kafka.tls.enabled")
	w.cfg.TLS = config.TLS{Enabled: true}
	wantProblem(t, w.login(), "kafka.tls.ca_file")
	w.cfg.TLS = config.TLS{CAFile: serverFile}
	check(t, w.login())

	mutual := &tls.Config{Certificates: secure.Certificates, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients}
	w = newWorld(t, sandbox.BrokerOptions{Extra: []kfake.Opt{kfake.TLS(mutual)}})
	w.cfg.TLS = config.TLS{CAFile: serverFile}
	wantProblem(t, w.login(), "kafka.tls.cert_file")
	w.cfg.TLS = config.TLS{CAFile: serverFile, CertFile: certFile, KeyFile: keyFile}
	check(t, w.login())
}

func TestTLSToAPlainListener(t *testing.T) {
	hangsUp := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = hangsUp.Close() }()
	go func() {
		for conn, err := hangsUp.Accept(); err == nil; conn, err = hangsUp.Accept() {
			_ = conn.Close()
		}
	}()
	_, err := Connect(t.Context(), config.Kafka{Brokers: []string{hangsUp.Addr().String()}, TLS: config.TLS{Enabled: true}}, Options{})
	wantProblem(t, err, "turn kafka.tls off")
}

func TestPasswordLogins(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			w := newWorld(t, sandbox.BrokerOptions{Extra: []kfake.Opt{kfake.EnableSASL(), kfake.Superuser(mechanism, "worker", "right-secret")}})
			wantProblem(t, w.login(), "set kafka.sasl")

			file := writeFile(t, []byte("wrong-secret\n"))
			w.cfg.SASL = config.SASL{Mechanism: mechanism, Username: "worker", Password: config.NewFileSecret(file)}
			var logged bytes.Buffer
			_, err := Connect(t.Context(), w.cfg, Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
			wantProblem(t, err, "check kafka.sasl")
			if logged.Len() > 0 || strings.Contains(err.Error(), "wrong-secret") {
				t.Errorf("error %q, log %q", err, &logged)
			}

			check(t, os.WriteFile(file, []byte("right-secret\n"), 0o600))
			check(t, w.login())

			// Each new connection reads the file again.
			cluster := w.connect()
			check(t, os.WriteFile(file, []byte("rotated-secret\n"), 0o600))
			client := must(cluster.NewClient())
			defer client.Close()
			if client.Ping(t.Context()) == nil {
				t.Error("logged in with the password from before the rotation")
			}
		})
	}
}

// acceptLogins stands in for a mechanism that kfake lacks, and passes each first message to valid.
func (w *world) acceptLogins(mechanism string, valid func(message []byte) (reply string, ok bool)) {
	w.ControlKey(int16(kmsg.SASLHandshake), func(req kmsg.Request) (kmsg.Response, error, bool) {
		w.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLHandshakeResponse)
		if req.(*kmsg.SASLHandshakeRequest).Mechanism != mechanism {
			resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
		return resp, nil, true
	})
	w.ControlKey(int16(kmsg.SASLAuthenticate), func(req kmsg.Request) (kmsg.Response, error, bool) {
		w.KeepControl()
		resp := req.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		reply, ok := valid(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		if resp.SASLAuthBytes = []byte(reply); !ok {
			resp.ErrorCode = kerr.SaslAuthenticationFailed.Code
		}
		return resp, nil, true
	})
}

func TestOAuthBearer(t *testing.T) {
	w := newWorld(t, sandbox.BrokerOptions{})
	w.acceptLogins("OAUTHBEARER", func(message []byte) (string, bool) {
		return "", string(message) == "n,,\x01auth=Bearer good\x01logicalCluster=lkc-1\x01\x01"
	})
	extensions := map[string]string{"logicalCluster": "lkc-1"}
	w.cfg.SASL = config.SASL{Mechanism: "PLAIN", Username: "u", Password: config.NewSecret("p")}
	wantProblem(t, w.login(), "kafka.sasl.mechanism")
	w.cfg.SASL = config.SASL{Mechanism: "OAUTHBEARER", Token: config.NewSecret("bad"), Extensions: extensions}
	wantProblem(t, w.login(), "SASL_AUTHENTICATION_FAILED")
	w.cfg.SASL.Token = config.NewSecret("good")
	check(t, w.login())

	var grants, redirected atomic.Int32
	provider := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch id, secret, _ := r.BasicAuth(); {
		case r.URL.Path == "/moved":
			http.Redirect(out, r, "/elsewhere", http.StatusTemporaryRedirect)
		case r.URL.Path == "/elsewhere":
			redirected.Add(1)
		case id != "app" || secret != "right-secret" || r.FormValue("scope") != "read write":
			http.Error(out, "refused "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
		default:
			grants.Add(1)
			out.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprint(out, `{"access_token":"good","expires_in":3600}`)
		}
	}))
	defer provider.Close()
	w.cfg.SASL = config.SASL{
		Mechanism: "OAUTHBEARER", TokenURL: provider.URL, ClientID: "app", ClientSecret: config.NewSecret("right-secret"),
		Scope: "read write", Extensions: extensions,
	}
	check(t, w.login())
	w.cfg.SASL.ClientSecret = config.NewSecret("wrong-secret")
	err := w.login()
	wantProblem(t, err, "token_url", "401")
	w.cfg.SASL.TokenURL += "/moved"
	wantProblem(t, w.login(), "307")
	if strings.Contains(err.Error(), "wrong-secret") || grants.Load() != 1 || redirected.Load() != 0 {
		t.Errorf("%d grants, %d redirects followed, error %q", grants.Load(), redirected.Load(), err)
	}
}

func TestAmazonIAM(t *testing.T) {
	empty := writeFile(t, nil)
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": empty, "AWS_SHARED_CREDENTIALS_FILE": empty, "AWS_PROFILE": "",
		"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "AKIDEXAMPLE", "AWS_SECRET_ACCESS_KEY": "example", "AWS_SESSION_TOKEN": "session",
	} {
		t.Setenv(name, value)
	}
	w := newWorld(t, sandbox.BrokerOptions{Network: new(sandbox.Network)})
	var logins atomic.Int32
	w.acceptLogins(mskIAM, func(message []byte) (string, bool) {
		logins.Add(1)
		var signed map[string]string
		return `{"version":"2020_10_22"}`, json.Unmarshal(message, &signed) == nil && signed["x-amz-security-token"] == "session" &&
			strings.HasPrefix(signed["x-amz-credential"], "AKIDEXAMPLE/") && len(signed["x-amz-signature"]) == 64
	})
	w.cfg.SASL.Mechanism = mskIAM
	check(t, w.login())
	if logins.Load() == 0 {
		t.Error("no login was attempted")
	}
}

func TestUnreachableBrokers(t *testing.T) {
	virtually(t, func(t *testing.T, w *world) {
		silent := w.network.NewLink()
		silent.Freeze()
		began := time.Now()
		_, err := w.tryConnect(silent)
		wantProblem(t, err, "KAFKA_BROKERS")
		if waited := time.Since(began); waited > probeTimeout {
			t.Errorf("waited %s", waited)
		}

		w.cfg.Brokers = []string{"127.0.0.1:1", w.Addr()}
		if id := must(w.connect().ID(t.Context())); id != "nowstream-sandbox" {
			t.Errorf("id %q", id)
		}

		w.ControlKey(int16(kmsg.Metadata), func(req kmsg.Request) (kmsg.Response, error, bool) {
			w.KeepControl()
			resp := req.ResponseKind().(*kmsg.MetadataResponse)
			resp.Brokers = []kmsg.MetadataResponseBroker{{Host: "localhost", Port: 2}}
			return resp, nil, true
		})
		wantProblem(t, w.login(), "advertises localhost:2", "advertised.listeners")

		w.Stop()
		wantProblem(t, w.login(), "connection refused", "KAFKA_BROKERS")
	})
}
