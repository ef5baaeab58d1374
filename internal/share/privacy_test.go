package share_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/share"
)

func TestEndpointMaskThatMatchesNothingIsRefused(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		w.Instance.Mount("GET /api/x_acme/cards", http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
			pages := row{"0": `{"n":1},{"n":2}`, "2": `{"n":3,"cards":[{"number":"` + secret + `"}]}`}
			_, _ = fmt.Fprintf(reply, `{"result":[%s]}`, pages[r.FormValue("offset")])
		}))
		const endpoint = `, endpoint: {url: /api/x_acme/cards, items: "$.result[*]", paging: {preset: offset, size: 2}}`
		for _, settings := range []string{"mask: {cards.nubmer: blank}", "limit: 3, mask: {Cards: blank}"} {
			_, err := w.attempt(settings+endpoint, share.Options{Restart: true}, time.Minute)
			equal(t, settings+" is refused", strings.Contains(fmt.Sprint(err), "matches nothing in the first 3 items"), true)
			equal(t, "messages", len(w.Messages(topic)), 0)
		}
		if _, err := w.attempt("mask: {cards.number: blank, rare: blank}, set: {rare: rare}"+endpoint, share.Options{Restart: true}, time.Minute); err != nil {
			t.Fatal(err)
		}
		equal(t, "messages", len(w.Messages(topic)), 3)
		equal(t, "in clear", strings.Contains(string(w.Messages(topic)[2].Raw), secret), false)
	})
}

func TestPrivacyRuleHoldsInAShareAndItsAuditRecords(t *testing.T) {
	within(t, 0, func(w *world, _ []string) {
		const address = "private@example.com"
		user := w.Instance.Insert(items, row{"name": "Ann"})
		w.Instance.Update(items, user, row{"essay": address, "note": "harmless"})
		w.preamble = "privacy: {" + items + ".essay: omit}"
		w.share("topic: users, with: [audit]")
		for _, topic := range []string{"users", "users.audit"} {
			var text strings.Builder
			for _, m := range w.Messages(topic) {
				text.Write(m.Raw)
			}
			equal(t, topic+" holds the address", strings.Contains(text.String(), address), false)
			equal(t, topic+" holds the note", strings.Contains(text.String(), "harmless"), true)
		}
	})
}
