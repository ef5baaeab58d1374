package status

import (
	"fmt"
	"log/slog"
	"strconv"
	"testing"

	"github.com/nowstream/nowstream/internal/config"
)

func TestDetailsKeepOnlyTheNewest(t *testing.T) {
	for _, tc := range []struct {
		pages, items int
		want         string
	}{{0, 0, "[] []"}, {2, 3, "[4 3] [9 8 7]"}, {9, 1, "[4 3 2 1 0] [9]"}} {
		r := NewRecorder(slog.New(slog.DiscardHandler), tc.pages, tc.items)
		for page := range 5 {
			var tally Tally
			tally.Note(strconv.Itoa(2*page), config.Insert, Published)
			tally.Note(strconv.Itoa(2*page+1), config.Insert, Published)
			r.Page("tail", strconv.Itoa(page), 2, 0)
			r.Commit(&tally)
		}
		details := r.Details()
		var pages, items []string
		for _, page := range details.Pages {
			pages = append(pages, page.Query)
		}
		for _, item := range details.Items {
			items = append(items, item.ID)
		}
		if got := fmt.Sprint(pages, items); got != tc.want || details.Counts.Pages != 5 || details.Counts.Inserts != 10 {
			t.Errorf("got %s and %+v, want %s and all counted", got, details.Counts, tc.want)
		}
	}
}
