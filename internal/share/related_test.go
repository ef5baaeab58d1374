package share_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
)

type chunk struct {
	Offset, Size int
	Last         bool
	SHA256       string
	Data         []byte
}

// expectFiles fails the test unless the chunks, in their order and with none left over, are those files.
func (w *world) expectFiles(ids ...string) {
	w.T.Helper()
	files, ended := map[string][]byte{}, map[string]bool{}
	for _, m := range w.Messages(topic + ".attachments") {
		var c chunk
		w.must(json.Unmarshal(m.Raw, &c))
		if c.Offset != len(files[m.Key]) || ended[m.Key] {
			w.T.Fatalf("file %s: a chunk at %d follows %d bytes", m.Key, c.Offset, len(files[m.Key]))
		}
		files[m.Key], ended[m.Key] = append(files[m.Key], c.Data...), c.Last
		if c.Last && (c.Size != len(files[m.Key]) || c.SHA256 != fmt.Sprintf("%x", sha256.Sum256(files[m.Key]))) {
			w.T.Fatalf("file %s: wrong size or hash", m.Key)
		}
	}
	equal(w.T, "files", len(files), len(ids))
	for _, id := range ids {
		if want, _ := io.ReadAll(w.Instance.OpenAttachment(id)); !ended[id] || !bytes.Equal(files[id], want) {
			w.T.Fatalf("file %s: got %d bytes, want %d", id, len(files[id]), len(want))
		}
	}
}

func TestKilledAgainAndAgain(t *testing.T) {
	for seed, settings := range []string{"jobs: 3", "children: true, archive: true, confirm: true", "order_by: -amount"} {
		within(t, 60, func(w *world, ids []string) {
			for i, id := range ids {
				for range i % 3 {
					w.Instance.Update(items, id, row{"remarks": "a remark", "twin": ids[0]})
				}
				if i%10 == 0 {
					w.Instance.Attach(simulator.Attachment{Table: items, RowID: id, FileName: "f", Size: int64(i) * 30_000})
				}
			}
			w.slow()
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for kills := 0; ; kills++ {
				lifetime := 25*time.Second + time.Duration(random.IntN(15_000))*time.Millisecond
				summary, err := w.attempt("page_size: 10, with: [journal, audit, history, attachments, schema], related: [u_item.twin], "+settings, share.Options{}, lifetime)
				if err == nil && summary.Resumes < 2 || kills > 200 {
					t.Fatalf("%s: %d kills, then %v", settings, kills, err)
				} else if err == nil {
					equal(t, "rows", summary.Rows, 60)
					equal(t, "journal entries", summary.Related["journal"], 60)
					break
				}
			}
			w.expectOnce(topic, ids)
			w.expectOnce(topic+".journal", w.Instance.IDs("sys_journal_field"))
			w.expectOnce(topic+".audit", w.Instance.IDs("sys_audit"))
			w.expectOnce(topic+".history", w.Instance.IDs("sys_history_line"))
			w.expectOnce(topic+".u_item.twin", w.matching(items, func(r row) bool { return r["twin"] != "" }))
			w.expectOnce(topic+".schema", []string{items})
			w.expectFiles(w.Instance.IDs("sys_attachment")...)
		})
	}
}

func TestRelatedRecordsBelongToTheSelectedRows(t *testing.T) {
	within(t, 2, func(w *world, ids []string) {
		gadget := w.insert(gadgets, nil)
		entry := func(table, id string) string {
			return w.insert("sys_journal_field", row{"name": table, "element": "remarks", "element_id": id, "value": "text"})
		}
		want := []string{entry(gadgets, gadget), entry(items, gadget)}
		entry(items, ids[0])
		entry("sys_choice", gadget)
		w.share("table: u_gadget, fields: [name], with: [journal]")
		w.expectOnce(topic+".journal", want)
		headers := w.message(topic+".journal", want[1]).Headers
		equal(t, "parent", headers["nowstream.parent_table"]+" "+headers["nowstream.parent_sys_id"], gadgets+" "+gadget)

		w.refuses("related: [u_item.amount]", "does not hold the id")
		w.refuses("related: [u_item.pin]", "secret")
		w.refuses("related: [u_item.twine]", "did you mean twin")
		w.Instance.DenyTable("sys_audit")
		w.refuses("topic: denied, with: [audit]", "grant", "sys_audit")
		w.expectOnce("denied", nil)
	})
}

func TestHiddenValuesDoNotLeakThroughRelatedRecords(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		id := w.insert(gadgets, nil)
		w.Instance.Update(gadgets, id, row{"pin": secret + "2", "token": secret, "name": secret, "note": secret, "remarks": secret, "twin": id, "amount": "7"})
		const with = ", with: [audit, history, journal], related: [u_item.twin, sys_audit.documentkey]"
		w.share("mask: {name: hash}, mask_key: k, exclude_fields: [note, remarks]" + with)
		open := w.matching("sys_audit", func(r row) bool { return r["fieldname"] == "amount" || r["fieldname"] == "twin" })
		w.expectOnce(topic+".audit", open)
		w.expectOnce(topic+".sys_audit.documentkey", open)
		equal(t, "history lines", len(w.ids(topic+".history")), 2)
		w.expectOnce(topic+".journal", nil)
		w.expectOnce(topic+".u_item.twin", []string{id})

		summary := w.share("topic: few, fields: [amount], with: [audit]")
		equal(t, "audit rows", len(w.ids("few.audit")), 1)
		equal(t, "withheld", summary.Withheld, 6)
	})
}

func TestSchema(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		for _, name := range []string{items, items + ".name", items + ".pin", "u_items"} {
			w.insert("sys_security_acl", row{"name": name, "operation": "read", "script": secret})
		}
		w.share("table: u_gadget, with: [schema], mask: {note: blank}")
		w.expectOnce(topic+".schema", []string{gadgets})
		text := string(w.message(topic+".schema", gadgets).Raw)
		for _, part := range []string{`"parent":"u_item"`, `"prefix":"ITM"`, `"label":"Small"`, `"name":"volts"`, `"max_length":4000`, `"name":"u_item.name"`} {
			equal(t, part, strings.Contains(text, part), true)
		}
		for _, part := range []string{"pin", "token", "a default", "u_items"} {
			equal(t, part, strings.Contains(text, part), false)
		}
	})
}

func TestFileResumesInItsMiddle(t *testing.T) {
	within(t, 1, func(w *world, ids []string) {
		file := w.Instance.Attach(simulator.Attachment{Table: items, RowID: ids[0], FileName: "big", Size: 8 << 20, NoHash: true})
		stall := w.Instance.Inject(simulator.Fault{Kind: simulator.StalledBody, API: simulator.AttachmentAPI})
		_, err := w.attempt("with: [attachments]", share.Options{}, 30*time.Second)
		if err == nil || len(w.Messages(topic+".attachments")) == 0 {
			t.Fatalf("the run was not killed in the middle of the file: %v", err)
		}
		stall.Clear()
		cut := w.Instance.Inject(simulator.Fault{Kind: simulator.CutConnection, API: simulator.AttachmentAPI, Times: 2})
		w.share("with: [attachments]")
		equal(t, "cuts", cut.Fired(), 2)
		w.expectFiles(file)
	})
}

func TestFilesThatCannotBeTrustedAreDeadLetters(t *testing.T) {
	within(t, 1, func(w *world, ids []string) {
		w.preamble = "kafka: {topic_config: {max.message.bytes: '10000'}}"
		attach := func(size int64) string {
			return w.Instance.Attach(simulator.Attachment{Table: items, RowID: ids[0], FileName: fmt.Sprint(size), Size: size})
		}
		whole, short, other, refused := attach(50_000), attach(10), attach(11), attach(12)
		w.Instance.Update("sys_attachment", short, row{"size_bytes": "20"})
		w.Instance.Update("sys_attachment", other, row{"hash": strings.Repeat("0", 64)})
		w.Instance.Inject(simulator.Fault{Kind: simulator.ServerError, Status: 403, API: simulator.AttachmentAPI, Match: func(r simulator.Request) bool {
			return strings.Contains(r.URL, refused)
		}})
		w.share("with: [attachments]")
		w.expectFiles(whole)
		w.expectOnce("nowstream.dead-letters", []string{short, other, refused})
	})
}

func TestConfirmSharesWhatTheTopicLacks(t *testing.T) {
	within(t, 100, func(w *world, ids []string) {
		w.share("") // an earlier run's messages prove nothing about this one
		w.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, Table: items, IDs: ids[99:]})
		show := w.Instance.HideRows(items, func(r simulator.Record) bool { return r.ID() == ids[0] })
		const settings = "confirm: true, page_size: 5, jobs: 1, skip_if: sys_id == '"
		w.slow()
		go func() {
			for before := w.Instance.Counters().ByTable[items]; w.Instance.Counters().ByTable[items] < before+15; {
				time.Sleep(100 * time.Millisecond)
			}
			show()
			w.Instance.Update(items, ids[1], row{"name": "edited behind the scan"})
		}()
		summary := w.share(settings + ids[2] + "'")
		if summary.Reshared != 2 || summary.Checks != 2 || summary.DeadLetters != 1 || summary.Outcome != share.Complete {
			t.Errorf("%+v", summary.Run)
		}
		w.expectOnce(topic, slices.Concat(ids, ids[:2], ids[1:2], ids[3:99]))
	})
}

func TestCompactionNeverTakesAFilesChunks(t *testing.T) {
	within(t, 1, func(w *world, _ []string) {
		w.preamble = "kafka: {topic_config: {cleanup.policy: compact}}"
		w.share("with: [attachments]")
		cluster, err := kafka.Connect(w.T.Context(), w.Config.Kafka, kafka.Options{Dial: w.Network.Dial})
		w.must(err)
		defer cluster.Close()
		equal(t, "rows", cluster.CleanupPolicy(w.T.Context(), topic), "compact")
		equal(t, "files", cluster.CleanupPolicy(w.T.Context(), topic+".attachments"), "delete")

		_, err = cluster.Admin().CreateTopic(w.T.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact,delete")}, "made.attachments")
		w.must(err)
		w.refuses("with: [attachments], topic: made", "made.attachments is compacted", "cleanup.policy=delete")
	})
}
