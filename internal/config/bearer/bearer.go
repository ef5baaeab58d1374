// Package bearer obtains the OAuth tokens with which Kafka and the schema registry are logged in to.
package bearer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nowstream/nowstream/internal/config"
)

const timeout = 10 * time.Second

// Refusal is a token server's answer that holds no token. It leaves the body out, since a server may echo the request.
type Refusal struct {
	Status int
	Code   string // OAuth's, such as invalid_client
}

func (r *Refusal) Error() string { return fmt.Sprintf("status %d, error %.80q", r.Status, r.Code) }

// TokenSource gives the token that the settings hold, or one from the client-credentials grant.
// One grant serves all callers until it expires.
type TokenSource struct {
	cfg    config.Bearer
	client *http.Client

	lock    chan struct{} // guards what follows, across a request
	granted *oauth2.Token
	secret  string // what granted was obtained with
}

// NewTokenSource sends nothing. A nil dial uses the network.
func NewTokenSource(cfg config.Bearer, dial func(ctx context.Context, network, addr string) (net.Conn, error)) *TokenSource {
	return &TokenSource{cfg: cfg, lock: make(chan struct{}, 1), client: &http.Client{
		Transport: &http.Transport{DialContext: dial, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		Timeout:   timeout,
		// A redirect would carry the client secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Token reads its secret each time, so that a rotated file needs no restart.
func (s *TokenSource) Token(ctx context.Context) (string, error) {
	if s.cfg.Token.IsSet() {
		return s.cfg.Token.Reveal()
	}
	secret, err := s.cfg.ClientSecret.Reveal()
	if err != nil {
		return "", err
	}
	select {
	case s.lock <- struct{}{}:
		defer func() { <-s.lock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if s.granted.Valid() && s.secret == secret {
		return s.granted.AccessToken, nil
	}

	grant := clientcredentials.Config{ClientID: s.cfg.ClientID, ClientSecret: secret, TokenURL: s.cfg.TokenURL, Scopes: strings.Fields(s.cfg.Scope)}
	if s.cfg.Audience != "" {
		grant.EndpointParams = url.Values{"audience": {s.cfg.Audience}}
	}
	granted, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	if denied, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		err = &Refusal{Status: denied.Response.StatusCode, Code: denied.ErrorCode}
	}
	if err != nil {
		return "", fmt.Errorf("get a token from %stoken_url: %w", s.cfg.Path, err)
	}
	if !granted.Expiry.IsZero() { // without one, there is no telling when it stops working
		s.granted, s.secret = granted, secret
	}
	return granted.AccessToken, nil
}
