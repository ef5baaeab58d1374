package connector_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// editAll changes every row, so that the tail has as much to read as the backfill had.
func editAll(r *rig.Rig, ids []string) {
	for _, id := range ids {
		r.Instance.Update(table, id, row{"note": "edited at " + time.Now().String()})
	}
}

func TestRunsOfHiddenRows(t *testing.T) {
	for _, omitCount := range []bool{false, true} {
		options := sandbox.Options{Instance: simulator.Options{Behavior: simulator.Behavior{OmitUncountedTotal: omitCount}}}
		withTable(t, options, itemTable, 200, func(r *rig.Rig, ids []string) {
			hidden := func(id string) bool {
				at := slices.Index(ids, id)
				return at < 35 || at >= 80 && at < 130 || at >= 165 || at%7 == 0
			}
			r.Instance.HideRows(table, func(record simulator.Record) bool { return hidden(record.ID()) })
			readable := len(slices.DeleteFunc(slices.Clone(ids), hidden))
			r.CatchUp(stream("page_size: 10"))
			expectMessages(r, readable)
			editAll(r, ids)
			r.CatchUp(stream("page_size: 10"))
			expectMessages(r, 2*readable)
			r.Judge(rig.Judgement{Table: table, Covers: func(values row) bool { return !hidden(values["sys_id"]) }})
		})
	}
}

func TestBadRepliesAreAskedAgain(t *testing.T) {
	for _, fault := range []simulator.Fault{
		{Kind: simulator.ErrorAfterHalf}, {Kind: simulator.BrokenJSON}, {Kind: simulator.CutConnection}, {Kind: simulator.Hibernating},
		{Kind: simulator.NotRun}, {Kind: simulator.RateLimited}, {Kind: simulator.RateLimited, Delay: 20 * time.Second},
		{Kind: simulator.ServerError}, {Kind: simulator.GatewayError, Status: 503}, {Kind: simulator.StalledBody}, {Kind: simulator.Unauthorized},
	} {
		t.Run(string(fault.Kind), func(t *testing.T) {
			withItems(t, 100, func(r *rig.Rig, ids []string) {
				w := r.Start(stream("page_size: 16"))
				fault.Match, fault.Skip, fault.Times = isBackfill, 2, 3
				inBackfill := r.Instance.Inject(fault)
				time.Sleep(10 * time.Minute)
				fault.Match, fault.Table, fault.Skip = nil, table, 1
				inTail := r.Instance.Inject(fault)
				editAll(r, ids)
				time.Sleep(10 * time.Minute)
				expectFired(r, inBackfill)
				expectFired(r, inTail)
				expectMessages(r, 200)
				r.InStep(table)
				if s := w.Status(table); s.State != "RUNNING" || s.Waiting != "" || s.Counts.DeadLetters > 0 {
					r.T.Errorf("status: %+v", s)
				}
			})
		})
	}
}

func TestPageSizeShrinksAndGrowsBack(t *testing.T) {
	withItems(t, 300, func(r *rig.Rig, ids []string) {
		tooLarge := r.Instance.Inject(simulator.Fault{Kind: simulator.ErrorAfterHalf, Table: table, AboveLimit: 30})
		r.Start(stream("page_size: 200"))
		time.Sleep(time.Minute)
		expectFired(r, tooLarge)
		r.InStep(table)
		tooLarge.Clear()
		time.Sleep(10 * time.Minute)
		r.Instance.ResetCounters()
		editAll(r, ids)
		time.Sleep(6 * time.Second)
		if !slices.ContainsFunc(r.Instance.Requests(), func(request simulator.Request) bool { return request.Table == table && request.Rows == 200 }) {
			r.T.Error("no page of the full size was read again")
		}
	})
}

func TestALongOutageIsWaitedOutAndExplained(t *testing.T) {
	for _, fault := range []simulator.Fault{{Kind: simulator.ServerError}, {Kind: simulator.RateLimited, Delay: 10 * time.Minute}, {Kind: simulator.Hibernating}} {
		withItems(t, 10, func(r *rig.Rig, ids []string) {
			w := r.Start(stream())
			time.Sleep(time.Minute)
			outage := r.Instance.Inject(fault)
			editAll(r, ids)
			time.Sleep(25 * time.Minute)
			r.Until(time.Minute, "an explanation", func() bool { return w.Status(table).Waiting != "" })
			if s := w.Status(table); s.State != "RUNNING" || s.LagSeconds < 1400 {
				r.T.Errorf("%s: %+v", fault.Kind, s)
			}
			expectFired(r, outage)
			outage.Clear()
			time.Sleep(10 * time.Minute)
			r.InStep(table)
			if dead := r.Messages("nowstream.dead-letters"); len(dead) > 0 {
				r.T.Errorf("%s: an outage made dead letters: %s", fault.Kind, dead[0].Raw)
			}
		})
	}
}

func TestTokensThatExpireOrAreRevoked(t *testing.T) {
	withItems(t, 10, func(r *rig.Rig, ids []string) {
		r.Start(fmt.Sprintf("servicenow: {username: %s, client_id: %s, client_secret: %s}\n", simulator.DefaultUsername,
			simulator.DefaultClientID, simulator.DefaultClientSecret) + stream())
		time.Sleep(40 * time.Minute)
		before := r.Instance.Counters().TokenGrants
		if r.Instance.RevokeAccessTokens()+r.Instance.RevokeRefreshTokens() != 2 || before != 2 {
			r.T.Fatalf("%d grants so far", before)
		}
		editAll(r, ids)
		time.Sleep(time.Minute)
		r.InStep(table)
		if grants := r.Instance.Counters().TokenGrants - before; grants != 1 {
			r.T.Errorf("%d new logins, want 1", grants)
		}
	})
}

func expectDeadLetters(r *rig.Rig, ids ...string) {
	r.T.Helper()
	var got []string
	for _, m := range r.Messages("nowstream.dead-letters") {
		if fields := m.Fields(); fields["table"] == table && fields["reason"] != "" && len(m.Raw) < 1000 {
			got = append(got, fields["sys_id"])
		}
	}
	if !slices.Equal(got, ids) {
		r.T.Fatalf("dead letters for %v, want %v", got, ids)
	}
	r.Judge(rig.Judgement{Table: table, Excused: func(id string) bool { return slices.Contains(ids, id) }})
}

func TestARowThatBreaksEveryReply(t *testing.T) {
	for _, kind := range []simulator.FaultKind{simulator.PoisonRow, simulator.PoisonID} {
		withItems(t, 60, func(r *rig.Rig, ids []string) {
			r.Instance.Update(table, ids[0], row{"note": "recent enough for sweeps to meet"})
			r.Instance.Inject(simulator.Fault{Kind: kind, IDs: ids[:1]})
			r.Start(stream("page_size: 25"))
			time.Sleep(15 * time.Minute)
			expectDeadLetters(r, ids[0])
			r.Instance.Inject(simulator.Fault{Kind: kind, IDs: ids[30:31]})
			editAll(r, ids[1:])
			time.Sleep(15 * time.Minute)
			expectDeadLetters(r, ids[0], ids[30])
		})
	}
}

func TestARowThatCanBeReadAgainIsPublishedOnlyIfItChanged(t *testing.T) {
	withItems(t, 10, func(r *rig.Rig, ids []string) {
		r.Start(stream())
		time.Sleep(time.Minute)
		editAll(r, ids[:2])
		time.Sleep(time.Minute)
		poison := r.Instance.Inject(simulator.Fault{Kind: simulator.PoisonID, IDs: ids[:2]})
		editAll(r, ids[:1])
		time.Sleep(3 * time.Minute)
		expectFired(r, poison)
		poison.Clear()
		time.Sleep(3 * time.Minute)
		expectActions(r, ids[0], "insert", "update", "update")
		expectActions(r, ids[1], "insert", "update")
	})
}

func TestARowTooLargeForKafka(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[3], row{"note": strings.Repeat("x", 2<<20)})
		r.Start(stream())
		time.Sleep(15 * time.Minute)
		expectDeadLetters(r, ids[3])
		r.Instance.Update(table, ids[3], row{"note": "small again"})
		time.Sleep(time.Minute)
		r.InStep(table)
	})
}

func TestRowsCountedButNoneReadable(t *testing.T) {
	withItems(t, 10, func(r *rig.Rig, ids []string) {
		lift := r.Instance.HideAllRows(table)
		w := r.Start(stream(noReconcile))
		time.Sleep(time.Minute)
		if s := w.Status(table); s.Health != "attention" || !strings.Contains(strings.Join(s.Warnings, ""), "grant a role that passes the read ACLs of u_item") {
			r.T.Errorf("hidden table: %+v", s)
		}
		lift()
		r.Instance.HideAllRows("sys_audit_delete")
		r.Instance.Delete(table, ids[0])
		time.Sleep(time.Minute)
		if s := w.Status(table); s.State != "FAILED" || !strings.Contains(s.Remedy, "read access to sys_audit_delete") {
			r.T.Errorf("hidden audit rows: %+v", s)
		}
	})
}

func TestEachRemedyForAnUnreadableAuditTableWorks(t *testing.T) {
	withItems(t, 10, func(r *rig.Rig, ids []string) {
		grant := r.Instance.DenyTable("sys_audit_delete")
		expectError(r, r.Once(stream(noReconcile)), "grant the user read access to sys_audit_delete", "leave delete out of actions", "turn reconcile_interval on")
		expectMessages(r, 0)
		r.CatchUp(stream("actions: [insert, update]", noReconcile))
		r.CatchUp(stream())
		r.Instance.Delete(table, ids[0])
		r.CatchUp(stream())
		r.InStep(table)
		grant()
		r.CatchUp(stream(noReconcile))
		r.InStep(table)
	})
}

func TestClocksAndZones(t *testing.T) {
	for _, behavior := range []simulator.Behavior{
		{ClockSkew: 90 * time.Second}, {ClockSkew: -90 * time.Second},
		{TimeZone: time.FixedZone("", -8*3600)}, {TimeZone: time.FixedZone("", 2*3600)}, {LiteralsInUserZone: true},
		{TimeZone: time.FixedZone("", -8*3600), LiteralsInUserZone: true}, {TimeZone: time.FixedZone("", 2*3600), LiteralsInUserZone: true},
	} {
		withTable(t, sandbox.Options{Instance: simulator.Options{Behavior: behavior}}, itemTable, 10, func(r *rig.Rig, ids []string) {
			if behavior.LiteralsInUserZone && behavior.TimeZone != nil {
				expectError(r, r.Once(stream()), "set the user's time zone to GMT")
				expectMessages(r, 0)
				return
			}
			r.Start(stream("sweep_interval: 10m"))
			time.Sleep(time.Minute)
			editAll(r, ids[1:])
			r.Instance.Delete(table, ids[0])
			time.Sleep(6 * time.Second)
			r.InStep(table)
		})
	}
}

func TestRangeConditionsThatAreNotHonoured(t *testing.T) {
	for _, kind := range []simulator.FaultKind{simulator.RangeIgnored, simulator.RangeEmpty, simulator.RangeRefused} {
		for _, when := range []string{"start", "backfill", "tail", "audit"} {
			t.Run(string(kind)+" at "+when, func(t *testing.T) {
				withItems(t, 100, func(r *rig.Rig, ids []string) {
					r.Instance.Delete(table, r.Instance.Insert(table, row{}, ago(r, time.Hour)), ago(r, time.Hour))
					r.Instance.Configure(func(b *simulator.Behavior) { b.PageLatency = 100 * time.Millisecond })
					// Reconcile would stand in for the audit table.
					w, fault := r.Start(stream("page_size: 2", noReconcile)), simulator.Fault{Kind: kind, Table: table}
					switch when {
					case "backfill":
						r.Until(10*time.Second, "some progress", func() bool { return len(r.Messages(topic)) > 0 })
					case "audit":
						fault.Table = "sys_audit_delete"
						fallthrough
					case "tail":
						time.Sleep(time.Minute)
					}
					denied := r.Instance.Inject(fault)
					editAll(r, ids[:5])
					r.Instance.Delete(table, ids[99])
					time.Sleep(20 * time.Minute)
					expectFired(r, denied)
					if s := w.Status(table); s.State != "FAILED" || !strings.Contains(s.Remedy, "query_range") {
						r.T.Fatalf("status: %+v", s)
					}
					w.Stop()
					denied.Clear()
					r.CatchUp(stream())
					r.InStep(table)
				})
			})
		}
	}
}

func TestOddRowsHoldUpNothing(t *testing.T) {
	withItems(t, 30, func(r *rig.Rig, ids []string) {
		future := r.Instance.Insert(table, row{"name": "future"}, ago(r, -5*365*24*time.Hour))
		r.Instance.Insert(table, row{"name": "undated"}, simulator.WithTime(time.Time{}))
		r.Instance.Insert(table, row{"name": "odd id"}, simulator.WithID("global"))
		misfit := r.Instance.Insert(table, row{"amount": "many"})
		blank := r.Instance.Inject(simulator.Fault{Kind: simulator.EmptyObject, IDs: ids[:12]})
		garbled := r.Instance.Inject(simulator.Fault{Kind: simulator.InvalidUTF8, IDs: ids[20:21], Columns: []string{"name"}})
		r.Start(stream("page_size: 5"))
		time.Sleep(time.Minute)
		editAll(r, ids)
		time.Sleep(20 * time.Minute)
		expectFired(r, blank)
		expectFired(r, garbled)
		expectActions(r, future, "insert")
		if m := lastOf(r, misfit); m.Headers["nowstream.unparsed.amount"] != "many" || m.Fields()["amount"] != "" {
			r.T.Errorf("misfit: %+v", m)
		}
		if name := lastOf(r, ids[20]).Fields()["name"]; !strings.Contains(name, "\uFFFD") {
			r.T.Errorf("invalid UTF-8 became %s", strconv.Quote(name))
		}
		r.Judge(rig.Judgement{Table: table, Ignore: []string{"amount", "name"}, Excused: func(id string) bool { return slices.Contains(ids[:12], id) }})
	})
}
