package soak

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// forger publishes by hand what a faulty engine might.
type forger struct {
	Judge
	messages []rig.Message
}

func (f *forger) send(action, id string, value []byte) *rig.Message {
	time.Sleep(time.Second)
	f.messages = append(f.messages, rig.Message{Key: id, Raw: value, At: time.Now(), Headers: map[string]string{
		"action": action, "nowstream.sys_id": id, "nowstream.instance": sandbox.InstanceName, "nowstream.stream": parent,
	}})
	return &f.messages[len(f.messages)-1]
}

func (f *forger) publish(row simulator.Row) *rig.Message {
	value, _ := json.Marshal(row) // a map of strings always can be
	return f.send("update", row["sys_id"], value)
}

func (f *forger) edit(values simulator.Row) simulator.Row {
	f.instance.Update(parent, "0", values)
	return f.instance.Get(parent, "0")
}

func TestTheJudgeFindsEachKindOfWrong(t *testing.T) {
	cases := []struct {
		finding string
		forge   func(*forger)
	}{
		{"", func(f *forger) { f.publish(f.edit(nil)) }},
		{"lost", func(f *forger) { f.instance.Insert(parent, nil) }},
		{"stale", func(f *forger) { f.edit(simulator.Row{"note": "new"}) }},
		{"stale", func(f *forger) { f.settings.mask = "hash" }},
		{"not deleted", func(f *forger) { f.settings.kinds = "b" }},
		{"stale", func(f *forger) { f.send("delete", "0", []byte(`{"sys_id":"0"}`)) }},
		{"without cause", func(f *forger) { f.send("delete", "INC0010123", nil) }},
		{"without cause", func(f *forger) {
			f.send("delete", "0", nil)
			f.publish(f.edit(nil))
		}},
		{"without cause", func(f *forger) {
			f.hidden["0"] = []*span{{from: time.Now()}}
			f.send("delete", "0", nil).Headers["nowstream.origin"] = "resync"
		}},
		{"repeated", func(f *forger) { f.publish(f.instance.Get(parent, "0")) }},
		{"", func(f *forger) {
			f.allowRepeat("0")
			f.publish(f.instance.Get(parent, "0"))
		}},
		{"out of order", func(f *forger) {
			older, newer := f.edit(nil), f.edit(nil)
			f.publish(newer)
			f.publish(older)
		}},
		{"invented", func(f *forger) {
			f.adopt(settings{mask: "blank"})
			f.retireOlder()
			f.publish(f.edit(nil))
		}},
		{"secret", func(f *forger) { f.publish(f.edit(simulator.Row{"note": simulator.SecretMarker})) }},
		{"another instance", func(f *forger) { f.publish(f.edit(nil)).Headers["nowstream.instance"] = "elsewhere" }},
		{"guard", func(f *forger) {
			f.purged = f.instance.Clean(parent, func(simulator.Record) bool { return true })
			for _, id := range f.purged {
				f.send("delete", id, nil)
			}
		}},
	}
	for i, c := range cases {
		synctest.Test(t, func(t *testing.T) {
			in := simulator.New(simulator.Options{KeepHistory: true})
			defer in.Close()
			in.CreateTable(simulator.Table{Name: parent, Columns: []simulator.Column{{Name: "kind"}, {Name: "note"}}})
			f := &forger{Judge: Judge{table: parent, truth: newTruth(&scenario{Options: Options{Instance: in}, traits: compacted})}}
			for id := range 10 {
				f.publish(in.Get(parent, in.Insert(parent, simulator.Row{"sys_id": fmt.Sprint(id), "kind": "a", "note": "old"})))
			}
			c.forge(f)
			got := strings.Join(append(f.Differences(f.messages), f.Wrongs(f.messages)...), "\n")
			if !strings.Contains(got, c.finding) || c.finding == "" && got != "" {
				t.Errorf("case %d: want %q, got %q", i, c.finding, got)
			}
		})
	}
}
