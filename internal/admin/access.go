package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// authorize decides whether a request may make a change.
func (s *server) authorize(r *http.Request) error {
	// This holds with a token too, since a browser adds a basic password that it remembers to any page's request.
	if s.origins.Check(r) != nil {
		return refusef(http.StatusForbidden, "a web page from another origin may not make changes; use the status page at /ui, or a client that is no browser")
	}
	secret := s.Backend.Config().AdminToken
	switch {
	case secret.IsSet():
		token, err := secret.Reveal()
		if err != nil || token == "" {
			s.Log.Error("admin_token is unreadable or empty", "cause", err)
			return errors.New("admin_token cannot be read; see the worker's log")
		}
		if !sameToken(presentedToken(r), token) {
			return refusef(http.StatusUnauthorized, "changes need admin_token; send it as a bearer token or as a basic password")
		}
	case !s.loopback:
		return refusef(http.StatusForbidden, "this worker does not listen on loopback, so changes need a token; "+
			"set admin_token (NOWSTREAM_ADMIN_TOKEN) on the worker, and send it as a bearer token")
	case !isLoopback(r.Host):
		// A page whose own name has been pointed at 127.0.0.1 is of the same origin in the browser's eyes.
		return refusef(http.StatusForbidden, "without a token, changes must be addressed to localhost or a loopback address; "+
			"use one of those, or set admin_token (NOWSTREAM_ADMIN_TOKEN) on the worker")
	}
	return nil
}

func presentedToken(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// sameToken compares digests, so that the time taken does not even tell the token's length.
func sameToken(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// isLoopback takes a host with or without a port.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
