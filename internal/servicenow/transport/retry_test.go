package transport

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { answer(w, code, "{}") }
}

func page(code int, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html;charset=UTF-8")
		answer(w, code, "<html>"+text+"</html>")
	}
}

func begin(w http.ResponseWriter) {
	_, _ = io.WriteString(w, `{"result":[`)
	w.(http.Flusher).Flush()
}

var faults = map[string]struct {
	serve    http.HandlerFunc
	badReply bool
	says     string
}{
	"202":         {status(202), false, "too busy"},
	"408":         {status(408), false, "408"},
	"500":         {status(500), true, "500"},
	"502 page":    {page(502, "Bad gateway"), false, "HTML page with status 502"},
	"503":         {status(503), false, "503"},
	"504":         {status(504), true, "504"},
	"hibernation": {page(200, "Your instance is hibernating"), false, "hibernating"},
	"no reply":    {func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, true, "timed out after 1m30s"},
	"stalled":     {func(w http.ResponseWriter, r *http.Request) { begin(w); <-r.Context().Done() }, true, "timed out after 1m30s"},
	"cut":         {func(w http.ResponseWriter, _ *http.Request) { begin(w); panic(http.ErrAbortHandler) }, true, "broke off"},
	"hung up":     {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, false, "reach acme.test"},
	"not gzip": {func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		answer(w, 200, emptyPage)
	}, true, "gzip"},
}

func TestFaultsAreRetriedAndExplained(t *testing.T) {
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var seen atomic.Int32
				r := newRig(t, loggedIn(func(w http.ResponseWriter, req *http.Request) {
					if seen.Add(1) <= 3 {
						fault.serve(w, req)
						return
					}
					answer(w, 200, emptyPage)
				}))
				var reasons []string
				ctx := WithWaiter(t.Context(), func(reason string, _ time.Time) { reasons = append(reasons, reason) })
				if body, err := fetch(ctx, r.Client, incidents); err != nil || body != emptyPage {
					t.Fatalf("got %q, %v", body, err)
				}
				if len(reasons) == 0 || !strings.Contains(reasons[0], fault.says) || reasons[len(reasons)-1] != "" {
					t.Errorf("reasons %q, want %q first and none last", reasons, fault.says)
				}
				if r.logs.count(fault.says) == 0 {
					t.Errorf("the log lacks %q: %q", fault.says, r.logs.all())
				}
			})
		})
	}
}

func TestOnlyWhatSizeMayCauseIsABadReply(t *testing.T) {
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, loggedIn(fault.serve))
				_, err := fetch(t.Context(), r.Client, Request{Path: incidents.Path, Shrinkable: true})
				wantError(t, err, fault.says)
				_, isStatus := errors.AsType[*StatusError](err)
				if errors.Is(err, ErrBadReply) != fault.badReply || isStatus || problem.IsFatal(err) {
					t.Errorf("%v is of the wrong kind", err)
				}
				want := 5.0
				if fault.badReply {
					want = 0
				}
				if got := testutil.ToFloat64(r.metrics.retries); got != want {
					t.Errorf("%v retries, want %v", got, want)
				}
			})
		})
	}
}

func TestBackoffDoublesAndFreesThePermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var times record[time.Time]
		r := newRig(t, loggedIn(func(w http.ResponseWriter, req *http.Request) {
			if strings.HasSuffix(req.URL.Path, "incident") {
				times.add(time.Now())
				w.WriteHeader(503)
			}
		}), connections(1))
		together(2, func(i int) {
			if i == 0 {
				_, _ = fetch(t.Context(), r.Client, incidents)
				return
			}
			time.Sleep(time.Second)
			start := time.Now()
			if mustFetch(t, r.Client, Request{Path: "/other"}); time.Since(start) > 0 {
				t.Errorf("waited %s behind a backoff", time.Since(start))
			}
		})
		at := times.all()
		if len(at) != 6 {
			t.Fatalf("%d attempts, want 6", len(at))
		}
		for i := range 5 {
			if gap, mean := at[i+1].Sub(at[i]), 250*time.Millisecond<<i; gap < mean*3/4 || gap > mean*5/4 {
				t.Errorf("retry %d after %s, want about %s", i+1, gap, mean)
			}
		}
	})
}

func TestRateLimitHoldsEveryRequestAndIsNoRetry(t *testing.T) {
	skewed := func(d time.Duration) string { return time.Now().Add(time.Hour + d).UTC().Format(http.TimeFormat) }
	for name, tc := range map[string]struct {
		header   func() http.Header
		min, max time.Duration // of eight pauses
	}{
		"seconds": {func() http.Header { return http.Header{"Retry-After": {"30"}} }, 4 * time.Minute, 4 * time.Minute},
		"date": {func() http.Header {
			return http.Header{"Retry-After": {skewed(30 * time.Second)}, "Date": {skewed(0)}}
		}, 4 * time.Minute, 4 * time.Minute},
		"absent":   {func() http.Header { return nil }, 137 * time.Second, 229 * time.Second},
		"nonsense": {func() http.Header { return http.Header{"Retry-After": {"-1"}} }, 137 * time.Second, 229 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var seen atomic.Int32
				r := newRig(t, loggedIn(func(w http.ResponseWriter, _ *http.Request) {
					if seen.Add(1) <= 8 {
						for name, values := range tc.header() {
							w.Header()[name] = values
						}
						w.WriteHeader(429)
					}
				}), connections(1))
				start := time.Now()
				together(10, func(int) {
					var reasons []string
					ctx := WithWaiter(t.Context(), func(reason string, until time.Time) {
						reasons = append(reasons, reason)
						if reason != "" && !until.After(time.Now()) {
							t.Errorf("%s until %s, which is no time to count down to", reason, until)
						}
					})
					_, err := fetch(ctx, r.Client, incidents)
					if took := time.Since(start); err != nil || took < tc.min || took > tc.max {
						t.Errorf("ended after %s with %v", took, err)
					}
					if len(reasons) < 2 || reasons[0] != "rate limited" {
						t.Errorf("reasons %q", reasons)
					}
				})
				held := testutil.ToFloat64(r.metrics.rateLimited)
				if retries := testutil.ToFloat64(r.metrics.retries); retries != 0 || held < tc.min.Seconds() || held > tc.max.Seconds() {
					t.Errorf("%v retries, held for %v s", retries, held)
				}
				if got := testutil.ToFloat64(r.metrics.requests.WithLabelValues("429")); got != 8 {
					t.Errorf("counted %v refusals, want 8", got)
				}
				if lints, err := testutil.CollectAndLint(r.Collector()); err != nil || len(lints) > 0 {
					t.Errorf("metrics: %v, %v", lints, err)
				}
			})
		})
	}
}

func TestRetryAfterOnAFailureIsObeyed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "60")
			w.WriteHeader(503)
		}))
		start := time.Now()
		if _, err := fetch(t.Context(), r.Client, incidents); err == nil || time.Since(start) != 5*time.Minute {
			t.Errorf("got %v after %s", err, time.Since(start))
		}
	})
}

func TestErrorsOfTheReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(status(200)))
		own := errors.New("the caller's own")
		for fail, want := range map[error]int{own: 1, ErrBadReply: 6} {
			calls := 0
			err := r.Do(t.Context(), incidents, func(*Reply) error { calls++; return fail })
			if !errors.Is(err, fail) || calls != want {
				t.Errorf("%v after %d calls, want %v after %d", err, calls, fail, want)
			}
		}
	})
}

func TestTheReadersOwnErrorOutranksACutBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		own := errors.New("the caller's own")
		err := newRig(t, loggedIn(faults["cut"].serve)).Do(t.Context(), incidents, func(reply *Reply) error {
			_, _ = io.ReadAll(reply.Body)
			return own
		})
		if !errors.Is(err, own) {
			t.Errorf("got %v", err)
		}
	})
}

func TestStatusErrorIsBoundedPrintableAndFreeOfSecrets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(func(w http.ResponseWriter, req *http.Request) {
			answer(w, 400, `{"error":{"message":"Invalid\u001b[2J\ntable","detail":"`+req.Header.Get("Authorization")+strings.Repeat("x", 9000)+`"}}`)
		}))
		_, err := fetch(t.Context(), r.Client, incidents)
		got, ok := errors.AsType[*StatusError](err)
		if !ok || got.Status != 400 || got.Message != "Invalid [2J table" ||
			len(got.Detail) != maxMessageRunes || !strings.HasPrefix(got.Detail, "Basic [secret]x") {
			t.Errorf("got %#v", err)
		}
	})
}

func TestAnyStatusAndStoredPagesReachTheReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if body := mustFetch(t, newRig(t, loggedIn(status(500))).Client, Request{Path: "/x", AnyStatus: true}); body != "{}" {
			t.Errorf("got %q", body)
		}
		r := newRig(t, loggedIn(func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("X-Attachment-Metadata", "{}")
			page(200, "saved")(w, req)
		}))
		if body := mustFetch(t, r.Client, Request{Path: "/attachment/1/file"}); body != "<html>saved</html>" {
			t.Errorf("got %q", body)
		}
	})
}

func TestStreamingBoundsEachSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(func(w http.ResponseWriter, req *http.Request) {
			gap, _ := time.ParseDuration(req.URL.RawQuery)
			for range 5 {
				begin(w)
				select {
				case <-time.After(gap):
				case <-req.Context().Done():
				}
			}
		}))
		slowly := func(reply *Reply) error {
			time.Sleep(time.Hour)
			_, err := io.Copy(io.Discard, reply.Body)
			return err
		}
		if err := r.Do(t.Context(), Request{Path: "/file?80s", Streaming: true, Shrinkable: true}, slowly); err != nil {
			t.Error(err)
		}
		wantError(t, r.Do(t.Context(), Request{Path: "/file?100s", Streaming: true, Shrinkable: true}, slowly), "timed out")
	})
}

func TestGzip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, enabled := range []bool{true, false} {
			var asked record[string]
			r := newRig(t, loggedIn(func(w http.ResponseWriter, req *http.Request) {
				if asked.add(req.Header.Get("Accept-Encoding")); !enabled {
					answer(w, 200, emptyPage)
					return
				}
				w.Header().Set("Content-Encoding", "gzip")
				packed := gzip.NewWriter(w)
				_, _ = io.WriteString(packed, emptyPage)
				_ = packed.Close()
			}), func(cfg *config.ServiceNow, _ *Options) { cfg.Gzip = enabled })
			for range 2 {
				if body := mustFetch(t, r.Client, incidents); body != emptyPage {
					t.Errorf("got %q", body)
				}
			}
			if slices.Contains(asked.all(), "gzip") != enabled {
				t.Errorf("gzip %v: asked for %q", enabled, asked.all())
			}
		}
	})
}

func TestBadAddressesAreRefusedUnsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a request was sent") }))
		long := Request{Path: incidents.Path, Query: url.Values{"sysparm_query": {strings.Repeat("^", 2700)}}}
		if r.Fits(long) || !r.Fits(incidents) {
			t.Error("Fits is wrong")
		}
		_, err := fetch(t.Context(), r.Client, long)
		wantError(t, err, "the most is 8000")
		_, err = fetch(t.Context(), r.Client, Request{Path: ".other.test/", FromRoot: true})
		wantError(t, err, "slash")
	})
}

func TestCancelAndCloseEndWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, loggedIn(faults["stalled"].serve), connections(1))
		time.AfterFunc(time.Minute, r.Close)
		together(3, func(i int) {
			time.Sleep(time.Duration(i) * time.Second)
			ctx, want := t.Context(), errClosed
			if i == 1 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, time.Second)
				defer cancel()
				want = context.DeadlineExceeded
			}
			if _, err := fetch(ctx, r.Client, incidents); !errors.Is(err, want) {
				t.Errorf("request %d: got %v, want %v", i, err, want)
			}
		})
		if _, err := fetch(t.Context(), r.Client, incidents); !errors.Is(err, errClosed) {
			t.Errorf("after Close: %v", err)
		}
	})
}
