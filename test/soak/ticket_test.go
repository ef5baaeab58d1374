package soak

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	tickets        = "u_ticket"
	ticketTopic    = "servicenow." + tickets
	ticketLookback = 3 * time.Minute
	// seedsPerTicketSeed shares -seeds with TestSoak.
	seedsPerTicketSeed = 12
)

// TestTicketSoak saves tickets in bursts between polls a minute apart, under crashes and faults.
// Every audited save, note and file must arrive once, in order, after its ticket.
func TestTicketSoak(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(1, *seeds/seedsPerTicketSeed); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rig.Run(t, sandbox.Options{Instance: InstanceOptions(uint64(seed), time.Second)}, func(r *rig.Rig) {
				d := &desk{
					virtualSite: &virtualSite{Rig: r, workers: map[string]*rig.Worker{}}, random: rand.New(rand.NewPCG(uint64(seed), 2)),
					saves: map[string][]string{}, notes: map[string][]string{}, unaudited: map[string]int{}, counts: map[string]int{},
				}
				d.storm()
				d.judge()
			})
			if t.Failed() {
				t.Logf("run it again with: go test ./test/soak -run TicketSoak -first %d -seeds 1 -count 20", seed)
			}
		})
	}
}

// desk works on tickets, and keeps what their topics should hold.
type desk struct {
	*virtualSite
	random *rand.Rand
	yaml   string
	// open are the tickets in the stream's filter, and outside is one that is not.
	open    []string
	outside string

	saves, notes      map[string][]string
	counts, unaudited map[string]int
	files, pending    []string
	removed           int
}

func (d *desk) chance(percent int) bool { return d.random.IntN(100) < percent }

func (d *desk) upTo(limit time.Duration) time.Duration {
	return time.Duration(1 + d.random.Int64N(int64(limit)))
}

func (d *desk) storm() {
	d.Instance.CreateTable(simulator.Table{Name: tickets, Audit: true, Columns: []simulator.Column{
		{Name: "state", Type: "integer", Default: "0"}, {Name: "kind"}, {Name: "pin", Type: "password2"},
		{Name: "work_notes", Type: "journal_input"}, {Name: "comments", Type: "journal_input"},
	}})
	d.outside = d.Instance.Insert(tickets, simulator.Row{"kind": "b"})
	for range 10 {
		d.open = append(d.open, d.Instance.Insert(tickets, simulator.Row{"kind": "a"}))
		d.work()
	}
	time.Sleep(d.upTo(2 * ticketLookback))
	d.yaml = fmt.Sprintf("kafka: {partitions: 3, state_partitions: %d}\nservicenow: {timeout: 15s, max_connections: %d}\n"+
		"streams: [{table: %s, filter: kind=a, with: [journal, changes, attachments], poll_interval: 60s, lookback: %s, page_size: %d}]\n",
		StatePartitions, 1+d.random.IntN(4), tickets, ticketLookback, 10+d.random.IntN(60))
	ids := []string{"a", "b"}[:1+d.random.IntN(2)]
	for _, id := range ids {
		d.Start(id, d.yaml, nil)
	}
	for step := range 40 {
		d.work()
		switch id := ids[d.random.IntN(len(ids))]; {
		case step%8 == 1:
			// Just after a poll, records are being read and written.
			time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)) + d.upTo(5*time.Second))
			d.workers[id].Crash()
			if d.chance(30) {
				d.LoseState(id)
			}
			d.Start(id, d.yaml, nil)
		case d.chance(15):
			fault := replyFaults[d.random.IntN(len(replyFaults))]
			fault.Times, fault.Probability = 1+d.random.IntN(4), 0.5
			if fault.Kind != simulator.Unauthorized {
				d.Instance.Inject(fault)
			}
		case d.chance(10):
			faults := slices.DeleteFunc(d.faults(), func(f Fault) bool { return f.Name == "compaction" })
			faults[d.random.IntN(len(faults))].Start(d.random)
		}
		d.revive()
		time.Sleep(d.upTo(15 * time.Second))
	}
	d.Instance.ClearFaults()
	for _, id := range d.pending {
		d.Instance.FinishScan(id)
	}
}

func (d *desk) revive() {
	for _, id := range slices.Sorted(maps.Keys(d.workers)) {
		if ended, _ := d.workers[id].Ended(); ended {
			d.Start(id, d.yaml, nil)
		}
	}
}

// work makes a burst of ten saves, and now and then a ticket or a file.
func (d *desk) work() {
	if d.chance(15) {
		d.open = append(d.open, d.Instance.Insert(tickets, simulator.Row{"kind": "a"}))
	}
	id, spread := d.open[d.random.IntN(len(d.open))], d.chance(50)
	for range 10 {
		d.save(id)
		if spread {
			time.Sleep(d.upTo(time.Second))
		}
	}
	d.Instance.Update(tickets, d.outside, simulator.Row{"state": fmt.Sprint(d.random.Int32()), "work_notes": simulator.SecretMarker})
	switch {
	case d.chance(40):
		file := simulator.Attachment{Table: tickets, RowID: id, FileName: fmt.Sprint(d.random.Int32()), Size: d.random.Int64N(2000), Pending: d.chance(30)}
		if d.chance(10) {
			file.Size *= 1000
		}
		d.files = append(d.files, d.Instance.Attach(file, simulator.CommitAfter(d.upTo(time.Minute)*time.Duration(d.random.IntN(2)))))
		if file.Pending {
			d.pending = append(d.pending, d.files[len(d.files)-1])
		}
	case d.chance(30) && len(d.pending) > 0:
		d.Instance.FinishScan(d.pending[0])
		d.pending = d.pending[1:]
	case d.chance(30) && len(d.files) > 0 && d.removed < 5: // the guard would hold more
		i := d.random.IntN(len(d.files))
		d.Instance.Delete("sys_attachment", d.files[i])
		d.files, d.removed = slices.Delete(d.files, i, i+1), d.removed+1
	}
}

// save sets the state to the ticket's count of saves, so that each can be told from every other.
func (d *desk) save(id string) {
	d.counts[id]++
	count := d.counts[id]
	values := simulator.Row{"state": strconv.Itoa(count), "pin": fmt.Sprint(simulator.SecretMarker, count)}
	if d.chance(4) {
		d.unaudited[id]++
		d.Instance.Update(tickets, id, values, simulator.WithoutAudit())
		return
	}
	if d.chance(50) {
		note := fmt.Sprint("note ", count%9)
		values[[]string{"work_notes", "comments"}[d.random.IntN(2)]], d.notes[id] = note, append(d.notes[id], note)
	}
	var options []simulator.WriteOption
	if d.chance(10) {
		options = append(options, simulator.AuditAfter(d.upTo(ticketLookback/2)))
	}
	if d.chance(10) {
		options = append(options, simulator.CommitAfter(d.upTo(ticketLookback/3)))
	}
	d.Instance.Update(tickets, id, values, options...)
	want := strconv.Itoa(count)
	if d.unaudited[id] > 0 {
		want += fmt.Sprintf(" (%d unaudited)", d.unaudited[id])
	}
	d.saves[id], d.unaudited[id] = append(d.saves[id], fmt.Sprintf("%s state %d>%d", want, count-1, count)), 0
}

func (d *desk) differences() (findings []string) {
	compare := func(kind string, got, want map[string][]string) {
		for _, id := range append(slices.Clone(d.open), d.outside) {
			if !slices.Equal(got[id], want[id]) {
				findings = append(findings, fmt.Sprintf("the %s of %s:\n   got %q\n  want %q", kind, id, got[id], want[id]))
			}
		}
	}
	compare("saves", d.Saves(ticketTopic+".changes"), d.saves)
	compare("notes", d.Notes(ticketTopic+".journal"), d.notes)
	if got, want := d.Files(ticketTopic+".attachments"), slices.Sorted(slices.Values(d.files)); !slices.Equal(got, want) {
		findings = append(findings, fmt.Sprintf("the files:\n   got %q\n  want %q", got, want))
	}
	return findings
}

func (d *desk) judge() {
	// Nothing may come twice while late rows are still looked for.
	time.Sleep(ticketLookback + time.Minute)
	for deadline := time.Now().Add(15 * time.Minute); len(d.differences()) > 0; time.Sleep(time.Minute) {
		d.revive()
		if time.Now().After(deadline) {
			d.T.Fatal(summary(d.differences()))
		}
	}
	type version struct {
		count     int
		partition int32
		at        time.Time
	}
	rows := map[string][]version{}
	for _, record := range d.Consume(ticketTopic).Drain() {
		m := rig.MessageOf(record)
		count, _ := strconv.Atoi(m.Fields()["sys_mod_count"])
		rows[m.ID()] = append(rows[m.ID()], version{count, record.Partition, m.At})
	}
	for _, suffix := range []string{".changes", ".journal", ".attachments"} {
		for _, record := range d.Consume(ticketTopic + suffix).Drain() {
			m := rig.MessageOf(record)
			count, _ := strconv.Atoi(m.Fields()["sys_mod_count"]) // only a save has one
			if !slices.ContainsFunc(rows[m.Parent()], func(v version) bool { return v.count >= count && v.partition == record.Partition && !v.at.After(m.At) }) {
				d.T.Fatalf("%s: %.200s at %s in partition %d does not follow its ticket: %v", suffix, m.Raw, m.At, record.Partition, rows[m.Parent()])
			}
			if suffix != ".attachments" && strings.Contains(string(m.Raw), simulator.SecretMarker) {
				d.T.Fatalf("%s holds a secret: %s", suffix, m.Raw)
			}
		}
	}
}
