package share_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
)

func TestEachRunExportsEveryRowOnce(t *testing.T) {
	within(t, 500, func(w *world, ids []string) {
		first := w.share("page_size: 40, jobs: 16")
		w.expectOnce(topic, ids)
		equal(t, "rows", first.Rows, 500)
		equal(t, "origin", w.message(topic, ids[0]).Headers["nowstream.origin"], "share")
		if peak := w.Instance.Counters().PeakConcurrency; peak > 4 {
			t.Errorf("%d requests at once", peak)
		}
		w.share("")
		w.expectOnce(topic, slices.Concat(ids, ids))
		runs, err := share.History(w.OffsetStore(), "x")
		if err != nil || len(runs) != 2 || runs[0].Number != 2 || runs[1].Outcome != share.Complete {
			t.Errorf("history: %+v, %v", runs, err)
		}
	})
}

func TestLimitIsExact(t *testing.T) {
	within(t, 500, func(w *world, _ []string) {
		for i, settings := range []string{"jobs: 4, page_size: 20", "", "skip_if: amount % 2 == 0", "children: true", "confirm: true, page_size: 20", "with: [audit]"} {
			w.Instance.ResetCounters()
			to := fmt.Sprint("limited", i)
			summary := w.share("limit: 137, topic: " + to + ", " + settings)
			ids := w.ids(to)
			if distinct := len(slices.Compact(slices.Sorted(slices.Values(ids)))); len(ids) != 137 || distinct != 137 || summary.Rows != 137 {
				t.Errorf("%s: %d messages, %d ids, %d rows in the summary", settings, len(ids), distinct, summary.Rows)
			}
		}
	})
}

func TestOrder(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		for i := range 120 {
			values := row{
				"amount": fmt.Sprint(i%17*10 - 50), "name": []string{"b", "a^b", "c,d", "javascript:1", "z"}[i%5], "ready": fmt.Sprint(i%2 == 0),
				"due": simulator.Timestamp(time.Date(2020, 1, 1+i%4, 0, 0, 0, 0, time.UTC)),
			}
			if i%7 == 0 {
				values = row{}
			}
			w.insert([]string{items, gadgets}[i%2], values)
		}
		for i, settings := range []string{"amount", "-amount", "due", "-due", "name", "-name", "ready", "-ready", "-sys_id", "-amount, children: true"} {
			to := fmt.Sprint("ordered", i)
			w.share("page_size: 7, fields: [note], topic: " + to + ", order_by: " + settings)
			w.expectOnce(to, w.Instance.IDs(items))
			order, _, _ := strings.Cut(settings, ",")
			column, descending := strings.CutPrefix(order, "-")
			var values []string
			for _, id := range w.ids(to) {
				values = append(values, w.Instance.Get(items, id)[column])
			}
			if !slices.IsSortedFunc(values, func(a, b string) int { return compareValues(a, b, descending) }) {
				t.Errorf("%s: %q", settings, values)
			}
		}
		w.refuses("order_by: essay", "4000 characters")
		w.refuses("order_by: twin", "type reference")
		w.refuses("order_by: twin.name", "not a stored column")
		w.refuses("order_by: pin", "secret")
		w.refuses("order_by: amonut", "did you mean amount")
		w.refuses("order_by: name, mask: {name: blank}", "mask")
		w.refuses("order_by: name, archive: true", "archive")
	})
}

// compareValues puts empty values last in either direction.
func compareValues(a, b string, descending bool) int {
	if a == "" || b == "" {
		return cmp.Compare(len(b), len(a))
	}
	if descending {
		a, b = b, a
	}
	x, _ := strconv.Atoi(a)
	y, _ := strconv.Atoi(b)
	return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
}

func TestOrderNeedsRangeConditionsOnItsColumn(t *testing.T) {
	within(t, 30, func(w *world, _ []string) {
		for _, kind := range []simulator.FaultKind{simulator.RangeEmpty, simulator.RangeIgnored, simulator.RangeRefused} {
			fault := w.Instance.Inject(simulator.Fault{Kind: kind, Table: items, Columns: []string{"amount"}})
			if _, err := w.attempt("page_size: 7, order_by: amount", share.Options{Restart: true}, 0); err == nil || !strings.Contains(err.Error(), "query_range") {
				t.Errorf("%s: %v", kind, err)
			}
			fault.Clear()
		}
	})
}

func TestIDsThatAreNotFoundAreListedAcrossAKill(t *testing.T) {
	within(t, 300, func(w *world, ids []string) {
		var asked, absent []string
		for i, id := range ids[:250] {
			absent = append(absent, fmt.Sprintf("f%031d", i))
			asked = append(asked, id, absent[i])
		}
		settings := "jobs: 1, ids: [" + strings.Join(asked, ",") + "," + strings.ToUpper(ids[0]) + "]"
		w.interrupt(settings)
		summary := w.share(settings)
		w.expectOnce(topic, ids[:250])
		if !slices.Equal(summary.NotFoundIDs, absent) || summary.Resumes == 0 {
			t.Errorf("%d not found after %d resumes", len(summary.NotFoundIDs), summary.Resumes)
		}
	})
}

func TestOtherSettingsDoNotResumeARun(t *testing.T) {
	within(t, 200, func(w *world, ids []string) {
		w.interrupt("page_size: 10, jobs: 1")
		w.refuses("filter: amount>5, fields: [name]", "fields, filter", "--restart")
		w.share("page_size: 100, jobs: 3")
		w.expectOnce(topic, ids)

		_, err := w.attempt("page_size: 2, jobs: 1, topic: other", share.Options{}, 30*time.Second)
		equal(t, "killed", err != nil, true)
		summary, err := w.attempt("filter: amount<5", share.Options{Restart: true}, 0)
		w.must(err)
		equal(t, "rows", summary.Rows, 5)
		runs, _ := share.History(w.OffsetStore(), "x")
		equal(t, "the second run", runs[1].Outcome, share.Abandoned)
	})
}

func TestTopicsDivideTheIDs(t *testing.T) {
	within(t, 300, func(w *world, ids []string) {
		w.share("topics: [low, high], page_size: 30")
		border, _ := slices.BinarySearch(ids, "8")
		w.expectOnce("low", ids[:border])
		w.expectOnce("high", ids[border:])
	})
}

func TestChildrenAndArchives(t *testing.T) {
	within(t, 40, func(w *world, ids []string) {
		var children []string
		for range 30 {
			children = append(children, w.insert(gadgets, row{"name": "gadget", "volts": "12", "owner": "Ann", "token": secret}))
		}
		all := slices.Concat(ids, children)
		restored := w.Instance.Get(items, ids[1])
		for _, id := range []string{ids[0], ids[1], children[0]} {
			w.Instance.Archive(items, id)
		}
		w.Instance.Insert(items, row{"name": "restored", "amount": restored["amount"]}, simulator.WithID(ids[1]))

		w.share("topic: live")
		w.expectOnce("live", w.Instance.IDs(items))
		w.share("topic: flat, archive: true, page_size: 9")
		w.expectOnce("flat", all)
		flat := w.message("flat", children[0])
		equal(t, "an archived row", flat.Headers["table_name"]+flat.Fields()["name"]+flat.Fields()["volts"]+flat.Fields()["sys_archived"], items+"gadget")
		equal(t, "a restored row", w.message("flat", ids[1]).Fields()["name"], "restored")

		w.share("archive: true, children: true, page_size: 9, mask: {owner: blank}, with: [schema]")
		w.expectOnce(topic, all)
		for _, id := range children[:2] {
			m := w.message(topic, id)
			equal(t, "a child", m.Headers["table_name"]+m.Fields()["volts"]+m.Fields()["owner"], gadgets+"12")
		}
		equal(t, "a parent has volts", strings.Contains(string(w.message(topic, ids[5]).Raw), "volts"), false)
		w.expectOnce(topic+".schema", []string{items, gadgets})

		asked := []string{ids[0], ids[1], children[0], children[1]}
		summary := w.share("topic: some, archive: true, children: true, format: avro, ids: [gone," + strings.Join(asked, ",") + "]")
		w.expectOnce("some", asked)
		equal(t, "not found", fmt.Sprint(summary.NotFoundIDs), "[gone]")

		w.refuses("children: true, mask: {onwer: blank}", "onwer")
		w.Instance.RetypeColumn("ar_"+items, "note", "password")
		w.refuses("archive: true", "note is secret in ar_u_item")
	})
}

func TestColumnThatTurnsSecretDuringARun(t *testing.T) {
	for _, settings := range []string{"", "children: true"} {
		within(t, 100, func(w *world, ids []string) {
			w.slow()
			go func() {
				for w.Instance.Counters().ByTable[items] < 12 {
					time.Sleep(100 * time.Millisecond)
				}
				w.Instance.RetypeColumn(items, "note", "password2")
				for _, id := range ids {
					w.Instance.Update(items, id, row{"note": secret})
				}
			}()
			w.share("page_size: 5, jobs: 1, " + settings)
			w.expectOnce(topic, ids)
			equal(t, "the first note", w.message(topic, ids[0]).Fields()["note"], "a default")
		})
	}
}

func TestSinceLast(t *testing.T) {
	within(t, 50, func(w *world, ids []string) {
		seen := 0
		w.preamble = "kafka: {partitions: 1}"
		expectNew := func(settings string, want ...string) {
			t.Helper()
			w.share(settings)
			got := slices.Clone(w.ids(topic)[seen:])
			seen += len(got)
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Fatalf("%s: got %v, want %v", settings, got, want)
			}
		}
		const since = "since_last: true"
		late := w.Instance.Begin()
		w.Instance.Update(items, ids[0], row{"name": "late"}, simulator.InTransaction(late))
		time.Sleep(5 * time.Minute)
		w.Instance.Update(items, ids[1], row{"name": "in the second of the run"})
		expectNew("", ids...)

		w.Instance.Update(items, ids[1], row{"name": "in that second again"})
		late.Commit()
		expectNew(since, ids[0], ids[1])
		expectNew(since)

		// Neither a part of the table nor another selection stands in for the last complete run.
		w.Instance.Update(items, ids[2], row{"name": "edited"})
		time.Sleep(time.Hour)
		expectNew("limit: 1", ids[0])
		expectNew(since+", filter: name=edited", ids[2])
		expectNew(since, ids[2])
		time.Sleep(time.Hour)
		expectNew(since)
		expectNew(since + ", lookback: 48h")
		expectNew(since)
		equal(t, "notes left", len(w.OffsetStore().Names("share-note")), 0)

		w.Instance.CreateTable(simulator.Table{Name: "u_bare", NoTimestamps: true})
		w.refuses("table: u_bare, "+since, "no timestamp")
	})
}

func TestViews(t *testing.T) {
	within(t, 30, func(w *world, ids []string) {
		w.Instance.CreateView(simulator.View{Name: "u_pairs", Members: []simulator.ViewMember{
			{Table: items, Prefix: "a"}, {Table: items, Prefix: "b", Where: "b_sys_id = a_twin", LeftJoin: true},
		}})
		summary := w.share("table: u_pairs, page_size: 7, order_by: -a_amount, confirm: true, with: [schema]")
		got := w.ids(topic)
		if len(got) != len(ids) || summary.Checks != 1 || w.Messages(topic)[0].Fields()["a_amount"] != "29" {
			t.Errorf("%d messages, %+v", len(got), summary.Run)
		}
		w.share("table: u_pairs, topic: some, ids: ['" + got[3] + "']")
		w.expectOnce("some", got[3:4])
		w.refuses("table: u_pairs, with: [journal]", "is a view")
	})
}

func TestProfileSeesLess(t *testing.T) {
	within(t, 20, func(w *world, ids []string) {
		w.Instance.SetUser(simulator.User{Name: "guest", Password: "guest-password"})
		w.Instance.Restrict(simulator.Rule{Table: "sys_dictionary", User: "guest", Deny: true})
		w.Instance.Restrict(simulator.Rule{Table: "sys_security_acl", User: "guest", Deny: true})
		w.Instance.Restrict(simulator.Rule{Table: items, User: "guest", HideColumns: []string{"name"}, HideRow: func(r simulator.Record) bool { return r.ID() < ids[8] }})
		w.preamble = "profiles: {guest: {username: guest, password: guest-password}}"
		summary := w.share("as: guest, with: [schema], confirm: true")
		w.expectOnce(topic, ids[8:])
		equal(t, "name", w.message(topic, ids[8]).Fields()["name"], "")
		equal(t, "unreadable", w.message(topic+".schema", items).Fields()["unreadable"], `["sys_security_acl"]`)
		equal(t, "warned", strings.Contains(fmt.Sprint(summary.Warnings), "ACLs hide rows"), true)
	})
}

func TestWideRowsAreFetchedInSeveralTransactions(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		for range 60 {
			w.insert(gadgets, row{"essay": strings.Repeat("x", 400_000)})
		}
		w.share("children: true")
		w.expectOnce(topic, w.Instance.IDs(items))
		var before int64
		for _, m := range w.Messages("nowstream.offsets") {
			var cursor struct{ Run share.Run }
			if m.Key == "share/x" {
				w.must(json.Unmarshal(m.Raw, &cursor))
				if added := cursor.Run.Bytes - before; added > 13<<20 {
					t.Errorf("a transaction of %d bytes", added)
				}
				before = cursor.Run.Bytes
			}
		}
		equal(t, "all bytes are counted", before > 24_000_000, true)
	})
}
