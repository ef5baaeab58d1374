package rig

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/simulator"
)

// Judgement compares a JSON topic with the history that the instance kept. It knows nothing of the engine.
type Judgement struct {
	Table string
	Topic string // default servicenow.<table>
	// Covers says which versions the stream should show; nil is all.
	Covers func(simulator.Row) bool
	// Excused says which rows may be missing or stale, such as dead letters.
	Excused func(id string) bool
	// Repeats allows a version to come twice or again later, for resyncs and at_least_once.
	Repeats bool
	// Ignore lists columns that are not compared.
	Ignore []string
	// Decimals lists columns that are compared as numbers, since Avro pads them to a fixed scale.
	Decimals []string
}

// InStep fails the test unless the table's topic passes the plainest Judgement.
func (r *Rig) InStep(table string) {
	r.T.Helper()
	r.Judge(Judgement{Table: table})
}

// Judge fails the test if anything was lost, repeated, invented, out of order or secret.
func (r *Rig) Judge(j Judgement) {
	r.T.Helper()
	if j.Topic == "" {
		j.Topic = "servicenow." + j.Table
	}
	findings := j.Findings(r.Messages(j.Topic), r.Instance.History(j.Table), r.Instance.Rows(j.Table))
	if strings.Contains(r.Logs(), simulator.SecretMarker) {
		findings = append(findings, "secret: in the log")
	}
	if len(findings) > 0 {
		r.T.Fatalf("%s: %d findings, among them:\n%s", j.Topic, len(findings), strings.Join(findings[:min(len(findings), 5)], "\n"))
	}
}

// Findings lists what is wrong with the messages, given the versions that the table has held and its rows now.
func (j Judgement) Findings(messages []Message, history []simulator.Version, table []simulator.Row) (findings []string) {
	held, published := map[string][]simulator.Version{}, map[string][]Message{}
	for _, version := range history {
		held[version.ID] = append(held[version.ID], version)
	}
	for _, m := range messages {
		published[m.ID()] = append(published[m.ID()], m)
		if bytes.Contains(m.Raw, []byte(simulator.SecretMarker)) || strings.Contains(fmt.Sprint(m.Key, m.Headers), simulator.SecretMarker) {
			findings = append(findings, "secret: in a message about "+m.ID())
		}
	}
	present := map[string]bool{}
	for _, row := range table {
		id := row["sys_id"]
		if len(held[id]) == 0 {
			held[id] = []simulator.Version{{ID: id, Action: "insert", Values: row}}
		}
		if j.Covers != nil && !j.Covers(row) {
			continue
		}
		present[id] = true
		if all := published[id]; !j.excuses(id) && (len(all) == 0 || !j.shows(all[len(all)-1], simulator.Version{Values: row})) {
			findings = append(findings, "lost or stale: "+describe(id, held[id], all))
		}
	}
	for id, all := range published {
		if !present[id] && all[len(all)-1].Action() != "delete" && !j.excuses(id) {
			findings = append(findings, "not deleted: "+describe(id, held[id], all))
		}
		if !j.follows(all, held[id]) {
			findings = append(findings, "repeated, invented or out of order: "+describe(id, held[id], all))
		}
	}
	return findings
}

func (j Judgement) excuses(id string) bool { return j.Excused != nil && j.Excused(id) }

// follows reports whether the messages are some of the versions, each at most once and in their order.
func (j Judgement) follows(messages []Message, versions []simulator.Version) bool {
	next := 0
	for _, m := range messages {
		for next < len(versions) && !j.shows(m, versions[next]) {
			next++
		}
		if next == len(versions) {
			return false
		}
		if !j.Repeats {
			next++
		}
	}
	return true
}

func (j Judgement) shows(m Message, version simulator.Version) bool {
	if absent := version.Action == "delete" || j.Covers != nil && !j.Covers(version.Values); absent || m.Action() == "delete" {
		return absent && m.Action() == "delete"
	}
	fields := m.Fields()
	for _, name := range j.Ignore {
		delete(fields, name)
	}
	for name, value := range fields {
		// A column that has been dropped since is in no row of the table.
		if want, ok := version.Values[name]; ok && !j.same(name, value, want) {
			return false
		}
	}
	for name, value := range version.Values {
		if _, shown := fields[name]; !shown && value != "" && !strings.Contains(value, simulator.SecretMarker) && !j.ignores(name) {
			return false
		}
	}
	return true
}

func (j Judgement) same(name, value, want string) bool {
	if !slices.Contains(j.Decimals, name) {
		return plain(value) == want
	}
	number, isNumber := new(big.Rat).SetString(value)
	wanted, wantsNumber := new(big.Rat).SetString(want)
	return isNumber && wantsNumber && number.Cmp(wanted) == 0
}

func (j Judgement) ignores(name string) bool {
	return strings.Contains(" "+strings.Join(j.Ignore, " ")+" ", " "+name+" ")
}

// plain turns a typed date-time back into the instance's form.
func plain(value string) string {
	if stamp, ok := strings.CutSuffix(value, ".000Z"); ok {
		return strings.Replace(stamp, "T", " ", 1)
	}
	return value
}

func describe(id string, versions []simulator.Version, messages []Message) string {
	var text strings.Builder
	text.WriteString(id)
	for _, v := range versions {
		fmt.Fprintf(&text, "\n  held at %s: %s %s #%s", v.CommittedAt.Format("15:04:05.000"), v.Action, v.Values["sys_updated_on"], v.Values["sys_mod_count"])
	}
	for _, m := range messages {
		fmt.Fprintf(&text, "\n  sent at %s: %s %s (%s)", m.At.UTC().Format("15:04:05.000"), m.Action(), m.Headers["nowstream.version"], m.Headers["nowstream.origin"])
	}
	return text.String()
}
