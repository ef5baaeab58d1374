package transport

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// secrets holds the value of each secret setting at one moment, by the setting's name.
type secrets map[string]string

const (
	secretPassword     = "password"
	secretClient       = "client_secret"
	secretRefreshToken = "refresh_token"
	secretAPIKey       = "api_key"
	secretBearerToken  = "bearer_token"
	secretJWTKey       = "jwt.key_file"
	secretHeaderPrefix = "extra_headers."
	// secretIssued is no setting: it is what the Authorization header carries, kept for redact.
	secretIssued = "issued"
)

func (c *Client) readSecrets() (secrets, error) {
	settings := map[string]config.Secret{
		secretPassword:     c.cfg.Password,
		secretClient:       c.cfg.ClientSecret,
		secretRefreshToken: c.cfg.RefreshToken,
		secretAPIKey:       c.cfg.APIKey,
		secretBearerToken:  c.cfg.BearerToken,
	}
	for name, value := range c.cfg.ExtraHeaders {
		settings[secretHeaderPrefix+name] = value
	}
	values := secrets{}
	for name, setting := range settings {
		if !setting.IsSet() {
			continue
		}
		value, err := setting.Reveal()
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		values[name] = value
	}
	if c.cfg.JWT.KeyFile != "" {
		key, err := os.ReadFile(c.cfg.JWT.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", secretJWTKey, err)
		}
		values[secretJWTKey] = string(key)
	}
	return values, nil
}

// rotated reports whether a secret now differs from those given. A file that is being replaced
// and cannot be read has not changed yet.
func (c *Client) rotated(old secrets) bool {
	current, err := c.readSecrets()
	if err != nil {
		return false
	}
	for name, value := range current {
		if old[name] != value {
			return true
		}
	}
	return false
}

// redact blanks the secrets in a server's text, since some servers repeat what they were sent.
func (s secrets) redact(text string) string {
	// The longest goes first, in case it holds another.
	for _, value := range slices.SortedFunc(maps.Values(s), func(a, b string) int { return len(b) - len(a) }) {
		// Blanking a value of a few letters would garble ordinary words, and so give it away.
		if len(value) >= 6 {
			text = strings.ReplaceAll(text, value, "[secret]")
		}
	}
	return text
}

// grant is what one login adds to each request. It does not change once a request has used it.
type grant struct {
	header  http.Header
	secrets secrets
	expires time.Time // zero: never
}

// authorize turns the secrets into headers, asking for a token if the login needs one.
func (c *Client) authorize(ctx context.Context, known secrets, w *waiter) (*grant, error) {
	login := &grant{header: http.Header{}, secrets: maps.Clone(known)}
	for name, value := range known {
		if header, ok := strings.CutPrefix(name, secretHeaderPrefix); ok {
			login.header.Set(header, value)
		}
	}
	if key := known[secretAPIKey]; key != "" {
		login.header.Set("X-Sn-Apikey", key)
	}
	var scheme, issued string
	switch {
	case c.usesOAuth():
		token, err := c.fetchToken(ctx, login, w)
		if err != nil {
			return nil, err
		}
		scheme, issued, login.expires = "Bearer", token.AccessToken, token.Expiry
	case c.cfg.BearerToken.IsSet():
		scheme, issued = "Bearer", known[secretBearerToken]
	case c.cfg.Username != "":
		scheme, issued = "Basic", base64.StdEncoding.EncodeToString([]byte(c.cfg.Username+":"+known[secretPassword]))
	default:
		return login, nil
	}
	login.header.Set("Authorization", scheme+" "+issued)
	login.secrets[secretIssued] = issued
	return login, nil
}

func (c *Client) usesOAuth() bool { return c.cfg.ClientID != "" }

// refusedLogin names the login that was refused, and what to look at.
func (c *Client) refusedLogin(cause error) *problem.Problem {
	var what, remedy string
	switch cfg := c.cfg; {
	case cfg.JWT.KeyFile != "":
		what = fmt.Sprintf("the JWT login of %q", c.jwtSubject())
		remedy = "check client_id, client_secret, jwt.key_id and jwt.subject, and that the verifier holds the certificate of jwt.key_file"
	case c.usesOAuth() && cfg.Password.IsSet():
		what = fmt.Sprintf("the OAuth login of user %q", cfg.Username)
		remedy = "check username, password, client_id and client_secret, and that the account is active and not locked"
	case cfg.RefreshToken.IsSet():
		what = "the login by refresh token"
		remedy = "check client_id and client_secret, and supply a new refresh_token if this one has expired or was revoked"
	case c.usesOAuth():
		what = fmt.Sprintf("the login of OAuth client %q", cfg.ClientID)
		remedy = "check client_id and client_secret, and that the client credentials grant is enabled and the client has a user"
	case cfg.BearerToken.IsSet():
		what, remedy = "the login by bearer token", "supply a bearer_token that is still valid"
	case cfg.Username != "":
		what = fmt.Sprintf("the login of user %q", cfg.Username)
		remedy = "check username and password, and that the account is active, is not locked and has the role snc_basic_auth_api_access, which basic login needs"
	case cfg.APIKey.IsSet():
		what, remedy = "the login by API key", "check api_key, and that an API access policy admits it"
	case cfg.TLS.CertFile != "":
		what, remedy = "the login by client certificate", "check that the certificate in tls.cert_file is mapped to an active user"
	default:
		what, remedy = "a request with no login", "set username and password, or another login"
	}
	// The cause is only quoted: a caller must not take this for the status of its own request.
	quoted := &loginError{text: cause.Error(), password: c.cfg.Password.IsSet()}
	return problem.Stopf("%s refused %s: %w", c.origin.Host, what, quoted).Remedyf("%s", remedy)
}

type loginError struct {
	text     string
	password bool
}

func (e *loginError) Error() string { return e.text }

// IsPasswordRefused reports whether err is a refused login of the kind that, repeated, locks an account.
func IsPasswordRefused(err error) bool {
	refused, ok := errors.AsType[*loginError](err)
	return ok && refused.password
}
