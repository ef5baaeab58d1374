package simulator

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// Client is an OAuth application registered on the instance.
type Client struct {
	ID     string
	Secret string                      // empty for a public client, which may use only the JWT bearer grant
	User   string                      // the OAuth Application User; without one, client credentials are refused
	Keys   map[string]crypto.PublicKey // by kid, for the JWT bearer grant

	SecurelyScoped bool  // its tokens reach only the APIs in Scopes
	Scopes         []API // those that its auth scopes cover
}

// JWTBearerGrant is the grant_type of the JWT bearer grant.
const JWTBearerGrant = "urn:ietf:params:oauth:grant-type:jwt-bearer"

const allowedJWTSkew = 300 * time.Second

type token struct {
	text, client, user string
	refresh            bool
	expires            time.Time
}

func (t *token) valid() bool { return time.Now().Before(t.expires) }

// SetClient adds an OAuth client, or replaces the one with that id.
func (in *Instance) SetClient(client Client) {
	in.logins.mu.Lock()
	defer in.logins.mu.Unlock()
	in.logins.clients[client.ID] = client
}

// IssueRefreshToken returns a refresh token, as an administrator would obtain one beforehand.
func (in *Instance) IssueRefreshToken(clientID, user string) string {
	in.logins.mu.Lock()
	defer in.logins.mu.Unlock()
	return in.issue(clientID, user, true).text
}

// IssueAccessToken returns a bearer token that the instance accepts, for a test's own identity provider to hand out.
func (in *Instance) IssueAccessToken(user string) string {
	in.logins.mu.Lock()
	defer in.logins.mu.Unlock()
	return in.issue("", user, false).text
}

// RevokeAccessTokens ends every access token, and returns how many were valid.
func (in *Instance) RevokeAccessTokens() int { return in.revoke(false) }

// RevokeRefreshTokens ends every refresh token, and returns how many were valid.
func (in *Instance) RevokeRefreshTokens() int { return in.revoke(true) }

func (in *Instance) revoke(refresh bool) (revoked int) {
	in.logins.mu.Lock()
	defer in.logins.mu.Unlock()
	for text, t := range in.logins.tokens {
		if t.refresh == refresh && t.valid() {
			delete(in.logins.tokens, text)
			revoked++
		}
	}
	return revoked
}

// issue returns the same token for as long as it has a whole second left.
func (in *Instance) issue(client, user string, refresh bool) *token {
	tokens := in.logins.tokens
	maps.DeleteFunc(tokens, func(_ string, t *token) bool { return !t.valid() })
	for _, t := range tokens {
		if t.client == client && t.user == user && t.refresh == refresh && time.Until(t.expires) >= time.Second {
			return t
		}
	}
	lifetime := cmp.Or(in.behavior.Load().AccessTokenLifetime, 30*time.Minute)
	if refresh {
		lifetime = cmp.Or(in.behavior.Load().RefreshTokenLifetime, 100*24*time.Hour)
	}
	t := &token{rand.Text(), client, user, refresh, time.Now().Add(lifetime)}
	tokens[t.text] = t
	return t
}

// checkScope refuses an API that the token's client may not call, before any ACL is looked at.
func (c *call) checkScope() *reply {
	switch {
	case !c.client.SecurelyScoped || slices.Contains(c.client.Scopes, c.log.API):
		return nil
	case len(c.client.Scopes) == 0:
		return failure(403, "User Not Authorized", "Access to unscoped api is not allowed")
	}
	return failure(403, "User Not Authorized", "Missing required api access scope: "+string(c.log.API))
}

type tokenReply struct {
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token,omitempty"`
	Scope        string `json:"scope"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
}

// grantToken reads only a form in the body: JSON, the query string and a basic header all fail.
func (c *call) grantToken() *reply {
	var form url.Values
	if c.request.Method == http.MethodPost && c.request.ParseForm() == nil {
		form = c.request.PostForm
	}
	c.in.logins.mu.Lock()
	defer c.in.logins.mu.Unlock()
	grant, client := form.Get("grant_type"), form.Get("client_id")
	a := c.grantee(form)
	if a == nil || a.locked {
		c.countFailedLogin()
		return newReply(401, jsonType, []byte(`{"error_description":"access_denied","error":"server_error"}`))
	}
	c.log.User = a.Name
	c.in.traffic.count(func(counters *Counters) {
		counters.TokenGrants++
		counters.GrantsByType[grant]++
	})
	access := c.in.issue(client, a.Name, false)
	answer := tokenReply{
		AccessToken: access.text, Scope: cmp.Or(form.Get("scope"), "useraccount"), TokenType: "Bearer",
		ExpiresIn: max(int(time.Until(access.expires)/time.Second), 1),
	}
	switch grant {
	case "password":
		answer.RefreshToken = c.in.issue(client, a.Name, true).text
	case "refresh_token":
		answer.RefreshToken = form.Get("refresh_token")
	}
	return jsonReply(200, answer)
}

func (c *call) grantee(form url.Values) *account {
	l, grant := &c.in.logins, form.Get("grant_type")
	client, known := l.clients[form.Get("client_id")]
	if !known || client.Secret != form.Get("client_secret") || client.Secret == "" && grant != JWTBearerGrant {
		return nil
	}
	switch grant {
	case "password":
		return c.checkPassword(form.Get("username"), form.Get("password"))
	case "client_credentials":
		return l.accounts[client.User]
	case "refresh_token":
		if t := l.tokens[form.Get("refresh_token")]; t != nil && t.refresh && t.valid() && t.client == client.ID {
			return l.accounts[t.user]
		}
	case JWTBearerGrant:
		return c.checkAssertion(client, form.Get("assertion"))
	}
	return nil
}

func (c *call) checkAssertion(client Client, assertion string) *account {
	var claims jwt.RegisteredClaims
	keyFor := func(t *jwt.Token) (any, error) {
		kid, _ := t.Header["kid"].(string)
		if key, ok := client.Keys[kid]; ok {
			return key, nil
		}
		return nil, errors.New("unknown kid")
	}
	_, err := jwt.ParseWithClaims(assertion, &claims, keyFor,
		jwt.WithValidMethods([]string{"RS256", "RS384", "RS512", "ES256", "ES384", "ES512"}),
		jwt.WithAudience(client.ID), jwt.WithIssuer(client.ID), jwt.WithExpirationRequired(),
		jwt.WithLeeway(allowedJWTSkew), jwt.WithTimeFunc(c.in.Now))
	l := &c.in.logins
	if err != nil || claims.ID == "" || l.usedJTIs[claims.ID] {
		return nil
	}
	l.usedJTIs[claims.ID] = true
	return l.accounts[claims.Subject]
}
