package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/nowstream/nowstream/internal/status"
)

const redrawInterval = 100 * time.Millisecond

// console is standard error, which log lines share with at most one progress bar.
type console struct {
	file     *os.File
	terminal bool

	mu  sync.Mutex
	bar *progressbar.ProgressBar
	// The bar leaves out the rows done before it appeared, which would inflate the rate of a resumed read.
	before, shown int64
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
	if c.bar == nil || p.Rows < c.shown {
		c.removeBar()
		c.before = p.Rows
		c.bar = progressbar.NewOptions64(1, progressbar.OptionSetWriter(c.file), progressbar.OptionSetDescription(printable(label)),
			progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("rows"), progressbar.OptionSetWidth(16))
	}
	c.shown = p.Rows
	// The total is an estimate, and a bar that reached it would stop moving.
	c.bar.ChangeMax64(max(p.Total, p.Rows+1) - c.before)
	_ = c.bar.Set64(p.Rows - c.before) // a bar that cannot be drawn is no reason to stop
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
		for pause(ctx, redrawInterval) {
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

// pause waits, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
