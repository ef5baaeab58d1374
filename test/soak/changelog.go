package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/test/rig"
)

// This file judges what messages say of a row's past.

// plain returns the messages without their envelopes, if they have any.
func (t *truth) plain(messages []rig.Message) []rig.Message {
	if t.traits&enveloped == 0 {
		return messages
	}
	return rig.Unwrap(messages)
}

// hiddenSince names the fields whose mask has changed, and whose earlier values may therefore be left out.
func (t *truth) hiddenSince() (fields []string) {
	if slices.ContainsFunc(t.periods, func(p period) bool { return p.mask != t.periods[0].mask }) {
		fields = append(fields, "note")
	}
	if t.spareSecret {
		fields = append(fields, "spare")
	}
	return fields
}

// changelogWrongs lists what would make Flink's sum of the envelopes wrong, and the values that have left again after they were masked.
func (j Judge) changelogWrongs(messages []rig.Message) []string {
	_, findings := rig.AddUp(messages, j.hiddenSince()...)
	for _, m := range messages {
		before := m.Change().Before
		unmasked := slices.ContainsFunc(j.periods, func(p period) bool { return p.near(m.At, 0) && p.mask == "" })
		if strings.HasPrefix(before["note"], clearNote) && !unmasked || strings.Contains(fmt.Sprint(before), simulator.SecretMarker) {
			findings = append(findings, fmt.Sprintf("a before holds what is hidden: %.600s", m.Raw))
		}
	}
	return findings
}

// changedWrongs lists the messages whose header nowstream.changed does not name the fields that differ from the row's last.
func (j Judge) changedWrongs(messages []rig.Message) (findings []string) {
	// Plain rows in a topic do not fill a new ledger with their values.
	ledgerIsNew := j.traits&enveloped == 0 && slices.ContainsFunc(j.repeats, func(r repeat) bool { return r.ids == nil })
	hidden := j.hiddenSince()
	isHidden := func(name string) bool { return name == "" || slices.Contains(hidden, name) }
	last := map[string]map[string]string{}
	for _, m := range messages {
		before, after := last[m.ID()], fieldsOf(m)
		last[m.ID()] = after
		if m.Action() == "delete" {
			delete(last, m.ID())
			continue
		}
		var want []string
		for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
			if before != nil && before[name] != after[name] && !isHidden(name) {
				want = append(want, name)
			}
		}
		header, has := m.Headers["nowstream.changed"]
		got := slices.DeleteFunc(strings.Split(header, ","), isHidden)
		slices.Sort(got)
		slices.Sort(want)
		if (has || !ledgerIsNew) && (has != (before != nil) || !slices.Equal(got, slices.Compact(want))) {
			findings = append(findings, fmt.Sprintf("nowstream.changed is %q, where %v became %v", header, before, after))
		}
	}
	return findings
}
