package connector_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/schema"
	"github.com/nowstream/nowstream/test/plantest"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	server  = table + "_server"
	linux   = table + "_linux"
	printer = table + "_printer"
)

// classRows holds one row of each class.
type classRows struct{ item, server, linux, printer string }

// withClasses runs a test on u_item and three classes that extend it. Two of them have a column port, of different types.
func withClasses(t *testing.T, test func(r *rig.Rig, ids classRows)) {
	t.Helper()
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		in, old := r.Instance, ago(r, time.Hour)
		in.CreateTable(simulator.Table{Name: server, Extends: table, Columns: []simulator.Column{{Name: "os"}, {Name: "port", Type: "integer"}, {Name: "root", Type: "password2"}}})
		in.CreateTable(simulator.Table{Name: linux, Extends: server, Columns: []simulator.Column{{Name: "kernel"}}})
		in.CreateTable(simulator.Table{Name: printer, Extends: table, Columns: []simulator.Column{{Name: "port"}}})
		test(r, classRows{
			item:    ids[0],
			server:  in.Insert(server, row{"name": "s", "os": "AIX", "port": "22", "root": simulator.SecretMarker}, old),
			linux:   in.Insert(linux, row{"name": "l", "os": "Linux", "kernel": "6.1", "root": simulator.SecretMarker}, old),
			printer: in.Insert(printer, row{"name": "p", "note": "by the door", "port": "LPT1"}, old),
		})
	})
}

// expectClass compares the class and some fields of a row's last message: "u_item_linux kernel=6.1 port=".
func expectClass(r *rig.Rig, id, want string) {
	r.T.Helper()
	m := lastOf(r, id)
	got := []string{m.Headers["table_name"]}
	for _, pair := range strings.Fields(want)[1:] {
		name, _, _ := strings.Cut(pair, "=")
		got = append(got, name+"="+m.Fields()[name])
	}
	if strings.Join(got, " ") != want || strings.Contains(string(m.Raw), simulator.SecretMarker) {
		r.T.Fatalf("got %s, want %s: %s", got, want, m.Raw)
	}
}

func TestEachRowHasTheColumnsOfItsClass(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		w := r.Start(stream("children: true"))
		time.Sleep(10 * time.Second)
		expectMessages(r, 4)
		expectClass(r, ids.item, table+" os=")
		expectClass(r, ids.linux, linux+" name=l os=Linux kernel=6.1")
		expectClass(r, ids.printer, printer+" port=LPT1")
		if raw := string(lastOf(r, ids.server).Raw); !strings.Contains(raw, `"port":22`) || strings.Contains(raw, "kernel") || strings.Contains(raw, "root") {
			r.T.Fatalf("a server is %s", raw)
		}

		r.Instance.Update(linux, ids.linux, row{"kernel": "6.2"})
		r.Instance.Reclassify(table, ids.server, printer)
		r.Instance.Delete(table, ids.printer)
		r.Instance.CreateTable(simulator.Table{Name: "u_router", Extends: server, Columns: []simulator.Column{{Name: "routes"}, {Name: "key", Type: "password"}}})
		router := r.Instance.Insert("u_router", row{"routes": "9", "os": "IOS", "key": simulator.SecretMarker})
		time.Sleep(6 * time.Second)
		expectClass(r, ids.linux, linux+" kernel=6.2")
		expectClass(r, ids.server, printer+" name=s os=")
		expectClass(r, router, "u_router routes=9 os=IOS")
		r.Instance.Delete(table, router)

		w.Crash()
		r.Instance.Update(linux, ids.linux, row{"kernel": "6.3"}, simulator.CommitAfter(40*time.Second))
		w = r.Start(stream("children: true"))
		time.Sleep(2 * time.Minute)
		expectActions(r, ids.linux, "insert", "update", "update")
		expectActions(r, ids.server, "insert", "update")
		expectActions(r, ids.printer, "insert", "delete")
		expectActions(r, router, "insert", "delete")

		r.Request(cursor.Request{Stream: table, Action: cursor.Resync, IDs: []string{ids.linux}})
		time.Sleep(10 * time.Second)
		expectMessages(r, 11)
		expectClass(r, ids.linux, linux+" kernel=6.3")
		if s := w.Status(table); s.Health != "ok" || len(r.Compacted(topic)) != 3 {
			r.T.Fatalf("%d keys, and the status %+v", len(r.Compacted(topic)), s)
		}
	})
}

func TestTheFullPassFindsUnstampedChangesOfChildren(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		// With these fields, a change of class alters nothing but the header.
		settings := stream("children: true", "fields: [name, kernel]", "reconcile_interval: 1h")
		r.CatchUp(settings)
		r.Instance.Update(linux, ids.linux, row{"kernel": "6.2"}, simulator.WithoutSystemFields())
		r.Instance.Reclassify(table, ids.server, printer, simulator.WithoutSystemFields())
		r.CatchUp(settings)
		expectMessages(r, 6)
		expectClass(r, ids.linux, linux+" kernel=6.2")
		expectClass(r, ids.server, printer+" name=s")
	})
}

func TestChildrenAndTheirColumnsCanBeTurnedOnAndOff(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		r.CatchUp(stream())
		r.CatchUp(stream("children: true"))
		expectMessages(r, 7)
		expectClass(r, ids.linux, linux+" kernel=6.1")

		r.CatchUp(stream("children: true", "mask: {kernel: blank}", "rename: {kernel: k}"))
		expectMessages(r, 8)
		expectClass(r, ids.linux, linux+" kernel= k= os=Linux")

		r.CatchUp("privacy: {" + server + ".os: omit, " + server + ".note: blank}\n" + stream("children: true", "mask: {kernel: blank}"))
		expectClass(r, ids.linux, linux+" os=")
		expectClass(r, ids.printer, printer+" note= port=LPT1") // as it is without children

		r.CatchUp(stream())
		expectClass(r, ids.linux, table+" os= name=l")
		expectError(r, r.Once(stream("children: true", "mask: {kernal: blank}")), "kernal")
	})
}

func TestAChildsColumnTurnsSecret(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		w := r.Start(stream("children: true"))
		time.Sleep(10 * time.Second)
		r.Instance.RetypeColumn(linux, "kernel", "password2")
		r.Instance.Update(linux, ids.linux, row{"kernel": simulator.SecretMarker})
		time.Sleep(10 * time.Second)
		expectClass(r, ids.linux, linux+" kernel=")

		// This one stamps no row, and happens while no worker runs.
		w.Stop()
		r.Instance.RetypeColumn(printer, "port", "password2")
		r.CatchUp(stream("children: true"))
		expectClass(r, ids.printer, printer+" port=")
		expectMessages(r, 6)
	})
}

func TestARowThatChangesClassBetweenTwoReads(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		slow := r.Instance.Inject(simulator.Fault{Kind: simulator.SlowReply, Match: isBackfill, Delay: 20 * time.Second, Times: 1})
		r.Start("servicenow: {max_connections: 1}\n" + stream("children: true"))
		time.Sleep(10 * time.Second)
		r.Instance.Reclassify(table, ids.server, linux, simulator.WithoutSystemFields())
		r.Instance.Reclassify(table, ids.linux, printer, simulator.WithoutSystemFields())
		r.Instance.Delete(table, ids.printer)
		time.Sleep(time.Minute)
		expectFired(r, slow)
		expectClass(r, ids.server, linux+" os=AIX")
		expectClass(r, ids.linux, printer+" name=l kernel=")
		expectMessages(r, 3)
	})
}

func TestAClassThatCannotBeReadStopsNoOther(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		r.Instance.CreateTable(simulator.Table{Name: "u_closed", Extends: server, NoWebService: true, Columns: []simulator.Column{{Name: "inner"}}})
		closed := r.Instance.Insert("u_closed", row{"os": "VMS", "inner": "x"}, ago(r, time.Hour))
		refusal := r.Instance.Inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, Match: func(request simulator.Request) bool { return request.Table == printer }})
		w := r.Start(stream("children: true", "reconcile_interval: 2m"))
		time.Sleep(30 * time.Second)
		expectFired(r, refusal)
		expectActions(r, ids.printer)
		expectClass(r, closed, server+" os=VMS inner=")
		expectWarning(r, w, `"u_closed" have only the columns of `+server)
		letters := r.Messages("nowstream.dead-letters")
		if len(letters) != 1 || !strings.Contains(letters[0].Fields()["reason"], "read access to "+printer) || w.Status(table).Health != "attention" {
			r.T.Fatalf("dead letters %q, and the status %+v", letters, w.Status(table))
		}
		refusal.Clear()
		r.Until(5*time.Minute, "the printer's message", func() bool { return len(r.Actions(topic, ids.printer)) == 1 })
	})
}

func TestHundredsOfQuietClassesCostNoRequests(t *testing.T) {
	withItems(t, 0, func(r *rig.Rig, _ []string) {
		const classes, withRows = 300, 100
		for i := range classes {
			class := fmt.Sprint(table, "_class_", i)
			r.Instance.CreateTable(simulator.Table{Name: class, Extends: table, Columns: []simulator.Column{{Name: fmt.Sprint("own", i)}}})
			if i < withRows {
				r.Instance.Insert(class, row{fmt.Sprint("own", i): class}, ago(r, time.Hour))
			}
		}
		r.Start(stream("children: true"))
		time.Sleep(30 * time.Second)
		expectMessages(r, withRows)
		for _, m := range r.Messages(topic) {
			if class := m.Headers["table_name"]; m.Fields()["own"+strings.TrimPrefix(class, table+"_class_")] != class {
				r.T.Fatalf("a row of %s is %s", class, m.Raw)
			}
		}
		if reads := r.Instance.Counters().ByTable["sys_dictionary"]; reads > withRows/2 {
			r.T.Errorf("%d reads of the dictionary for %d classes", reads, withRows)
		}
		r.Instance.ResetCounters()
		time.Sleep(time.Minute)
		counters := r.Instance.Counters()
		r.T.Logf("%d requests in a quiet minute", counters.Requests)
		if asked := slices.ContainsFunc(slices.Collect(maps.Keys(counters.ByTable)), func(name string) bool { return strings.HasPrefix(name, table+"_") }); asked || counters.Requests > 60 {
			r.T.Errorf("%d requests in a quiet minute: %v", counters.Requests, counters.ByTable)
		}
	})
}

func TestChildrenInEveryFormat(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		formats, settings := []string{config.JSON, config.ConnectJSON, config.Avro, config.JSONSchemaFormat, config.Protobuf}, "streams:\n"
		for _, format := range formats {
			settings += fmt.Sprintf("  - {table: %s, name: %s, topic: %[2]s, format: %[2]s, children: true, envelope: debezium}\n", table, format)
		}
		r.CatchUp(settings)
		r.Instance.Reclassify(table, ids.server, printer)
		r.Instance.Update(printer, ids.server, row{"port": "USB"})
		r.Instance.Delete(table, ids.linux)
		r.CatchUp(settings)

		ctx, registry := context.Background(), plantest.Must(schema.NewRegistry(r.Config.SchemaRegistry, r.Network.Dial))
		for _, format := range formats {
			reader := plantest.Must(schema.NewSerde(schema.Spec{
				Stream: config.Stream{Table: "any", Format: format, Envelope: config.Debezium}, Fields: []schema.Field{{Name: "sys_id", Required: true}},
			}))
			var ports, deleted []string
			for _, m := range r.Messages(format) {
				if m.Raw == nil {
					continue
				}
				members := plantest.Must(reader.Decode(ctx, registry, m.Raw))
				if i := slices.IndexFunc(members, func(m schema.Member) bool { return m.Field == "port" }); m.ID() == ids.server && i >= 0 {
					ports = append(ports, string(members[i].JSON))
				}
				if m.Action() == "delete" {
					deleted = append(deleted, fmt.Sprint(m.Headers["table_name"], " ", strings.Contains(string(m.Raw), "6.1")))
				}
			}
			if got := fmt.Sprint(ports, deleted, len(r.Compacted(format))); got != `[22 "USB"] [`+linux+` true] 3` {
				r.T.Errorf("%s: ports, deletes and keys are %s", format, got)
			}
		}
		if versions := plantest.Must(registry.Versions(ctx, "avro-servicenow."+printer+".Envelope")); len(versions) != 1 {
			r.T.Errorf("the printers' subject has the versions %v", versions)
		}
	})
}

func TestAPatternOnOneTopicPublishesEachRowOnce(t *testing.T) {
	withClasses(t, func(r *rig.Rig, ids classRows) {
		w := r.Start(fmt.Sprintf("exclude_tables: [%s]\nstreams: [{table: %s%%, topic: %s}]", printer, table, topic))
		time.Sleep(10 * time.Second)
		r.Instance.Update(linux, ids.linux, row{"kernel": "6.2"})
		time.Sleep(10 * time.Second)
		expectMessages(r, 5)
		expectClass(r, ids.linux, linux+" kernel=6.2")
		expectClass(r, ids.printer, table+" name=p port=") // its own columns are excluded with its table
		if streams := w.Streams(); len(streams) != 1 || streams[0].TopicKind != "table" {
			r.T.Errorf("streams: %+v", streams)
		}
	})
}

func TestWideChildrenGoInSeveralTransactions(t *testing.T) {
	withClasses(t, func(r *rig.Rig, _ classRows) {
		for range 30 {
			r.Instance.Insert(linux, row{"kernel": strings.Repeat("x", 400_000)}, ago(r, time.Hour))
		}
		r.CatchUp(stream("children: true"))
		expectMessages(r, 34)
		// Only the last of a batch's transactions moves the backfill on.
		var partial bool
		for _, m := range r.Messages("nowstream.offsets") {
			c, err := cursor.Parse(m.Raw)
			partial = partial || m.Key == "cursor/"+table && err == nil && c.Backfill != nil && c.Backfill.Rows == 0 && c.Totals.Entries > 0
		}
		if !partial || len(r.Compacted(topic)) != 34 {
			r.T.Errorf("in several transactions: %v; %d keys", partial, len(r.Compacted(topic)))
		}
	})
}
