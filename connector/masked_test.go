package connector_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

// ledgerHashes returns the fingerprint of each row's newest ledger entry.
func ledgerHashes(r *rig.Rig) map[string]string {
	hashes := map[string]string{}
	for _, record := range r.Consume(r.OffsetStore().Ledger).Drain() {
		var entry struct{ Fingerprint string }
		if json.Unmarshal(record.Value, &entry) == nil {
			key := string(record.Key)
			hashes[key[strings.LastIndex(key, "/")+1:]] = entry.Fingerprint
		}
	}
	return hashes
}

// Two instances that differ only in a hidden value must give the same version and the same ledger entry.
func TestVersionAndLedgerDoNotDependOnHiddenValues(t *testing.T) {
	const id = "0123456789abcdef0123456789abcdef"
	for name, c := range map[string]struct {
		settings string
		differ   bool
	}{
		"in clear":                 {"fields: [name, amount]", true},
		"hashed":                   {"mask: {amount: hash}, mask_key: one", true},
		"blanked":                  {"mask: {amount: blank}", false},
		"blanked in a header":      {"fields: [name], headers: [amount], mask: {amount: blank}", false},
		"read only by skip_if":     {"fields: [name], skip_if: amount < 5", false},
		"skipped":                  {"skip_if: amount > 5", false},
		"read by a blanked field":  {"fields: [name], set: {twice: amount * 2}, mask: {twice: blank}", false},
		"published only as a band": {"fields: [name], set: {high: amount > 5}", false},
		"read by a computed field": {"fields: [name], set: {twice: amount * 2}", true},
	} {
		t.Run(name, func(t *testing.T) {
			var seen []string
			for _, amount := range []string{"83250", "91000"} {
				withItems(t, 0, func(r *rig.Rig, _ []string) {
					r.Instance.Insert(table, row{"sys_id": id, "name": "Ann", "amount": amount}, ago(r, time.Hour))
					r.CatchUp(stream("changed_only: true", c.settings))
					versions := ""
					for _, m := range r.Messages(topic) {
						versions += m.Headers["nowstream.version"]
					}
					if hash, entered := ledgerHashes(r)[id]; !entered || hash == "" && versions != "" {
						t.Fatal("the ledger holds no fingerprint")
					}
					seen = append(seen, fmt.Sprint(versions, " ", ledgerHashes(r)[id]))
				})
			}
			if differ := seen[0] != seen[1]; differ != c.differ {
				t.Errorf("versions and fingerprints %q; want them to differ: %v", seen, c.differ)
			}
		})
	}
}

func TestWithheldRowLeavesNothingInTheLedger(t *testing.T) {
	spec := itemTable
	spec.Audit = true
	withTable(t, sandbox.Options{}, spec, 1, func(r *rig.Rig, ids []string) {
		r.Instance.Update(table, ids[0], row{"pin": simulator.SecretMarker + "2"})
		r.CatchUp("streams: [{table: sys_audit, changed_only: true, key_field: newvalue, filter: fieldname=pin}]")
		entries := r.Consume(r.OffsetStore().Ledger).Drain()
		if len(entries) == 0 {
			t.Fatal("the audit row has no entry")
		}
		for _, entry := range entries {
			if text := string(entry.Value); strings.Contains(text, `"fingerprint"`) || strings.Contains(text, `"key"`) {
				t.Errorf("ledger entry %s", text)
			}
		}
	})
}

func TestMaskOnAVersionColumnIsRefused(t *testing.T) {
	withItems(t, 1, func(r *rig.Rig, _ []string) {
		for _, column := range []string{"sys_updated_on", "sys_mod_count"} {
			expectError(r, r.Once(stream("mask: {"+column+": blank}")), column, "hold in clear")
		}
	})
}
