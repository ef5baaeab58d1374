package share_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/share"
	"github.com/nowstream/nowstream/internal/simulator"
)

func TestChangesAreWholeAndInOrderThroughKills(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		want := map[string][]string{}
		for _, class := range []string{items, gadgets} {
			id := w.insert(class, row{"amount": "0", "ready": "false"})
			for i := 1; i <= 30; i++ {
				options := []simulator.WriteOption{simulator.WithTime(w.Instance.Now().Add(time.Duration(i/3-100) * 5 * time.Second))}
				save := fmt.Sprintf("%d amount %d>%[1]d ready %[3]t>%t", i, i-1, i%2 == 0, i%2 == 1)
				switch i {
				case 7:
					options = append(options, simulator.WithoutAudit())
				case 8:
					save = "8 (1 unaudited)" + save[1:]
				}
				w.Instance.Update(class, id, row{"amount": fmt.Sprint(i), "ready": fmt.Sprint(i%2 == 1), "pin": fmt.Sprint(secret, i), "note": fmt.Sprint(secret, i)}, options...)
				if i != 7 {
					want[id] = append(want[id], save)
				}
			}
			if class == gadgets {
				w.Instance.Update(class, id, row{"volts": "230", "token": secret})
				want[id] = append(want[id], "31 volts null>230")
			}
		}
		w.slow()
		const settings = "children: true, page_size: 10, exclude_fields: [note], with: [changes]"
		summary, err := w.attempt(settings, share.Options{}, 30*time.Second)
		for lifetime := 35 * time.Second; err != nil && lifetime < 3*time.Minute; lifetime += 5 * time.Second {
			summary, err = w.attempt(settings, share.Options{}, lifetime)
		}
		w.must(err)
		equal(t, "it was resumed", summary.Resumes > 0, true)
		equal(t, "saves", len(w.ids(topic+".changes")), 59)
		for id, saves := range w.Saves(topic + ".changes") {
			if !slices.Equal(saves, want[id]) {
				t.Errorf("got %q\nwant %q", saves, want[id])
			}
		}
	})
}

func TestSinceLastFindsNewAttachments(t *testing.T) {
	within(t, 4, func(w *world, ids []string) {
		attach := func(id string, pending bool) string {
			return w.Instance.Attach(simulator.Attachment{Table: items, RowID: id, FileName: fmt.Sprint(w.Instance.Count("sys_attachment")), Size: 10, Pending: pending})
		}
		run := func(files ...string) {
			t.Helper()
			time.Sleep(time.Minute)
			w.share("since_last: true, with: [attachments], filter: sys_id!=" + ids[2] + ", skip_if: sys_id == '" + ids[3] + "'")
			w.expectFiles(files...)
		}
		first, pending := attach(ids[0], false), attach(ids[0], true)
		run(first)

		second := attach(ids[1], false)
		attach(ids[2], false)
		attach(ids[3], false)
		run(first, second)
		run(first, second)

		time.Sleep(time.Hour)
		run(first, second)
		w.Instance.FinishScan(pending)
		run(first, second, pending)
		run(first, second, pending)
		w.expectOnce(topic, ids[:2])
	})
}
