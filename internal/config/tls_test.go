package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func newClientPair(t *testing.T, name string) (cert, key string) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return toPEM("CERTIFICATE", certDER), toPEM("PRIVATE KEY", keyDER)
}

func toPEM(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func TestTLSTrustsAPrivateCAAndFollowsRotation(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.TLS.PeerCertificates[0].Subject.CommonName)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	seenAs := func(config *tls.Config) string {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		reply, err := client.Get(server.URL)
		if err != nil {
			return "nobody"
		}
		defer func() { _ = reply.Body.Close() }()
		name, _ := io.ReadAll(reply.Body)
		return string(name)
	}

	cert, key := newClientPair(t, "first")
	files := TLS{CertFile: tempFile(t, cert), KeyFile: tempFile(t, key)}
	distrustful, err := files.Build()
	wantProblems(t, err)
	equal(t, "without the CA", seenAs(distrustful), "nobody")

	files.CAFile = tempFile(t, "\ufeff"+toPEM("CERTIFICATE", server.Certificate().Raw))
	config, err := files.Build()
	wantProblems(t, err)
	equal(t, "at first", seenAs(config), "first")
	cert, key = newClientPair(t, "second")
	writeFile(t, files.CertFile, cert)
	equal(t, "half-way through a rotation", seenAs(config), "first")
	writeFile(t, files.KeyFile, key)
	equal(t, "after a rotation", seenAs(config), "second")
}

func TestTLSBuild(t *testing.T) {
	if config, err := (TLS{}).Build(); config != nil || err != nil {
		t.Errorf("nothing set: %v, %v", config, err)
	}
	if config, err := (TLS{Enabled: true}).Build(); config == nil || err != nil {
		t.Errorf("only enabled: %v, %v", config, err)
	}
	junk := tempFile(t, "junk")
	for want, files := range map[string]TLS{
		"no PEM certificate": {CAFile: junk}, "both cert_file and key_file": {CertFile: junk}, "unencrypted PEM key": {CertFile: junk, KeyFile: junk},
	} {
		_, err := files.Build()
		wantProblems(t, err, want)
	}
}
