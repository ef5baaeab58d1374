package config

import (
	"crypto/tls"
	"crypto/x509"
	"sync/atomic"

	"github.com/nowstream/nowstream/internal/problem"
)

const maxPEMBytes = 4 << 20

// Build returns the client's side of TLS, or nil when nothing is set.
func (t TLS) Build() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CAFile != "" {
		roots, err := t.roots()
		if err != nil {
			return nil, err
		}
		config.RootCAs = roots
	}
	if t.CertFile == "" && t.KeyFile == "" {
		return config, nil
	}
	first, err := t.certificate()
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(first)
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		// A rotation replaces the two files one after the other; until they match, the last pair serves.
		if rotated, err := t.certificate(); err == nil {
			current.Store(rotated)
		}
		return current.Load(), nil
	}
	return config, nil
}

// roots adds the private CA to the system's, which an identity provider on another host may need.
func (t TLS) roots() (*x509.CertPool, error) {
	pem, err := readPEM("ca_file", t.CAFile)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, problem.Usagef("ca_file %s holds no PEM certificate", t.CAFile).
			Remedyf("export the CA as PEM, which begins with -----BEGIN CERTIFICATE-----")
	}
	return roots, nil
}

func (t TLS) certificate() (*tls.Certificate, error) {
	if t.CertFile == "" || t.KeyFile == "" {
		return nil, problem.Usagef("a client certificate needs both cert_file and key_file").
			Remedyf("set both; they may name the same file")
	}
	chain, err := readPEM("cert_file", t.CertFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("key_file", t.KeyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, problem.Usagef("client certificate %s with key %s: %w", t.CertFile, t.KeyFile, err).
			Remedyf("give a PEM certificate and its unencrypted PEM key")
	}
	return &pair, nil
}

func readPEM(key, path string) ([]byte, error) {
	pem, err := readText(path, maxPEMBytes)
	if err != nil {
		return nil, problem.Usagef("%s: %w", key, err).Remedyf("name a PEM file that this process can read")
	}
	return pem, nil
}
