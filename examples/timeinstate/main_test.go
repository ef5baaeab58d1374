package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/connector"
	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/plantest"
)

func TestAgreesWithTheInstancesHistory(t *testing.T) {
	box := plantest.Must(sandbox.Start(sandbox.Options{Instance: simulator.Options{KeepHistory: true}}))
	defer box.Close()
	in, random := box.Instance, rand.New(rand.NewPCG(1, 0))
	in.CreateTable(simulator.Table{Name: "u_ticket", Audit: true, Columns: []simulator.Column{{Name: "state", Type: "integer"}, {Name: "note"}}})
	cfg := plantest.Must(connector.ParseConfig([]byte("kafka: {partitions: 3}\nstreams: [{table: u_ticket, with: [changes]}]"), box.Env))

	at := in.Now().AddDate(0, 0, -30)
	later := func(seconds int) simulator.WriteOption {
		at = at.Add(time.Duration(seconds) * time.Second)
		return simulator.WithTime(at)
	}
	for range 8 {
		id := in.Insert("u_ticket", simulator.Row{"state": "1"}, later(0))
		for range 20 {
			column := []string{"state", "state", "note"}[random.IntN(3)]
			was, _ := strconv.Atoi(in.Get("u_ticket", id)[column])
			// A third of the saves share their second with the one before.
			in.Update("u_ticket", id, simulator.Row{column: fmt.Sprint(1 + (was+random.IntN(4))%5)}, later(random.IntN(3)*random.IntN(3600)))
		}
	}
	want := fromHistory(in.History("u_ticket"))

	in.Insert("u_ticket", simulator.Row{"state": "1"}, simulator.WithID("gap"), later(0))
	in.Update("u_ticket", "gap", simulator.Row{"state": "2"}, later(10))
	in.Update("u_ticket", "gap", simulator.Row{"state": "3"}, later(20), simulator.WithoutAudit())
	in.Update("u_ticket", "gap", simulator.Row{"note": "a"}, later(40))
	in.Update("u_ticket", "gap", simulator.Row{"state": "4"}, later(80))
	want += "gap,1,10\ngap,3,80\ngap,unknown,60\n"

	if err := connector.New(cfg, connector.WithLogger(plantest.Quiet)).RunOnce(t.Context()); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := report(t.Context(), &got, []string{box.Broker.Addr()}, "servicenow.u_ticket", "state"); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s\nwant\n%s", err, &got, want)
	}
}

// fromHistory goes by the versions that the rows have held, and knows nothing of the audit.
func fromHistory(versions []simulator.Version) string {
	state, since, spent := map[string]string{}, map[string]time.Time{}, map[string]int{}
	for _, v := range versions {
		at := plantest.Must(time.Parse(time.DateTime, v.Values["sys_updated_on"]))
		if v.Values["state"] == state[v.ID] {
			continue
		}
		if v.Action == "update" {
			spent[v.ID+","+state[v.ID]] += int(at.Sub(since[v.ID]).Seconds())
		}
		state[v.ID], since[v.ID] = v.Values["state"], at
	}
	text := "sys_id,state,seconds\n"
	for _, key := range slices.Sorted(maps.Keys(spent)) {
		text += fmt.Sprintf("%s,%d\n", key, spent[key])
	}
	return text
}
