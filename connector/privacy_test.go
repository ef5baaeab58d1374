package connector_test

import (
	"testing"
	"time"

	"github.com/nowstream/nowstream/test/rig"
)

func TestReloadRefusesWhatHidesNothing(t *testing.T) {
	withItems(t, 2, func(r *rig.Rig, _ []string) {
		const pattern = "streams:\n  - {table: 'u_%'}\n"
		w := r.Start(pattern)
		time.Sleep(time.Minute)
		for _, misspelt := range []string{
			pattern + "  - {table: u_item, name: masked, topic: masked, mask: {nname: blank}}\n",
			pattern + "  - {table: u_item, exclude_fields: [nname]}\n",
			pattern + "defaults: {mask: {nname: blank}}\n",
			pattern + "privacy: {u_item.nname: blank}\n",
			"streams: [{table: 'u_%', mask: {nname: blank}}]\n",
		} {
			expectError(r, w.Reload(r.T.Context(), r.Load("first", misspelt)), "nname")
		}
	})
}

func TestPrivacyRulesFollowReloads(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, ids []string) {
		w := r.Start(stream())
		time.Sleep(time.Minute)
		expectName := func(note, want string) {
			t.Helper()
			r.Instance.Update(table, ids[0], row{"note": note})
			time.Sleep(time.Minute)
			if got := lastOf(r, ids[0]).Fields(); got["note"] != note || got["name"] != want {
				t.Fatalf("%s: published %v, want the name %q", note, got, want)
			}
		}
		reload := func(yaml string) error { return w.Reload(r.T.Context(), r.Load("first", yaml)) }
		if err := reload(stream() + "privacy: {u_item.name: blank}"); err != nil {
			t.Fatal(err)
		}
		expectName("under the rule", "")
		expectError(r, reload(stream("mask: {nname: blank}")), "nname")
		expectName("after a refused reload without it", "")
		expectError(r, reload(stream("key_field: code")+"privacy: {u_item.code: omit}"), "key_field", "u_item.code")
		if err := reload(stream()); err != nil {
			t.Fatal(err)
		}
		expectName("with the rule lifted", "item 0")
	})
}
