package servicenow_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

const items = "u_item"

var itemSource = servicenow.Source{Table: items, TimeField: "sys_updated_on", CountField: "sys_mod_count", CreatedField: "sys_created_on"}

// world is a client and an instance with the table u_item, behind a gateway that can strip the count.
type world struct {
	*simulator.Instance
	t          *testing.T
	client     *servicenow.Client
	log        strings.Builder
	stripCount bool
}

func withInstance(t *testing.T, options simulator.Options, test func(w *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Instance: simulator.New(options), t: t}
		defer w.Close()
		w.CreateTable(simulator.Table{Name: items, Columns: []simulator.Column{{Name: "name"}, {Name: "parent", Reference: items}}})
		var network sandbox.Network
		server := &http.Server{Handler: w}
		listener := plantest.Must(network.Listen("127.0.0.1:80"))
		go func() { _ = server.Serve(listener) }()
		defer func() { _ = server.Close() }()

		cfg := plantest.Must(config.Parse(nil, map[string]string{
			"SERVICENOW_URL": "http://127.0.0.1:80", "SERVICENOW_USERNAME": simulator.DefaultUsername, "SERVICENOW_PASSWORD": simulator.DefaultPassword,
		}))
		w.client = plantest.Must(servicenow.New(cfg.ServiceNow, transport.Options{Logger: slog.New(slog.NewTextHandler(&w.log, nil)), Dial: network.Dial}))
		defer w.client.Close()
		test(w)
	})
}

func (w *world) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	if w.stripCount {
		reply = countStripper{reply}
	}
	w.Instance.ServeHTTP(reply, request)
}

type countStripper struct{ http.ResponseWriter }

func (s countStripper) WriteHeader(status int) {
	s.Header().Del("X-Total-Count")
	s.ResponseWriter.WriteHeader(status)
}

func (s countStripper) Write(body []byte) (int, error) {
	s.Header().Del("X-Total-Count")
	return s.ResponseWriter.Write(body)
}

// fill adds rows whose ids and timestamps rise together, three to a second.
func (w *world) fill(count int) (ids []string) {
	for i := range count {
		stamp := w.Now().Add(-24*time.Hour + time.Duration(i/3)*time.Second)
		ids = append(ids, w.Insert(items, simulator.Row{"name": fmt.Sprint("item ", i)}, simulator.WithID(fmt.Sprintf("%032x", i+1)), simulator.WithTime(stamp)))
	}
	return ids
}

func (w *world) scan(pageSize int, scan servicenow.Scan) (ids []string) {
	w.t.Helper()
	if err := w.client.Pager(pageSize).EachRow(w.t.Context(), scan, func(row servicenow.Row) { ids = append(ids, row.ID()) }); err != nil {
		w.t.Fatal(err)
	}
	return ids
}

func (w *world) expect(got, want []string) {
	w.t.Helper()
	if !slices.Equal(got, want) {
		w.t.Fatalf("got %d rows, want %d:\n%q\n%q", len(got), len(want), got[:min(len(got), 30)], want[:min(len(want), 30)])
	}
}

func byID() servicenow.Scan { return servicenow.Scan{Select: servicenow.Select(itemSource, "name")} }

func byTime() servicenow.Scan {
	return servicenow.Scan{Select: servicenow.Select(itemSource, "name"), By: itemSource.TimeField, From: "1990-01-01 00:00:00"}
}

func TestHiddenRunsArePassedHoweverTheInstanceCounts(t *testing.T) {
	for _, counting := range []string{"always", "only on request", "never"} {
		for _, bulk := range []bool{false, true} {
			t.Run(fmt.Sprint(counting, " bulk ", bulk), func(t *testing.T) {
				withInstance(t, simulator.Options{Behavior: simulator.Behavior{OmitUncountedTotal: counting == "only on request"}}, func(w *world) {
					w.stripCount = counting == "never"
					ids := w.fill(120)
					visible := slices.Concat(ids[25:31], ids[33:34], ids[80:95])
					w.HideRows(items, func(r simulator.Record) bool { return !slices.Contains(visible, r.ID()) })
					for _, scan := range []servicenow.Scan{byID(), byTime()} {
						scan.Bulk = bulk
						w.expect(w.scan(5, scan), visible)
					}
					if counts := w.Counters().ByAPI[simulator.AggregateAPI]; (counts > 0) != w.stripCount {
						w.t.Errorf("%d requests to the Aggregate API", counts)
					}
				})
			})
		}
	}
}

func TestAHiddenRunPastTheLongestListingIsSteppedOverWithAWarning(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		w.Generate(simulator.Bulk{Table: items, Rows: 22000})
		ids := w.IDs(items)
		for _, counting := range []string{"always", "only on request", "never"} {
			w.Configure(func(b *simulator.Behavior) { b.OmitUncountedTotal = counting == "only on request" })
			w.stripCount = counting == "never"
			w.log.Reset()
			lift := w.HideRows(items, func(r simulator.Record) bool { return r.ID() > ids[2] && r.ID() < ids[21990] })
			w.expect(w.scan(1000, byID()), slices.Concat(ids[:3], ids[21990:]))
			plantest.WantText(w.t, w.log.String(), "stepping over a long run of hidden rows")
			lift()
		}
	})
}

func TestBoundsAndDescendingOrder(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		ids := w.fill(30)
		for _, pageSize := range []int{1, 2, 7, 100} {
			scan := byID()
			scan.From, scan.Until = ids[4], ids[20]
			w.expect(w.scan(pageSize, scan), ids[4:20])

			scan.Descending = true
			want := slices.Clone(ids[4:20])
			slices.Reverse(want)
			w.expect(w.scan(pageSize, scan), want)

			scan = byTime()
			scan.From, scan.Until = w.Get(items, ids[3])[scan.By], w.Get(items, ids[12])[scan.By]
			w.expect(w.scan(pageSize, scan), ids[3:12])

			// Ids still rise within a second.
			scan.Descending = true
			w.expect(w.scan(pageSize, scan), slices.Concat(ids[9:12], ids[6:9], ids[3:6]))
		}
	})
}

func TestAFilterHoldsInEveryBranch(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		ids := w.fill(30)
		scan := byTime()
		scan.Where = plantest.Must(query.Parse("name=item 1^ORname=item 2^NQnameSTARTSWITHitem 2^nameENDSWITH7^NQname=item 28"))
		w.expect(w.scan(1, scan), []string{ids[1], ids[2], ids[27], ids[28]})
	})
}

func TestAViewIsPagedAndReadByItsMembersIDs(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		ids := w.fill(12)
		for _, child := range ids[6:] {
			w.Update(items, child, simulator.Row{"parent": ids[1]})
		}
		w.CreateView(simulator.View{Name: "u_family", Members: []simulator.ViewMember{
			{Table: items, Prefix: "p"}, {Table: items, Prefix: "c", Where: "c_parent = p_sys_id", LeftJoin: true},
		}})
		var want []string
		for _, id := range ids {
			if id != ids[1] {
				want = append(want, id+":")
				continue
			}
			for _, child := range ids[6:] {
				want = append(want, id+":"+child)
			}
		}
		scan := servicenow.Scan{Select: servicenow.Select(servicenow.Source{Table: "u_family", IDFields: []string{"p_sys_id", "c_sys_id"}}, "p_name")}
		for _, pageSize := range []int{1, 4, 100} {
			w.expect(w.scan(pageSize, scan), want)
		}
		w.expect(w.read(scan, append([]string{ids[1] + ":"}, want...)), want)
	})
}

func (w *world) read(scan servicenow.Scan, ids []string) (found []string) {
	w.t.Helper()
	err := w.client.Pager(1000).EachByID(w.t.Context(), scan, ids, func(page *servicenow.Page) error {
		for _, row := range page.Rows {
			found = append(found, row.ID())
		}
		return nil
	})
	if err != nil {
		w.t.Fatal(err)
	}
	return found
}

func TestAHundredThousandIDsStayInsideTheURLLimit(t *testing.T) {
	withInstance(t, simulator.Options{Behavior: simulator.Behavior{MaxURLLength: 8192, DisableGzip: true}}, func(w *world) {
		present := w.fill(50)
		ids := make([]string, 100000)
		for i := range ids {
			ids[i] = fmt.Sprintf("%032x", 1000+i)
		}
		for i, id := range present {
			ids[i*2040] = id
		}
		w.expect(w.read(byID(), ids), present)
		if requests := w.Counters().Requests; requests > len(ids)/200 {
			w.t.Errorf("%d requests, so their URLs are not well filled", requests)
		}
	})
}

func TestIDsThatLookLikeQueries(t *testing.T) {
	for _, byteOrder := range []bool{false, true} {
		withInstance(t, simulator.Options{ByteOrderIDs: byteOrder}, func(w *world) {
			odd := []string{"a,b", "a", "b", "a^b", "a^", "^", "^^", ",", "a^NQname=x", "a^ORsys_id=b", "ORDERBYname", "a&b=c%20+", "Zulu", "é"}
			for _, id := range odd {
				w.Insert(items, simulator.Row{}, simulator.WithID(id))
			}
			w.expect(w.scan(1, byID()), w.IDs(items))
			w.expect(w.scan(1, byTime()), w.IDs(items))
			w.expect(w.read(byID(), odd), odd)
			for _, id := range odd {
				w.expect(w.read(byID(), []string{id}), []string{id})
			}
			if _, _, err := w.client.Pager(1).ByID(w.t.Context(), byID(), []string{"JavaScript:gs.getUserID()"}); !problem.IsUsage(err) {
				w.t.Errorf("a script as an id: %v", err)
			}
		})
	}
}

func TestAPositionOfAnotherOrderIsRefused(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		w.fill(1)
		for _, after := range []servicenow.Position{{}, {"a", "b"}} {
			if _, err := w.client.Pager(10).Page(w.t.Context(), byID(), after); !problem.IsFatal(err) {
				w.t.Errorf("after %q: %v", after, err)
			}
		}
	})
}

func TestAGlanceGivesRowsOfTheScansOwnSelection(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		w.fill(1)
		source := itemSource
		source.TimeField = source.CreatedField
		scan := servicenow.Scan{Select: servicenow.Select(source, source.CountField), By: source.TimeField, From: "1990-01-01 00:00:00", Quiet: true}
		row := plantest.Must(w.client.Pager(10).Page(w.t.Context(), scan, nil)).Rows[0]
		if count := string(row.Value(scan.Select.Index(source.CountField))); count != "0" || row.Created().IsZero() {
			w.t.Errorf("count %q, created %s", count, row.Created())
		}
	})
}

func TestRowsThatGiveNoPositionComeOnce(t *testing.T) {
	withInstance(t, simulator.Options{}, func(w *world) {
		ids := w.fill(60)
		mute := slices.Concat(ids[:2], ids[4:5], ids[9:32], ids[33:38], ids[57:])
		w.Restrict(simulator.Rule{Table: items, HideField: func(r simulator.Record, column string) bool {
			return column == itemSource.TimeField && slices.Contains(mute, r.ID())
		}})
		for pageSize := 1; pageSize <= 12; pageSize++ {
			w.expect(w.scan(pageSize, byTime()), ids)
		}
	})
}
