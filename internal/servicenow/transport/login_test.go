package transport

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
)

var (
	tables = Request{Path: "/v2/table/sys_db_object?sysparm_limit=1"}

	secret        = config.NewSecret
	clientLogin   = config.Login{ClientID: "connector", ClientSecret: secret("client secret")}
	passwordLogin = config.Login{ClientID: "connector", ClientSecret: secret("client secret"), Username: "kafka", Password: secret("correct horse")}
)

func newInstance(t testing.TB, keys map[string]crypto.PublicKey) *simulator.Instance {
	in := simulator.New(simulator.Options{
		Users:    []simulator.User{{Name: "kafka", Password: "correct horse", APIKey: "the api key"}},
		Clients:  []simulator.Client{{ID: "connector", Secret: "client secret", User: "kafka", Keys: keys}},
		Behavior: simulator.Behavior{LockOutAfter: 5},
	})
	t.Cleanup(in.Close)
	return in
}

func as(login config.Login) func(*config.ServiceNow, *Options) {
	return func(cfg *config.ServiceNow, _ *Options) { cfg.Login = login }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func save(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func savePEM(t *testing.T, kind string, der []byte) string {
	return save(t, filepath.Join(t.TempDir(), "file.pem"), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
}

func saveKey(t *testing.T, key crypto.Signer) string {
	return savePEM(t, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
}

func TestEachLoginWorksAndAWrongOneCostsTwoAttempts(t *testing.T) {
	rsaKey, ecKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(ecdsa.GenerateKey(elliptic.P521(), rand.Reader))
	keys := map[string]crypto.PublicKey{"rsa": rsaKey.Public(), "ec": ecKey.Public()}
	signed := func(key crypto.Signer, id, algorithm string) config.Login {
		login := clientLogin
		login.JWT = config.JWT{KeyFile: saveKey(t, key), KeyID: id, Subject: "kafka", Algorithm: algorithm}
		return login
	}
	wrong := secret("not the right one")
	for name, tc := range map[string]struct {
		login  config.Login
		issue  func(*simulator.Instance, *config.Login)
		spoil  func(*config.Login)
		grant  string
		remedy string
	}{
		"basic":              {login: basicLogin, spoil: func(l *config.Login) { l.Password = wrong }, remedy: "check username and password"},
		"password":           {login: passwordLogin, spoil: func(l *config.Login) { l.Password = wrong }, grant: "password", remedy: "client_secret"},
		"client credentials": {login: clientLogin, spoil: func(l *config.Login) { l.ClientSecret = wrong }, grant: "client_credentials", remedy: "grant is enabled"},
		"API key":            {login: config.Login{APIKey: secret("the api key")}, spoil: func(l *config.Login) { l.APIKey = wrong }, remedy: "api_key"},
		"JWT with RSA":       {login: signed(rsaKey, "rsa", "RS384"), spoil: func(l *config.Login) { l.JWT.KeyID = "ec" }, grant: simulator.JWTBearerGrant, remedy: "jwt.key_id"},
		"JWT with EC":        {login: signed(ecKey, "ec", ""), spoil: func(l *config.Login) { l.JWT.Subject = "nobody" }, grant: simulator.JWTBearerGrant, remedy: "jwt.subject"},
		"refresh token": {
			login: clientLogin,
			issue: func(in *simulator.Instance, l *config.Login) {
				l.RefreshToken = secret(in.IssueRefreshToken("connector", "kafka"))
			},
			spoil: func(l *config.Login) { l.RefreshToken = wrong }, grant: "refresh_token", remedy: "new refresh_token",
		},
		"bearer token": {
			issue: func(in *simulator.Instance, l *config.Login) { l.BearerToken = secret(in.IssueAccessToken("kafka")) },
			spoil: func(l *config.Login) { l.BearerToken = wrong }, remedy: "bearer_token",
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := newInstance(t, keys)
			if tc.issue != nil {
				tc.issue(in, &tc.login)
			}
			server := httptest.NewServer(in)
			defer server.Close()
			cfg := settings(server.URL)
			cfg.Login = tc.login
			c := open(t, cfg, Options{})
			together(10, func(int) { mustFetch(t, c, tables) })
			grants := map[string]int{}
			if tc.grant != "" {
				grants[tc.grant] = 1
			}
			if got := in.Counters(); !maps.Equal(got.GrantsByType, grants) || got.Requests != 11+len(grants) {
				t.Errorf("%d requests with grants %v", got.Requests, got.GrantsByType)
			}

			tc.spoil(&tc.login)
			synctest.Test(t, func(t *testing.T) {
				in := newInstance(t, keys)
				r := newRig(t, in, as(tc.login))
				together(50, func(i int) {
					time.Sleep(time.Duration(i*i) * time.Second)
					_, err := fetch(t.Context(), r.Client, tables)
					if !problem.IsFatal(err) || problem.IsUsage(err) || !strings.Contains(err.Error(), tc.remedy) {
						t.Errorf("got %v", err)
					} else if strings.Contains(err.Error()+strings.Join(r.logs.all(), ""), "not the right one") {
						t.Errorf("the secret is in %v or %q", err, r.logs.all())
					}
				})
				if got := in.Counters().Requests; got != 2 {
					t.Errorf("%d attempts, want 2", got)
				}
			})
		})
	}
}

func TestLapsedTokensCauseOneSharedLogin(t *testing.T) {
	for name, tc := range map[string]struct {
		lapse func(*simulator.Instance)
		grant string
	}{
		"expired":      {func(*simulator.Instance) { time.Sleep(time.Hour) }, "refresh_token"},
		"revoked":      {func(in *simulator.Instance) { in.RevokeAccessTokens() }, "refresh_token"},
		"both revoked": {func(in *simulator.Instance) { in.RevokeAccessTokens(); in.RevokeRefreshTokens() }, "password"},
		"both expired": {func(*simulator.Instance) { time.Sleep(101 * 24 * time.Hour) }, "password"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in := newInstance(t, nil)
				r := newRig(t, in, as(passwordLogin))
				mustFetch(t, r.Client, tables)
				tc.lapse(in)
				in.ResetCounters()
				start := time.Now()
				together(50, func(int) { mustFetch(t, r.Client, tables) })
				got := in.Counters()
				if !maps.Equal(got.GrantsByType, map[string]int{tc.grant: 1}) || got.ByStatus[401] > 5 || time.Since(start) > 0 {
					t.Errorf("grants %v and statuses %v in %s", got.GrantsByType, got.ByStatus, time.Since(start))
				}
			})
		})
	}
}

func TestThePasswordTakesOverFromASuppliedRefreshToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, login := newInstance(t, nil), passwordLogin
		login.RefreshToken = secret(in.IssueRefreshToken("connector", "kafka"))
		r := newRig(t, in, as(login))
		for _, grant := range []string{"refresh_token", "password"} {
			in.ResetCounters()
			if mustFetch(t, r.Client, tables); !maps.Equal(in.Counters().GrantsByType, map[string]int{grant: 1}) {
				t.Errorf("grants %v, want %s", in.Counters().GrantsByType, grant)
			}
			time.Sleep(101 * 24 * time.Hour)
		}
	})
}

func TestStrayRefusalsAreRiddenOut(t *testing.T) {
	for _, tc := range []struct{ skip, times int }{{0, 1}, {1, 1}, {1, 3}} {
		synctest.Test(t, func(t *testing.T) {
			in := newInstance(t, nil)
			fault := in.Inject(simulator.Fault{Kind: simulator.Unauthorized, Skip: tc.skip, Times: tc.times})
			r := newRig(t, in, func(_ *config.ServiceNow, opts *Options) { opts.Once = true })
			together(20, func(int) { mustFetch(t, r.Client, tables) })
			if fault.Fired() != tc.times {
				t.Errorf("%+v: fired %d times", tc, fault.Fired())
			}
		})
	}
}

func TestAChangedPasswordHoldsUntilItsFileIsRotated(t *testing.T) {
	for _, inFlight := range []int{1, 20} {
		synctest.Test(t, func(t *testing.T) {
			in := newInstance(t, nil)
			file := save(t, filepath.Join(t.TempDir(), "password"), "correct horse\n")
			r := newRig(t, in, as(config.Login{Username: "kafka", Password: config.NewFileSecret(file)}))
			mustFetch(t, r.Client, tables)
			in.SetUser(simulator.User{Name: "kafka", Password: "battery staple"})
			time.AfterFunc(14*time.Minute, func() { save(t, file, "battery staple\n") })

			start := time.Now()
			limited, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			together(inFlight, func(int) {
				var reasons []string
				ctx := WithWaiter(limited, func(reason string, _ time.Time) { reasons = append(reasons, reason) })
				if _, err := fetch(ctx, r.Client, tables); err != nil || !strings.Contains(strings.Join(reasons, ""), "check username and password") {
					t.Errorf("got %v after %q", err, reasons)
				}
			})
			if failed := in.Counters().FailedLogins; failed != 4 || in.LockedOut("kafka") || time.Since(start) > 14*time.Minute+rereadInterval {
				t.Errorf("%d failed logins in %s", failed, time.Since(start))
			}
			if r.logs.count("level=ERROR") != 1 {
				t.Errorf("log: %q", r.logs.all())
			}
		})
	}
}

func TestAHoldEndsByItsProbeOrAtOnceForAFiniteCommand(t *testing.T) {
	for _, once := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			in := newInstance(t, nil)
			r := newRig(t, in, func(_ *config.ServiceNow, opts *Options) { opts.Once = once })
			mustFetch(t, r.Client, tables)
			fault := in.Inject(simulator.Fault{Kind: simulator.Unauthorized})
			defer time.AfterFunc(time.Hour, fault.Clear).Stop()
			together(20, func(int) {
				if _, err := fetch(t.Context(), r.Client, tables); problem.IsFatal(err) != once || !once && err != nil {
					t.Errorf("once %v: got %v", once, err)
				}
			})
			if fired := fault.Fired(); once && fired != 4 || !once && fired != 7 {
				t.Errorf("once %v: %d refusals", once, fired)
			}
		})
	}
}

func TestARotatedSecretIsUsedBeforeTheOldOneFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file := save(t, filepath.Join(t.TempDir(), "key"), "first")
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			answer(w, 200, req.Header.Get("x-sn-apikey"))
		}), as(config.Login{APIKey: config.NewFileSecret(file)}))
		var got []string
		for _, content := range []string{"second", "", "third", "third"} {
			got = append(got, mustFetch(t, r.Client, tables))
			save(t, file, content)
			got = append(got, mustFetch(t, r.Client, tables))
			time.Sleep(rereadInterval)
		}
		if want := "first first second second second second third third"; strings.Join(got, " ") != want {
			t.Errorf("sent %q, want %s", got, want)
		}
	})
}

// refuse answers as the instance does.
func refuse(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		answer(w, code, `{"error":{"message":"User Not Authorized","detail":null},"status":"failure"}`)
	}
}

func TestARefusalOfOnePathHoldsNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(refuse(401)))
		_, err := fetch(t.Context(), r.Client, Request{Path: "/stats/incident"})
		wantError(t, err, "access policy cover /stats/incident")
		if got, ok := errors.AsType[*StatusError](err); !ok || got.Status != 401 {
			t.Errorf("got %#v", err)
		}
		mustFetch(t, r.Client, tables)
	})
}

func TestWhatTheFirstReplyProves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if err := newRig(t, refuse(403)).Login(t.Context()); err != nil {
			t.Errorf("403: %v", err)
		}
		elsewhere := newRig(t, newInstance(t, nil), func(cfg *config.ServiceNow, _ *Options) { cfg.APIPath = "/api/wrong" })
		wantError(t, elsewhere.Login(t.Context()), "servicenow.api_path")

		var seen record[string]
		broken := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			seen.add(req.URL.Path)
			w.WriteHeader(500)
		}))
		together(30, func(int) {
			if _, err := fetch(t.Context(), broken.Client, incidents); err == nil || problem.IsFatal(err) || errors.Is(err, ErrBadReply) {
				t.Errorf("500: %v", err)
			}
		})
		if len(seen.all()) != 6 {
			t.Errorf("sent %q, want one probe and its retries", seen.all())
		}
	})
}

func TestAForeignHostGetsNoProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen record[string]
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			if seen.add(req.URL.Path+req.Header.Get("Authorization")) > 1 {
				w.WriteHeader(401)
			}
		}), as(config.Login{}), func(_ *config.ServiceNow, opts *Options) { opts.Foreign = true })
		orders := Request{Path: "/orders", FromRoot: true}
		mustFetch(t, r.Client, orders)
		_, err := fetch(t.Context(), r.Client, orders)
		if got := strings.Join(seen.all(), " "); !problem.IsFatal(err) || got != "/orders /orders /orders" {
			t.Errorf("got %v after %s", err, got)
		}
	})
}

func TestAnUnusableJWTKeyIsAUsageError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		login := clientLogin
		login.JWT = config.JWT{KeyFile: save(t, filepath.Join(t.TempDir(), "key"), "no key"), Subject: "kafka"}
		if err := newRig(t, status(200), as(login)).Login(t.Context()); !problem.IsUsage(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAChangedPasswordCostsFourFailuresHoweverManyConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInstance(t, nil)
		const roundTrip, work = 100 * time.Millisecond, 5 * time.Second
		r := newRig(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			time.Sleep(roundTrip)
			in.ServeHTTP(w, req)
		}), connections(32), func(_ *config.ServiceNow, opts *Options) { opts.Once = true })
		mustFetch(t, r.Client, tables)
		in.Configure(func(b *simulator.Behavior) { b.PageLatency = work })
		together(32, func(int) { mustFetch(t, r.Client, tables) })
		if peak := in.Counters().PeakConcurrency; peak != 32 {
			t.Errorf("%d slow requests at once, want 32", peak)
		}

		in.SetUser(simulator.User{Name: "kafka", Password: "battery staple"})
		together(100, func(int) {
			if _, err := fetch(t.Context(), r.Client, tables); !problem.IsFatal(err) {
				t.Errorf("got %v", err)
			}
		})
		if failed := in.Counters().FailedLogins; failed != 4 || in.LockedOut("kafka") {
			t.Errorf("%d failed logins", failed)
		}
	})
}
