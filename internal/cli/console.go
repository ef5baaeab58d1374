package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/status"
)

const redrawInterval = 100 * time.Millisecond

// console is standard error, which log lines share with at most one progress bar.
type console struct {
	file     *os.File
	terminal bool

	mu    sync.Mutex
	bar   *progressbar.ProgressBar
	label string
	shown status.Progress
	drawn time.Time
	// The bar leaves out the rows done before it appeared, which would inflate the rate of a resumed read.
	before int64
}

func newConsole(file *os.File) *console {
	return &console{file: file, terminal: isTerminal(file)}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Write puts a line where the bar was. The bar comes back below it with the next progress.
func (c *console) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear() // if the terminal is gone, the write says so
	}
	return c.file.Write(line)
}

// showProgress draws a bar with the rate and the time left, on a terminal only.
func (c *console) showProgress(label string, p status.Progress) {
	if !c.terminal {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar == nil || label != c.label || p.Rows < c.shown.Rows || (p.Total == 0) != (c.shown.Total == 0) {
		c.removeBar()
		c.bar, c.label, c.before = newBar(c.file, label, p.Total > 0), label, p.Rows
	} else if time.Since(c.drawn) < redrawInterval/2 {
		return
	}
	c.shown, c.drawn = p, time.Now()
	if p.Total > 0 {
		// The total is an estimate, and a bar that reached it would stop moving.
		c.bar.ChangeMax64(max(p.Total, p.Rows+1) - c.before)
	}
	_ = c.bar.Set64(p.Rows - c.before) // a bar that cannot be drawn is no reason to stop
}

// newBar makes a bar, or a spinner for a read of unknown size. It draws only when it is told of progress.
func newBar(file *os.File, label string, sized bool) *progressbar.ProgressBar {
	size := int64(-1)
	if sized {
		size = 1
	}
	return progressbar.NewOptions64(size, progressbar.OptionSetWriter(file), progressbar.OptionSetDescription(printable(label)),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("rows"),
		progressbar.OptionSetWidth(16), progressbar.OptionSetSpinnerChangeInterval(0))
}

// hideProgress takes the bar off the screen.
func (c *console) hideProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.removeBar()
}

func (c *console) removeBar() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}

// watchProgress shows a bar whenever read reports any progress, until stop is called.
func (c *console) watchProgress(label string, read func() status.Progress) (stop func()) {
	if !c.terminal {
		return func() {}
	}
	return background(context.Background(), func(ctx context.Context) {
		defer c.hideProgress()
		for problem.Sleep(ctx, redrawInterval) == nil {
			if p := read(); p == (status.Progress{}) {
				c.hideProgress()
			} else {
				c.showProgress(label, p)
			}
		}
	})
}

// background runs work beside the caller. Calling stop ends its context and waits for it.
func background(ctx context.Context, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
