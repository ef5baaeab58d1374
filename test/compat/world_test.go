package compat

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/internal/status"
	"github.com/nowstream/nowstream/test/rig"
)

var update = flag.Bool("update", false, "record what is new; nothing that is recorded is changed")

// The recordings rest on these tables and this endpoint, so they must stay as they are. A new need gets a new table.
const (
	items, kinds = "u_item", "u_kind"
	itemTopic    = "servicenow." + items
	shareTopic   = "servicenow.share.export"
	orders       = 12
)

var tables = []simulator.Table{
	{Name: items, Columns: []simulator.Column{{Name: "name", Display: true}, {Name: "code"}, {Name: "amount", Type: "integer"}}},
	{Name: kinds, Columns: []simulator.Column{
		{Name: "name"}, {Name: "amount", Type: "integer"}, {Name: "big", Type: "longint"}, {Name: "price", Type: "decimal"},
		{Name: "ratio", Type: "float"}, {Name: "cost", Type: "currency"}, {Name: "ready", Type: "boolean"},
		{Name: "day", Type: "glide_date"}, {Name: "due", Type: "glide_date_time"}, {Name: "opens", Type: "glide_time"},
		{Name: "takes", Type: "glide_duration"}, {Name: "item", Reference: items}, {Name: "spares", Type: "glide_list", Reference: items},
		{Name: "state", Type: "integer", Choices: []simulator.Choice{{Value: "1", Label: "New"}, {Value: "2", Label: "In Progress"}}},
		{Name: "pin", Type: "password2"},
	}},
}

func serveOrders(w http.ResponseWriter, r *http.Request) {
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	page := []map[string]string{}
	for i := offset; i < min(offset+limit, orders); i++ {
		page = append(page, map[string]string{"id": fmt.Sprint("order-", i), "region": r.FormValue("region")})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(page) // an error only means that the client has gone
}

type row = simulator.Row

// world is an instance with the tables, in virtual time, which always begins at the same moment.
type world struct {
	*rig.Rig
	settings string
}

func within(t *testing.T, test func(w *world)) {
	t.Helper()
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		for _, table := range tables {
			r.Instance.CreateTable(table)
		}
		r.Instance.Mount("GET /api/x_test/orders", http.HandlerFunc(serveOrders))
		test(&world{Rig: r})
	})
}

// id spreads the rows over the range of ids.
func id(n int) string { return fmt.Sprintf("%x%031d", n*5%16, n) }

func (w *world) catchUp() { w.T.Helper(); w.CatchUp(w.settings) }

// edit makes an update, a delete and an insert, and returns their ids in that order.
func (w *world) edit(table string) []string {
	time.Sleep(2 * time.Second)
	ids := w.Instance.IDs(table)
	updated, deleted := ids[0], ids[len(ids)-1]
	inserted := id(100 + len(w.Instance.History(table)))
	w.Instance.Update(table, updated, row{"name": "edited as " + inserted[len(inserted)-3:]})
	w.Instance.Delete(table, deleted)
	w.Instance.Insert(table, row{"name": "new"}, simulator.WithID(inserted))
	time.Sleep(2 * time.Second)
	return []string{updated, deleted, inserted}
}

// export runs the share of that name, as `nowstream share export` does.
func (w *world) export(ctx context.Context, link *sandbox.Link) (err error) {
	cfg, log := w.Settings("command", w.settings), slog.New(slog.DiscardHandler)
	s, err := share.New(cfg, cfg.Share("export"), share.Options{})
	if err != nil {
		return err
	}
	env := share.Env{ClientOptions: plan.ClientOptions{Logger: log, Dial: link.Dial, Once: true}, Status: status.NewRecorder(log, 0, 0)}
	if env.Instance, err = plan.NewInstance(cfg, env.ClientOptions); err != nil {
		return err
	}
	defer env.Instance.Close()
	if env.Cluster, err = kafka.Connect(ctx, cfg.Kafka, kafka.Options{Logger: log, Dial: link.Dial}); err != nil {
		return err
	}
	defer env.Cluster.Close()
	if env.OffsetStore, err = cursor.Open(ctx, env.Cluster, cfg.Name); err != nil {
		return err
	}
	_, err = s.Run(ctx, env)
	return err
}

func (w *world) finishExport() {
	w.T.Helper()
	must(w.T, w.export(w.T.Context(), w.Network.NewLink()))
}

// expectOnce fails the test unless the messages are one about each of the ids.
func (w *world) expectOnce(messages []rig.Message, want []string) {
	w.T.Helper()
	var got []string
	for _, m := range messages {
		got = append(got, m.ID())
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.T.Fatalf("there are messages about\n%v\nand should be one about each of\n%v", got, want)
	}
}

// added returns the messages that a step adds to a topic.
func (w *world) added(topic string, step func()) []rig.Message {
	before := len(w.Messages(topic))
	step()
	return w.Messages(topic)[before:]
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) web() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: w.Network.Dial, DisableKeepAlives: true}}
}
