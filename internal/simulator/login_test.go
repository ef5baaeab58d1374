package simulator_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nowstream/nowstream/internal/simulator"
)

type tokens struct {
	Access    string `json:"access_token"`
	Refresh   string `json:"refresh_token"`
	ExpiresIn int    `json:"expires_in"`
}

// grant returns no tokens when it is refused.
func (r rig) grant(grantType string, pairs ...string) tokens {
	form := url.Values{"grant_type": {grantType}, "client_id": {simulator.DefaultClientID}, "client_secret": {simulator.DefaultClientSecret}}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	request := r.request("POST", "/oauth_token.do", form.Encode())
	request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	return decode[tokens](r.t, r.send(request).body)
}

func (r rig) statusWith(header, value string) int {
	request := r.request("GET", target("table/sys_choice"), "")
	request.Header = http.Header{}
	request.Header.Set(header, value)
	return r.send(request).status
}

func (r rig) statusWithToken(token string) int { return r.statusWith("Authorization", "Bearer "+token) }

func TestBasicLoginLocksOut(t *testing.T) {
	r := newRig(t, simulator.Options{Behavior: behavior{LockOutAfter: 3}})
	wrong := r.request("GET", target("table/sys_choice"), "")
	wrong.SetBasicAuth(simulator.DefaultUsername, "wrong")
	equal(t, r.send(wrong).header.Get("WWW-Authenticate"), `Basic realm="Service-now"`)
	equal(t, r.get("table/sys_choice").status, 200)
	for range 3 {
		equal(t, r.LockedOut(simulator.DefaultUsername), false)
		r.send(wrong)
	}
	equal(t, r.get("table/sys_choice").status, 401)
	equal(t, r.Counters().FailedLogins, 5)
}

func TestAPIKey(t *testing.T) {
	r := newRig(t, simulator.Options{Users: []simulator.User{{Name: "ann", APIKey: "key"}, {Name: "bob"}}})
	equal(t, []int{r.statusWith("x-sn-apikey", "key"), r.statusWith("x-sn-apikey", "other"), r.statusWith("x-sn-apikey", "")},
		[]int{200, 401, 401})
	equal(t, r.Requests()[0].User, "ann")
}

func TestTokenLifecycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, simulator.Options{})
		equal(t, r.grant("password", "username", simulator.DefaultUsername, "password", "wrong"), tokens{})
		equal(t, r.grant("client_credentials", "client_secret", "wrong"), tokens{})
		first := r.grant("password", "username", simulator.DefaultUsername, "password", simulator.DefaultPassword)
		equal(t, []int{r.statusWithToken(first.Access), r.statusWithToken(first.Refresh)}, []int{200, 401})

		time.Sleep(10 * time.Minute)
		equal(t, r.grant("refresh_token", "refresh_token", first.Refresh), tokens{first.Access, first.Refresh, 1200})
		time.Sleep(20 * time.Minute)
		equal(t, r.statusWithToken(first.Access), 401)
		second := r.grant("refresh_token", "refresh_token", first.Refresh)
		equal(t, r.statusWithToken(second.Access), 200)

		equal(t, []int{r.RevokeAccessTokens(), r.RevokeRefreshTokens()}, []int{1, 1})
		equal(t, r.statusWithToken(second.Access), 401)
		equal(t, r.grant("refresh_token", "refresh_token", first.Refresh), tokens{})

		own := r.grant("client_credentials")
		equal(t, own.Refresh, "")
		equal(t, r.statusWithToken(own.Access), 200)
		equal(t, r.Counters().TokenGrants, 4)
	})
}

func newKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestJWTBearerGrant(t *testing.T) {
	key := newKey(t)
	r := newRig(t, simulator.Options{Clients: []simulator.Client{{ID: "app", Keys: map[string]crypto.PublicKey{"k1": key.Public()}}}})
	accepted := func(signer *ecdsa.PrivateKey, kid string, alter func(*jwt.RegisteredClaims)) bool {
		claims := jwt.RegisteredClaims{
			Audience: []string{"app"}, Issuer: "app", Subject: simulator.DefaultUsername, ID: rand.Text(),
			ExpiresAt: jwt.NewNumericDate(time.Now().Add(time.Hour)),
		}
		alter(&claims)
		token := jwt.NewWithClaims(jwt.SigningMethodES256, claims)
		token.Header["kid"] = kid
		assertion, err := token.SignedString(signer)
		equal(t, err, nil)
		granted := r.grant(simulator.JWTBearerGrant, "client_id", "app", "client_secret", "", "assertion", assertion)
		return r.statusWithToken(granted.Access) == 200
	}
	fixedID := func(c *jwt.RegisteredClaims) { c.ID = "once" }
	equal(t, accepted(newKey(t), "k1", fixedID), false)
	equal(t, accepted(key, "k2", fixedID), false)
	equal(t, accepted(key, "k1", fixedID), true)
	for name, alter := range map[string]func(*jwt.RegisteredClaims){
		"replayed":  fixedID,
		"audience":  func(c *jwt.RegisteredClaims) { c.Audience = []string{"other"} },
		"issuer":    func(c *jwt.RegisteredClaims) { c.Issuer = "other" },
		"subject":   func(c *jwt.RegisteredClaims) { c.Subject = "nobody" },
		"expired":   func(c *jwt.RegisteredClaims) { c.ExpiresAt = jwt.NewNumericDate(time.Now().Add(-time.Hour)) },
		"no expiry": func(c *jwt.RegisteredClaims) { c.ExpiresAt = nil },
	} {
		if accepted(key, "k1", alter) {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestMutualTLS(t *testing.T) {
	key := newKey(t)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: simulator.DefaultUsername}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	equal(t, err, nil)
	certificate, err := x509.ParseCertificate(der)
	equal(t, err, nil)
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)

	for mode, want := range map[tls.ClientAuthType]int{tls.RequireAndVerifyClientCert: 200, tls.RequireAnyClientCert: 401} {
		server := httptest.NewUnstartedServer(newRig(t, simulator.Options{}).Instance)
		server.TLS = &tls.Config{ClientAuth: mode, ClientCAs: trusted}
		server.StartTLS()
		t.Cleanup(server.Close)
		client := server.Client()
		client.Transport.(*http.Transport).TLSClientConfig.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
		answer, err := client.Get(server.URL + target("table/sys_choice"))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, answer.StatusCode, want)
		equal(t, answer.Body.Close(), nil)
	}
}
