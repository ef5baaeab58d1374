package ranges

import (
	"cmp"
	"slices"

	"github.com/nowstream/nowstream/cursor"
)

// splitMargin is how far past its fair share a range may be. It keeps the noise in a guess from causing a split.
const splitMargin = 1.1

// rebalance splits a range that would outlast the others, or whose rows an idle job could read,
// and queues all parts but the first. Each split costs a short page, so none is made without need.
func (w *Walker) rebalance(rest remainder) []cursor.Range {
	if w.Jobs == 1 || rest.pages == 0 {
		return []cursor.Range{rest.Range}
	}
	w.pagesLeft[rest.From] = rest.pages
	idle := w.Jobs - w.running - len(w.queue)
	surplus := rest.pages / (splitMargin * w.fairShare())
	// The cursor stores every range, so there are never more than two for each job.
	parts, pagesEach := rest.split(max(idle, int(min(surplus, float64(idle+w.Jobs)))))
	for _, part := range parts {
		w.pagesLeft[part.From] = pagesEach
	}
	w.pagesLeft[parts[len(parts)-1].From] = rest.pages - float64(len(parts)-1)*pagesEach
	// The largest go first, so that the smallest are left to fill the gaps at the end.
	w.queue = append(w.queue, parts[1:]...)
	slices.SortStableFunc(w.queue, func(a, b cursor.Range) int { return cmp.Compare(w.pagesLeft[b.From], w.pagesLeft[a.From]) })
	return parts
}

// fairShare is the pages that each job has yet to read. A range with no guess is taken to be like the others.
func (w *Walker) fairShare() float64 {
	var guessed float64
	for _, pages := range w.pagesLeft {
		guessed += pages
	}
	all := guessed / float64(len(w.pagesLeft)) * float64(w.running+len(w.queue))
	// The other jobs are, on average, half way through a page.
	underWay := float64(w.running-1) / 2
	return max((all-underWay)/float64(w.Jobs), narrowestCut)
}
