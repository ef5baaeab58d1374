package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	instanceTokenPath  = "/oauth_token.do"
	assertionLifetime  = 5 * time.Minute
	maxTokenReplyBytes = 1 << 20
)

// tokenSource is what one OAuth login remembers for the next. Only the login in progress uses it.
type tokenSource struct {
	refreshToken string
	under        secrets // the settings that refreshToken stems from
	// secretInHeader sends the client's secret by basic authentication. The instance wants it in
	// the body; another provider may want either, so a first refusal tries the other.
	secretInHeader bool
}

// fetchToken renews the last token if it can, and otherwise logs in from the start.
func (c *Client) fetchToken(ctx context.Context, login *grant, w *waiter) (*oauth2.Token, error) {
	source := &c.tokens
	if c.rotated(source.under) {
		source.refreshToken, source.under = login.secrets[secretRefreshToken], login.secrets
	}
	params, err := c.firstGrant(login.secrets)
	if err != nil {
		return nil, err
	}
	grants := []url.Values{params}
	if source.refreshToken != "" && source.refreshToken != params.Get("refresh_token") {
		grants = []url.Values{refreshGrant(source.refreshToken), params}
	}
	for _, params := range grants {
		var token *oauth2.Token
		token, err = c.requestToken(ctx, params, login, w)
		if err == nil {
			source.refreshToken = token.RefreshToken
			return token, nil
		}
		if _, refused := errors.AsType[*refusal](err); !refused {
			return nil, err
		}
		source.refreshToken = ""
	}
	if c.otherProvider() && !c.auth.hasWorked() {
		source.secretInHeader = !source.secretInHeader
	}
	return nil, err
}

// otherProvider goes by the path, since a gateway may stand in front of the instance's own endpoint.
func (c *Client) otherProvider() bool {
	return c.cfg.TokenURL != "" && !strings.HasSuffix(c.cfg.TokenURL, instanceTokenPath)
}

func (c *Client) firstGrant(known secrets) (url.Values, error) {
	switch {
	case c.cfg.JWT.KeyFile != "":
		assertion, err := c.signAssertion([]byte(known[secretJWTKey]))
		if err != nil {
			return nil, problem.Usagef("sign with jwt.key_file %s: %w", c.cfg.JWT.KeyFile, err).
				Remedyf("give an unencrypted RSA or EC private key in PEM form that suits jwt.algorithm")
		}
		return url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}}, nil
	case c.cfg.Password.IsSet():
		return url.Values{"grant_type": {"password"}, "username": {c.cfg.Username}, "password": {known[secretPassword]}}, nil
	case c.cfg.RefreshToken.IsSet():
		return refreshGrant(known[secretRefreshToken]), nil
	}
	return url.Values{"grant_type": {"client_credentials"}}, nil
}

func refreshGrant(token string) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}}
}

func (c *Client) requestToken(ctx context.Context, params url.Values, login *grant, w *waiter) (*oauth2.Token, error) {
	if c.cfg.Audience != "" {
		params.Set("audience", c.cfg.Audience)
	}
	// This configuration takes any grant type through its parameters.
	endpoint := clientcredentials.Config{
		ClientID:       c.cfg.ClientID,
		ClientSecret:   login.secrets[secretClient],
		TokenURL:       cmp.Or(c.cfg.TokenURL, c.cfg.URL+instanceTokenPath),
		Scopes:         strings.Fields(c.cfg.Scope),
		EndpointParams: params,
		AuthStyle:      oauth2.AuthStyleInParams,
	}
	if c.tokens.secretInHeader {
		endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	httpClient := &http.Client{Transport: tokenTransport{client: c, login: login, waiter: w}}
	token, err := endpoint.Token(context.WithValue(ctx, oauth2.HTTPClient, httpClient))
	if denied, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The library's own text would quote the whole body.
		said := strings.TrimSpace(denied.ErrorCode + " " + denied.ErrorDescription)
		status := &StatusError{Status: denied.Response.StatusCode, Message: printable(login.secrets.redact(said))}
		return nil, &refusal{fmt.Errorf("the token endpoint answered %w", status)}
	}
	if err != nil {
		return nil, fmt.Errorf("get a token: %w", withoutURL(err))
	}
	return token, nil
}

// tokenTransport carries the OAuth library's requests like any other: with a permit, paced and retried.
type tokenTransport struct {
	client *Client
	login  *grant
	waiter *waiter
}

func (t tokenTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	form, err := io.ReadAll(request.Body)
	if err := errors.Join(err, request.Body.Close()); err != nil {
		return nil, err
	}
	var response *http.Response
	err = t.client.send(request.Context(), &call{
		Request:   Request{Method: request.Method, Path: request.URL.Path, Header: request.Header, Body: form},
		url:       request.URL.String(),
		class:     classLogin,
		waiter:    t.waiter,
		candidate: t.login,
		token:     true,
		read: func(reply *Reply) error {
			content, err := io.ReadAll(io.LimitReader(reply.Body, maxTokenReplyBytes))
			response = &http.Response{StatusCode: reply.Status, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(content))}
			return err
		},
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (c *Client) jwtSubject() string { return cmp.Or(c.cfg.JWT.Subject, c.cfg.Username) }

func (c *Client) signAssertion(keyPEM []byte) (string, error) {
	// The instance expects to be addressed by the client's id; other providers, by their endpoint.
	audience := c.cfg.ClientID
	if c.otherProvider() {
		audience = c.cfg.TokenURL
	}
	now := c.Now()
	claims := jwt.MapClaims{
		"iss": c.cfg.ClientID,
		"aud": audience,
		"sub": c.jwtSubject(),
		"iat": now.Unix(),
		"exp": now.Add(assertionLifetime).Unix(),
		"jti": rand.Text(),
	}
	sign := func(natural string, key any) (string, error) {
		method := jwt.GetSigningMethod(cmp.Or(c.cfg.JWT.Algorithm, natural))
		if method == nil {
			return "", fmt.Errorf("unknown algorithm %q", c.cfg.JWT.Algorithm)
		}
		token := jwt.NewWithClaims(method, claims)
		if c.cfg.JWT.KeyID != "" {
			token.Header["kid"] = c.cfg.JWT.KeyID
		}
		return token.SignedString(key)
	}
	if key, err := jwt.ParseECPrivateKeyFromPEM(keyPEM); err == nil {
		return sign(fmt.Sprintf("ES%d", min(key.Params().BitSize, 512)), key) // P-521 goes with ES512
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(keyPEM)
	if err != nil {
		return "", err
	}
	return sign("RS256", key)
}
