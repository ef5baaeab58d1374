package discovery_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/plantest"
)

func refresh(t *testing.T, w *world) {
	if err := w.Catalog.Refresh(t.Context()); err != nil {
		t.Error(err)
	}
}

// settle loads incident and sys_user, a while after the instance was set up, and clears the counters.
func settle(t *testing.T, w *world) {
	time.Sleep(time.Hour)
	table(t, w, "incident")
	table(t, w, "sys_user")
	refresh(t, w)
	w.Instance.ResetCounters()
}

func TestAQuietCheckIsThreeSmallRequests(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		before := table(t, w, "incident")
		refresh(t, w)
		if counters := w.Instance.Counters(); counters.Requests != 3 || counters.RowsReturned != 3 {
			t.Errorf("%d requests for %d rows, want 3 for the 3 secrets", counters.Requests, counters.RowsReturned)
		}
		time.Sleep(11 * time.Minute)
		refresh(t, w)
		w.Catalog.Forget("sys_user")
		refresh(t, w)
		if w.Catalog.Revision() != 0 || table(t, w, "incident") != before {
			t.Error("reading the same dictionary again counts as a change")
		}
	})
}

func TestRefreshSeesAColumnTurnSecret(t *testing.T) {
	secret := simulator.Row{"internal_type": "password2"}
	for name, change := range map[string]func(w *world){
		"retyped": func(w *world) { w.Instance.RetypeColumn("task", "description", "password2") },
		"with an old stamp": func(w *world) {
			editDictionary(w, "task", "description", secret, simulator.WithoutSystemFields())
		},
		"by a new child": func(w *world) {
			w.Instance.CreateTable(simulator.Table{Name: "u_child", Extends: "incident"})
			w.Instance.Insert("sys_dictionary", simulator.Row{"name": "u_child", "element": "description", "internal_type": "password"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			plantest.Run(t, func(t *testing.T, w *world) {
				settle(t, w)
				change(w)
				refresh(t, w)
				if has(table(t, w, "incident"), "description") || w.Catalog.Revision() == 0 {
					t.Error("the column is still published")
				}
			})
		})
	}
}

func TestRefreshStopsWhenTheRetypedRowIsHidden(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		w.Instance.HideRows("sys_dictionary", func(r simulator.Record) bool { return r.Get("element") == "description" })
		w.Instance.RetypeColumn("task", "description", "password2")
		refresh(t, w)
		_, err := w.Catalog.Table(t.Context(), "incident")
		wantStop(t, err, "sys_dictionary hides")
	})
}

func TestRefreshFindsALateCommitAndRereadsOnlyItsTable(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		w.Instance.Insert("sys_dictionary", simulator.Row{"name": "incident", "element": "u_late", "internal_type": "string", "active": "true"}, simulator.CommitAfter(5*time.Minute))
		time.Sleep(4 * time.Minute)
		refresh(t, w)
		time.Sleep(2 * time.Minute)
		w.Instance.ResetCounters()
		refresh(t, w)
		requests := w.Instance.Requests()
		if len(requests) != 4 || !strings.HasPrefix(requests[3].Params.Get("sysparm_query"), "nameINincident^") {
			t.Errorf("requests %+v", requests)
		}
		if !has(table(t, w, "incident"), "u_late") {
			t.Error("the column is missing")
		}
		refresh(t, w)
		if n := len(w.Instance.Requests()); n != 7 || w.Catalog.Revision() != 1 {
			t.Errorf("a change that is known is read again: %d requests, revision %d", n, w.Catalog.Revision())
		}
	})
}

func TestABurstIsNotListedOverAndOver(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		for i := range 50 {
			w.Instance.CreateTable(simulator.Table{Name: fmt.Sprint("u_plugin_", i)})
		}
		time.Sleep(5 * time.Second)
		refresh(t, w)
		w.Instance.ResetCounters()
		refresh(t, w)
		if rows := w.Instance.Counters().RowsReturned; rows != 3 {
			t.Errorf("%d rows", rows)
		}
	})
}

func TestWhatLeavesNoStampIsFoundByForgetOrInTenMinutes(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		w.Instance.DropColumn("incident", "cause")
		w.Instance.DropColumn("sys_user", "title")
		w.Catalog.Forget("sys_user")
		refresh(t, w)
		if !has(table(t, w, "incident"), "cause") || has(table(t, w, "sys_user"), "title") {
			t.Error("Forget must read its table again, and no other")
		}
		w.Instance.DropTable("problem")
		time.Sleep(10 * time.Minute)
		refresh(t, w)
		if has(table(t, w, "incident"), "cause") || slices.Contains(table(t, w, "task").Descendants, "problem") {
			t.Error("the review missed a dropped column or table")
		}
	})
}

func TestCallersShareOnlyACheckThatBeganAfterThem(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		stall := w.Instance.Inject(simulator.Fault{Kind: simulator.StalledBody, Table: "sys_dictionary", Times: 1, Delay: time.Second})
		var callers sync.WaitGroup
		callers.Go(func() { refresh(t, w) })
		time.Sleep(100 * time.Millisecond) // that check has its rows, and is slow to deliver them
		w.Instance.AddColumn("incident", simulator.Column{Name: "u_new"})
		for range 50 {
			callers.Go(func() {
				if refresh(t, w); !has(plantest.Must(w.Catalog.Table(t.Context(), "incident")), "u_new") {
					t.Error("Refresh returned on the strength of an earlier check")
				}
			})
		}
		callers.Wait()
		if n := w.Instance.Counters().Requests; n != 7 || stall.Fired() != 1 {
			t.Errorf("%d requests, want two checks and one table", n)
		}
	})
}

func TestACancelledCallerDoesNotFailTheOthers(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		w.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = time.Second })
		var callers sync.WaitGroup
		for _, patience := range []time.Duration{time.Minute, 1500 * time.Millisecond, time.Minute} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if err := w.Catalog.Refresh(ctx); (err == nil) != (patience == time.Minute) {
					t.Errorf("patience %s: %v", patience, err)
				}
			})
			time.Sleep(10 * time.Millisecond)
		}
		callers.Wait()
	})
}

func TestOthersDoNotWaitForTheReview(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		settle(t, w)
		time.Sleep(10 * time.Minute)
		slow := w.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Table: "sys_db_object", Delay: 30 * time.Second})
		var reviewer sync.WaitGroup
		reviewer.Go(func() { refresh(t, w) })
		time.Sleep(time.Second)
		began := time.Now()
		if refresh(t, w); time.Since(began) > time.Second {
			t.Errorf("waited %s", time.Since(began))
		}
		if reviewer.Wait(); slow.Fired() != 1 {
			t.Errorf("%d reviews", slow.Fired())
		}
	})
}

func TestRefreshStopsIfTheCheckCannotBeTrusted(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		table(t, w, "incident")
		w.Instance.Inject(simulator.Fault{Kind: simulator.RangeEmpty, Table: "sys_dictionary", Columns: []string{"sys_updated_on"}})
		wantStop(t, w.Catalog.Refresh(t.Context()), "query_range")
	})
}

func TestAnAuditTableLearnsAtOnceOfASecretThatAnUpdateSetBrings(t *testing.T) {
	plantest.Run(t, func(t *testing.T, w *world) {
		table(t, w, "sys_audit")
		w.Instance.Insert("sys_dictionary", simulator.Row{"name": "sys_user", "element": "u_pin", "internal_type": "password2"},
			simulator.WithTime(w.Instance.Now().Add(-24*time.Hour)))
		if err := w.Catalog.Refresh(t.Context()); err != nil {
			t.Fatal(err)
		}
		if !plantest.Must(w.Catalog.IsSecret(t.Context(), "sys_user", "u_pin")) {
			t.Error("the audit rows of sys_user.u_pin would be published")
		}
	})
}
