package connector_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

func TestDeleteFormats(t *testing.T) {
	for format, want := range map[string][]bool{"record": {true}, "tombstone": {false}, "both": {true, false}} {
		withItems(t, 1, func(r *rig.Rig, ids []string) {
			settings := stream("delete_format: "+format, "key_prefix: instance")
			r.CatchUp(settings)
			r.Instance.Delete(table, ids[0])
			r.CatchUp(settings)
			var hasValue []bool
			for _, m := range r.Messages(topic)[1:] {
				if hasValue = append(hasValue, m.Raw != nil); m.Key != "sandbox:"+ids[0] || m.Action() != "delete" || m.Raw != nil && m.Fields()["sys_id"] != ids[0] {
					r.T.Errorf("%s: %+v", format, m)
				}
			}
			if !slices.Equal(hasValue, want) {
				r.T.Errorf("%s: values %v, want %v", format, hasValue, want)
			}
		})
	}
}

func TestDeleteOfADescendantGoesUnderTheKeyThatTheRowHad(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		r.Instance.CreateTable(simulator.Table{Name: "u_child", Extends: table})
		id := r.Instance.Insert("u_child", row{"code": "first"}, ago(r, time.Hour))
		r.CatchUp(stream("key_field: code"))
		r.Instance.Update("u_child", id, row{"code": "second"})
		r.CatchUp(stream("key_field: code"))
		time.Sleep(time.Hour)
		r.CatchUp(stream("key_field: code"))
		r.Instance.Delete("u_child", id)
		r.CatchUp(stream("key_field: code"))
		if m := lastOf(r, id); m.Action() != "delete" || m.Key != "second" || m.Headers["table_name"] != table {
			r.T.Errorf("got %+v", m)
		}
	})
}

func TestFilterExits(t *testing.T) {
	for exit, want := range map[string][]string{"ignore": {"insert", "update"}, "delete": {"insert", "delete", "insert"}} {
		withItems(t, 10, func(r *rig.Rig, _ []string) {
			inside := r.Instance.Insert(table, row{"note": "keep"}, ago(r, time.Hour))
			outside := r.Instance.Insert(table, row{"note": "other"}, ago(r, time.Hour))
			r.Start(stream("filter: note=keep", "on_filter_exit: "+exit))
			time.Sleep(12 * time.Second)
			r.Instance.Update(table, inside, row{"note": "leave"})
			r.Instance.Delete(table, outside)
			time.Sleep(6 * time.Second)
			expectActions(r, inside, want[:len(want)-1]...)
			r.Instance.Update(table, inside, row{"note": "keep"})
			time.Sleep(20 * time.Minute)
			expectActions(r, inside, want...)
			expectActions(r, outside)
		})
	}
}

func TestChangedOnlyAcrossRestarts(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, ids []string) {
		settings := stream("changed_only: true", "fields: [name, sys_updated_on]")
		r.CatchUp(settings)
		time.Sleep(time.Hour)
		r.CatchUp(settings)
		r.Instance.Update(table, ids[0], row{"note": "not selected"})
		r.Instance.Update(table, ids[1], row{"name": "selected"})
		r.CatchUp(settings)
		expectActions(r, ids[0], "insert")
		expectActions(r, ids[1], "insert", "update")
	})
}

func TestTableWithNoTimestamp(t *testing.T) {
	spec := itemTable
	spec.NoTimestamps = true
	withTable(t, sandbox.Options{}, spec, 20, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(time.Minute)
		r.Instance.Update(table, ids[0], row{"name": "edited"})
		r.Instance.Delete(table, ids[1])
		r.Instance.Insert(table, row{"name": "new"})
		time.Sleep(40 * time.Minute)
		expectMessages(r, 23)
		r.InStep(table)
		if s := w.Status(table); s.LagSeconds > 0 {
			r.T.Errorf("status: %+v", s)
		}
	})
}

func TestViewOfManyRows(t *testing.T) {
	for _, timestamp := range []string{"", "timestamp_field: it_sys_updated_on"} {
		withItems(t, 0, func(r *rig.Rig, _ []string) {
			r.Instance.CreateTable(simulator.Table{Name: "u_part", Columns: []simulator.Column{{Name: "item", Reference: table, Indexed: true}}})
			r.Instance.CreateView(simulator.View{Name: "u_both", Members: []simulator.ViewMember{
				{Table: table, Prefix: "it"}, {Table: "u_part", Prefix: "pa", Where: "pa_item = it_sys_id", LeftJoin: true},
			}})
			// A third of the items have no part, and the others two, so pages end inside an item.
			items, rows := 30, 50
			if timestamp == "" {
				items, rows = 6300, 10500
			}
			var item, part string
			for i := range items {
				item = r.Instance.Insert(table, row{"name": "item", "pin": simulator.SecretMarker}, ago(r, time.Hour))
				for range min(i%3, 1) * 2 {
					part = r.Instance.Insert("u_part", row{"item": item}, ago(r, time.Hour))
				}
			}
			settings := fmt.Sprintf("streams: [{table: u_both, page_size: %d, %s}]", rows/7, timestamp)
			r.CatchUp(settings)
			r.Instance.Update(table, item, row{"name": "edited"})
			r.Instance.Delete("u_part", part)
			r.CatchUp(settings)

			counts, keys := map[string]int{}, map[string]bool{}
			for _, m := range r.Messages("servicenow.u_both") {
				if counts[m.Action()]++; strings.Contains(string(m.Raw), simulator.SecretMarker) {
					r.T.Fatalf("a secret got out: %s", m.Raw)
				}
				keys[m.Key] = true
			}
			if counts["insert"] != rows || counts["update"] != 1 || counts["delete"] != 1 || len(keys) != rows || !keys[item+":"+part] {
				r.T.Errorf("%q: %v under %d keys", timestamp, counts, len(keys))
			}
		})
	}
}

func TestWideTableStaysInsideTheURLLimit(t *testing.T) {
	rig.Run(t, sandbox.Options{Instance: simulator.Options{Behavior: simulator.Behavior{MaxURLLength: 8192}}}, func(r *rig.Rig) {
		spec := simulator.WideTable(table, 600)
		spec.Columns = append(spec.Columns, simulator.Column{Name: "pin", Type: "password", Default: simulator.SecretMarker})
		r.Instance.CreateTable(spec)
		r.CatchUp(stream())
		for range 300 {
			r.Instance.Insert(table, row{}, ago(r, time.Minute))
		}
		r.CatchUp(stream())
		expectMessages(r, 300)
		r.InStep(table)
	})
}

func TestAuditedDeletesAreNeverHeld(t *testing.T) {
	withItems(t, 20, func(r *rig.Rig, ids []string) {
		r.CatchUp(stream())
		for _, id := range ids {
			r.Instance.Delete(table, id)
		}
		r.CatchUp(stream())
		r.InStep(table)
	})
}
