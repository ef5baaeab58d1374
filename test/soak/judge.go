package soak

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	clock = "15:04:05.000"
	// inFlight is the longest that a worker may take from reading to publishing, faults included.
	inFlight = time.Minute
)

// overTheGuard reports whether so many deletes are more than the default reconcile_max_delete_percent allows.
func overTheGuard(deletes, rows int) bool { return deletes > 5 && deletes*100 > rows*20 }

// Judge compares a topic with what happened to its table. It shares no code with the engine.
type Judge struct {
	*truth
	table       string
	settings    settings // those in force now
	deadLetters map[string]bool
}

// Differences lists where a sink that has read the messages differs from the table now.
func (j Judge) Differences(messages []rig.Message) (findings []string) {
	messages = j.plain(messages)
	held, wanted := j.replay(messages), j.wanted()
	wrong := map[string]string{}
	for id, row := range wanted {
		want := j.image(row, j.settings, j.spareSecret)
		if j.traits&displayValues != 0 {
			want["dv_owner"] = j.instance.Get(persons, row["owner"])["name"]
		}
		switch m, ok := held[id]; {
		case j.deadLetters[id]:
		case !ok:
			wrong[id] = "lost"
		case !maps.Equal(fieldsOf(m), want):
			wrong[id] = fmt.Sprintf("stale, as it holds %.400s and not %.400s", fmt.Sprint(fieldsOf(m)), fmt.Sprint(want))
		}
	}
	for id := range held {
		if wanted[id] == nil && (!j.deadLetters[id] || j.instance.Get(j.table, id) == nil) {
			wrong[id] = "not deleted"
		}
	}
	if len(wrong) == 0 {
		return nil
	}
	versions, published := j.versions(), byRow(messages)
	for _, id := range slices.Sorted(maps.Keys(wrong)) {
		findings = append(findings, wrong[id]+": "+j.describe(id, versions[id], published[id]))
	}
	return findings
}

// replay returns what a sink holds, by row. On a compacted topic it goes by key, and only a tombstone removes a row.
func (j Judge) replay(messages []rig.Message) map[string]rig.Message {
	if j.traits&compacted != 0 {
		return rig.Compact(messages)
	}
	held := map[string]rig.Message{}
	for _, m := range messages {
		held[m.ID()] = m
		if m.Action() == "delete" {
			delete(held, m.ID())
		}
	}
	return held
}

// wanted returns the rows that the topic should hold now.
func (j Judge) wanted() map[string]simulator.Row {
	rows := map[string]simulator.Row{}
	for _, row := range j.instance.Rows(j.table) {
		if id := row["sys_id"]; j.readable(id) && j.settings.covers(row) {
			rows[id] = row
		}
	}
	return rows
}

// Wrongs lists the messages that should never have been published.
func (j Judge) Wrongs(messages []rig.Message) (findings []string) {
	if j.traits&enveloped != 0 {
		findings = j.changelogWrongs(messages)
	}
	messages = j.plain(messages)
	if j.traits&previous != 0 {
		findings = append(findings, j.changedWrongs(messages)...)
	}
	versions, published, names := j.versions(), byRow(messages), j.names()
	for _, id := range slices.Sorted(maps.Keys(published)) {
		if wrong := j.firstWrong(id, versions[id], published[id], names); wrong != "" {
			findings = append(findings, wrong+": "+j.describe(id, versions[id], published[id]))
		}
	}
	if n := j.purgedUnasked(versions, published); overTheGuard(n, len(published)) {
		findings = append(findings, fmt.Sprintf("the guard let %d deletes through, among %d rows", n, len(published)))
	}
	return findings
}

// firstWrong matches each of a row's messages with the earliest version that explains it, and never goes back.
func (j Judge) firstWrong(id string, versions []simulator.Version, messages []rig.Message, names map[string]bool) string {
	at, repeats := 0, 0
	var previous map[string]string
	for i, m := range messages {
		fields := fieldsOf(m)
		explains := func(v simulator.Version) bool { return j.explains(v, m, fields) }
		same := i > 0 && m.Action() == "delete" == (messages[i-1].Action() == "delete") && maps.Equal(fields, previous)
		// While inserts are left out, a row that is restored and deleted again has two deletes in a row.
		if same && m.Action() == "delete" && j.leavesOutInserts(m.At) {
			again := slices.IndexFunc(versions[at+1:], func(v simulator.Version) bool { return v.Action == "delete" && explains(v) })
			if again >= 0 && versions[at].Action == "delete" {
				at, same = at+1+again, false
			}
		}
		if same {
			repeats++
		}
		found := slices.IndexFunc(versions[at:], explains)
		name, named := fields["dv_owner"]
		problem := ""
		switch {
		case strings.Contains(fmt.Sprint(m.Key, m.Headers, string(m.Raw)), simulator.SecretMarker):
			problem = "holds a secret"
		case m.Headers["nowstream.instance"] != sandbox.InstanceName || !strings.HasPrefix(m.Headers["nowstream.stream"], j.table):
			problem = "is from another instance or stream"
		case found < 0 && m.Action() == "delete":
			problem = "is a delete without cause"
		case found < 0 && slices.ContainsFunc(versions[:at], explains):
			problem = "is out of order"
		case found < 0 || named && !names[fields["owner"]+name]:
			problem = fmt.Sprintf("is invented, %.400s", m.Raw)
		case repeats > j.repeatsAllowed(id, m.At) && !j.deadLetters[id]:
			problem = "is repeated"
		}
		if problem != "" {
			return fmt.Sprint("message ", i+1, " ", problem)
		}
		at, previous = at+found, fields
	}
	return ""
}

func (j Judge) leavesOutInserts(at time.Time) bool {
	return slices.ContainsFunc(j.periods, func(p period) bool {
		return p.near(at, 0) && p.actions != "" && !strings.Contains(p.actions, "insert")
	})
}

// explains reports whether a worker that had read this version would be right to publish the message.
func (j Judge) explains(v simulator.Version, m rig.Message, fields map[string]string) bool {
	if !(span{from: v.CommittedAt.Add(-j.skew)}).near(m.At, 0) {
		return false
	}
	isDelete := m.Action() == "delete"
	if v.Action == "delete" {
		return isDelete
	}
	// Full passes may give up on a row that stays hidden. A resync may not.
	if isDelete && m.Headers["nowstream.origin"] != "resync" && slices.ContainsFunc(j.hidden[v.ID], func(s *span) bool { return s.near(m.At, inFlight) }) {
		return true
	}
	// An operator may, for rows that the guard holds.
	if isDelete && !j.readable(v.ID) && len(j.released) > 0 && (span{from: j.released[0]}).near(m.At, 0) {
		return true
	}
	got := maps.Clone(fields)
	delete(got, "dv_owner")
	return slices.ContainsFunc(j.periods, func(p period) bool {
		if !p.near(m.At, 0) || p.covers(v.Values) == isDelete {
			return false
		}
		return isDelete || maps.Equal(got, j.image(v.Values, p.settings, j.spareSecret && got["spare"] == ""))
	})
}

// purgedUnasked counts the deletes of purged rows that no operator had released.
func (j Judge) purgedUnasked(versions map[string][]simulator.Version, published map[string][]rig.Message) (count int) {
	for _, id := range j.purged {
		held, sent := versions[id], published[id]
		if len(held) == 0 || len(sent) == 0 || held[len(held)-1].Action != "delete" {
			continue
		}
		last, purge := sent[len(sent)-1], span{from: held[len(held)-1].CommittedAt.Add(-j.skew)}
		if len(j.released) > 0 {
			purge.until = j.released[0].Add(-time.Millisecond)
		}
		if last.Action() == "delete" && last.Headers["nowstream.reason"] != "audited" && purge.near(last.At, 0) {
			count++
		}
	}
	return count
}

// image returns the fields that a message should have for a row, display values apart.
func (j Judge) image(row simulator.Row, c settings, withoutSpare bool) map[string]string {
	fields := maps.Clone(row)
	fields["note"] = c.masked(row["note"])
	maps.DeleteFunc(fields, func(name, value string) bool {
		return value == "" || strings.Contains(value, simulator.SecretMarker) || name == "spare" && withoutSpare
	})
	return fields
}

// fieldsOf returns a message's fields as the instance writes them, without the empty ones.
func fieldsOf(m rig.Message) map[string]string {
	fields := m.Fields()
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	for name, value := range fields {
		if stamp, ok := strings.CutSuffix(value, ".000Z"); ok {
			fields[name] = strings.Replace(stamp, "T", " ", 1)
		}
	}
	return fields
}

func (j Judge) versions() map[string][]simulator.Version {
	versions := map[string][]simulator.Version{}
	for _, v := range j.instance.History(j.table) {
		versions[v.ID] = append(versions[v.ID], v)
	}
	return versions
}

// names returns each person's id joined with each name that they have had.
func (j Judge) names() map[string]bool {
	names := map[string]bool{}
	for _, v := range j.instance.History(persons) {
		names[v.ID+v.Values["name"]] = true
	}
	return names
}

func byRow(messages []rig.Message) map[string][]rig.Message {
	rows := map[string][]rig.Message{}
	for _, m := range messages {
		rows[m.ID()] = append(rows[m.ID()], m)
	}
	return rows
}

func (j Judge) describe(id string, versions []simulator.Version, messages []rig.Message) string {
	var lines []string
	for _, v := range versions {
		lines = append(lines, fmt.Sprintf("%s held %s %.12q of kind %s, stamped %s #%s", v.CommittedAt.Add(-j.skew).Format(clock),
			v.Action, v.Values["name"], v.Values["kind"], v.Values["sys_updated_on"], v.Values["sys_mod_count"]))
	}
	for i, m := range messages {
		lines = append(lines, fmt.Sprintf("%s sent %d: %s %.12q (%s)", m.At.UTC().Format(clock), i+1,
			m.Action(), cmp.Or(m.Headers["nowstream.reason"], m.Fields()["name"]), m.Headers["nowstream.origin"]))
	}
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(a[:len(clock)], b[:len(clock)]) })
	return id + "\n  " + strings.Join(lines, "\n  ")
}
