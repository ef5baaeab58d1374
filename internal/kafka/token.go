package kafka

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nowstream/nowstream/internal/config"
)

// tokenSource gives OAUTHBEARER its token. One grant serves all of a worker's connections until it expires.
type tokenSource struct {
	cfg    config.SASL
	client *http.Client

	turn    chan struct{} // guards what follows, across a request
	granted *oauth2.Token
	secret  string // what granted was obtained with
}

func newTokenSource(cfg config.SASL, dial dialFunc) *tokenSource {
	return &tokenSource{cfg: cfg, turn: make(chan struct{}, 1), client: &http.Client{
		Transport: &http.Transport{DialContext: dial, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		Timeout:   dialTimeout,
		// A redirect would carry the client secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (s *tokenSource) token(ctx context.Context) (string, error) {
	if s.cfg.Token.IsSet() {
		return reveal(s.cfg.Token)
	}
	secret, err := reveal(s.cfg.ClientSecret)
	if err != nil {
		return "", err
	}
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if s.granted.Valid() && s.secret == secret {
		return s.granted.AccessToken, nil
	}

	grant := clientcredentials.Config{ClientID: s.cfg.ClientID, ClientSecret: secret, TokenURL: s.cfg.TokenURL, Scopes: strings.Fields(s.cfg.Scope)}
	granted, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, s.client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The reply's body is left out, since a provider may echo the request.
		err = fmt.Errorf("status %d, error %q", refusal.Response.StatusCode, refusal.ErrorCode)
	}
	if err != nil {
		return "", credentialError{fmt.Errorf("get a token from kafka.sasl.token_url: %w", err)}
	}
	if !granted.Expiry.IsZero() { // without one, there is no telling when it stops working
		s.granted, s.secret = granted, secret
	}
	return granted.AccessToken, nil
}
