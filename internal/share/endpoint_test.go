package share_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/share"
)

func TestEndpointResumesAndTransforms(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		w.Instance.Mount("GET /api/x_acme/numbers", http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			offset, _ := strconv.Atoi(r.FormValue("offset"))
			var page []string
			for n := offset; n < min(offset+10, 200); n++ {
				page = append(page, fmt.Sprintf(`{"n":%d,"for":%q,"card":%q}`, n, r.FormValue("who"), secret))
			}
			_, _ = fmt.Fprintf(reply, `{"result":[%s]}`, strings.Join(page, ","))
		}))
		const settings = `key_field: n, skip_if: n == 3, set: {twice: n * 2}, mask: {card: blank}, endpoint: {url: /api/x_acme/numbers, ` +
			`inputs: {who: {default: all}}, query: {who: "{{ inputs.who }}"}, items: "$.result[*]", paging: {preset: offset, size: 10}}`
		w.preamble = "kafka: {partitions: 1}"
		w.interrupt(settings)
		_, err := w.attempt(settings, share.Options{Inputs: map[string]string{"who": "Ann"}}, time.Minute)
		equal(t, "other inputs are refused", strings.Contains(fmt.Sprint(err), "(inputs)"), true)

		summary := w.share(settings)
		if len(w.ids(topic)) != 199 || summary.Rows != 199 || summary.Skipped != 1 || summary.Resumes == 0 || len(summary.Details.Pages) == 0 {
			t.Fatalf("%d messages, %+v", len(w.ids(topic)), summary)
		}
		for i, m := range w.Messages(topic)[3:] {
			equal(t, "item", m.Key+" "+m.Fields()["twice"], fmt.Sprint(i+4, " ", 2*(i+4)))
		}
		w.share("topic: few, limit: 15, " + settings)
		equal(t, "limited", len(w.ids("few")), 15)

		equal(t, "warnings", len(summary.Warnings), 0)
		misspelt := w.share("topic: keyless, " + strings.Replace(settings, "key_field: n", "key_field: nn", 1))
		equal(t, "a missing key is warned of", strings.Contains(fmt.Sprint(misspelt.Warnings), `nothing in "nn"`), true)
	})
}
