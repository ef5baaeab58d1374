package ranges

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

const (
	// A transaction is worth its cost with batchBytes of values, or more where many jobs must share the time
	// that it takes. batchRows bounds one of narrow rows.
	batchBytes       = 2 << 20
	batchBytesPerJob = 256 << 10
	batchRows        = 20000
	// longestWait is how long a page waits for others to share its transaction.
	longestWait = time.Second
)

// Read is one page of one range.
type Read struct {
	Page  *servicenow.Page
	Range cursor.Range
	// Rest replaces Range once the page is committed: nothing if it is finished, several if it was split.
	Rest []cursor.Range
}

// Walk says what to read. Each range's bounds replace those of Scan.
type Walk struct {
	Pager  *servicenow.Pager
	Scan   servicenow.Scan
	Ranges []cursor.Range
	// Displayed, if set, names the only fields whose display values are wanted.
	Displayed []string
	// BatchRows, if set, is how many rows fill a transaction, where the pages' size does not tell.
	BatchRows int
	// Jobs is the most pages read at once. With one job, ranges are read in order and never split.
	Jobs   int
	Window config.Window
	// Wake is called, and must not block, when Take has something to give.
	Wake func()
}

// Walker prefetches pages. It commits nothing: its caller takes the reads in order and stores what is left.
type Walker struct {
	Walk
	cancel context.CancelFunc
	jobs   sync.WaitGroup
	// account is charged for each page until that is released.
	account *transport.Account

	mu      sync.Mutex
	room    *sync.Cond
	queue   []cursor.Range
	running int
	// pagesLeft holds the guessed size of each range that has one, by its From.
	pagesLeft map[string]float64
	reads     []Read
	load      load
	overdue   bool
	timer     *time.Timer
	err       error
}

// load is how much some pages hold.
type load struct{ bytes, rows int }

func (l *load) add(page *servicenow.Page, sign int) {
	l.bytes += sign * page.Bytes()
	l.rows += sign * len(page.Rows)
}

func (walk Walk) fills(l load, batches int) bool {
	return l.bytes >= batches*max(batchBytes, walk.Jobs*batchBytesPerJob) || l.rows >= batches*cmp.Or(walk.BatchRows, batchRows)
}

// Start begins to read, until Stop is called or ctx ends.
func (walk Walk) Start(ctx context.Context) *Walker {
	w := &Walker{Walk: walk, account: walk.Pager.Client().OpenPrefetchAccount(), queue: slices.Clone(walk.Ranges), pagesLeft: map[string]float64{}}
	w.room = sync.NewCond(&w.mu)
	ctx, w.cancel = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { w.fail(ctx.Err()) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.startJobs(ctx)
	return w
}

// Take returns the next transaction's worth of reads, or nothing if that has not gathered yet.
// The caller releases their pages. A failure is returned once all that was read before it has been taken.
func (w *Walker) Take() ([]Read, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.reads) == 0 {
		return nil, w.err
	}
	if !w.ready() {
		return nil, nil
	}
	var batch load
	count := 0
	for ; count < len(w.reads) && !w.fills(batch, 1); count++ {
		batch.add(w.reads[count].Page, 1)
		w.load.add(w.reads[count].Page, -1)
	}
	taken := slices.Clone(w.reads[:count])
	w.reads = slices.Delete(w.reads, 0, count)
	w.room.Broadcast()
	return taken, nil
}

// Stop ends the reads and drops what was not taken.
func (w *Walker) Stop() {
	w.cancel()
	w.jobs.Wait()
	if w.timer != nil {
		w.timer.Stop()
	}
	for _, read := range w.reads {
		read.Page.Release()
	}
	w.reads = nil
	w.account.Close()
}

// ready reports whether there is no reason to wait for more pages. Once jobs fall idle the walk is ending,
// and no read is left to hide the time of a large commit.
func (w *Walker) ready() bool {
	return w.fills(w.load, 1) || w.overdue || w.running < w.Jobs || w.err != nil || w.account.BudgetSpent()
}

// startJobs starts a job for each waiting range, as far as Jobs allows.
func (w *Walker) startJobs(ctx context.Context) {
	for ; w.running < w.Jobs && len(w.queue) > 0; w.running++ {
		r := w.queue[0]
		w.queue = w.queue[1:]
		w.jobs.Go(func() { w.read(ctx, r) })
	}
}

// read follows one range to its end.
func (w *Walker) read(ctx context.Context, r cursor.Range) {
	for more := true; more && w.mayRead(ctx); {
		scan := w.Scan
		scan.From, scan.Until = r.From, r.Until
		page, err := w.Pager.Charging(w.account.Prefetch()).PageDisplaying(ctx, scan, r.After, w.Displayed)
		if err != nil {
			w.fail(err)
			return
		}
		r, more = w.deliver(ctx, r, page)
	}
}

// mayRead waits for the window to open and for room in the buffer.
func (w *Walker) mayRead(ctx context.Context) bool {
	if closed := w.Window.Wait(time.Now()); closed > 0 {
		_ = problem.Sleep(ctx, closed) // the read reports an ended context
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.fills(w.load, 2) && w.err == nil {
		w.room.Wait()
	}
	return w.err == nil
}

// deliver buffers a page and returns what its job reads next.
func (w *Walker) deliver(ctx context.Context, r cursor.Range, page *servicenow.Page) (next cursor.Range, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	read := Read{Page: page, Range: r}
	if page.End {
		w.running--
		delete(w.pagesLeft, r.From)
	} else {
		r.After = page.Next
		read.Rest = w.rebalance(remainderOf(w.Scan, r, page))
		next, more = read.Rest[0], true
	}
	if len(w.reads) == 0 {
		w.restartTimer()
	}
	w.reads = append(w.reads, read)
	w.load.add(page, 1)
	w.startJobs(ctx)
	if w.ready() {
		w.Wake()
	}
	return next, more
}

func (w *Walker) restartTimer() {
	w.overdue = false
	if w.timer != nil {
		w.timer.Reset(longestWait)
		return
	}
	w.timer = time.AfterFunc(longestWait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.overdue = true
		w.Wake()
	})
}

func (w *Walker) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
	w.room.Broadcast()
	w.Wake()
}
