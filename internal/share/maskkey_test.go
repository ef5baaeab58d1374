package share_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
)

func TestAResumedShareNoticesANewMaskKey(t *testing.T) {
	within(t, 30, func(w *world, ids []string) {
		const settings = "page_size: 2, jobs: 1, mask: {name: hash}, "
		file := filepath.Join(t.TempDir(), "key")
		w.interrupt(settings + "mask_key: first-key")
		w.refuses(settings+"mask_key: second-key", "other settings (mask_key)", "--restart")
		w.must(os.WriteFile(file, []byte("second-key\n"), 0o600))
		w.refuses(settings+"mask_key_file: "+file, "other settings (mask_key)")

		w.must(os.WriteFile(file, []byte("first-key\r\n"), 0o600))
		w.share(settings + "mask_key_file: " + file)
		w.expectOnce(topic, ids)
		for _, m := range w.Messages(w.Config.Name + ".offsets") {
			if strings.Contains(string(m.Raw), "first-key") {
				t.Fatalf("%s holds the key", m.Key)
			}
		}
	})
}

func TestARunKeepsItsKeyWhenTheFileIsRotated(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		for range 30 {
			w.insert(items, row{"name": "the same"})
		}
		file := filepath.Join(t.TempDir(), "key")
		w.must(os.WriteFile(file, []byte("first-key"), 0o600))
		w.slow()
		go func() {
			time.Sleep(35 * time.Second)
			if err := os.WriteFile(file, []byte("second-key"), 0o600); err != nil {
				t.Error(err)
			}
			w.Instance.AddColumn(items, simulator.Column{Name: "added"}) // has the share plan again
		}()
		w.share("page_size: 1, jobs: 1, mask: {name: hash}, mask_key_file: " + file)
		hashes, replanned := map[string]bool{}, 0
		for _, m := range w.Messages(topic) {
			hashes[m.Fields()["name"]] = true
			replanned += strings.Count(string(m.Raw), `"added"`)
		}
		if len(hashes) != 1 || replanned == 0 || replanned == 30 {
			t.Errorf("%d different hashes, and %d messages with the new column", len(hashes), replanned)
		}
	})
}
