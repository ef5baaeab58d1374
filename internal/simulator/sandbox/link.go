package sandbox

import (
	"context"
	"net"
	"sync"
	"syscall"
)

// Link is one process's access to a Network. Give its Dial to everything in that process.
type Link struct {
	network *Network
	conns   connSet

	mu      sync.Mutex
	severed bool
	thawed  chan struct{} // set while frozen
}

// NewLink returns a working link.
func (n *Network) NewLink() *Link { return &Link{network: n} }

// Dial connects through the link.
func (l *Link) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if err := l.pass("dial", ctx.Done()); err != nil {
		return nil, err
	}
	conn, err := l.network.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return linkConn{l.conns.track(conn), l}, nil
}

// Sever is a crash: nothing more gets through in either direction, ever, so the process can be shut down
// without its farewells being heard.
func (l *Link) Sever() {
	l.mu.Lock()
	l.severed = true
	l.mu.Unlock()
	l.conns.closeAll()
	l.Thaw()
}

// Freeze holds all traffic, with the connections left open, as if the process had been suspended.
// Its timers still run, and a held read or write ignores its deadline until Thaw.
func (l *Link) Freeze() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.thawed == nil && !l.severed {
		l.thawed = make(chan struct{})
	}
}

// Thaw lets what was held go on.
func (l *Link) Thaw() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.thawed != nil {
		close(l.thawed)
		l.thawed = nil
	}
}

// pass waits while the link is frozen, and fails once it is severed or the caller gives up.
func (l *Link) pass(op string, giveUp <-chan struct{}) error {
	for {
		l.mu.Lock()
		severed, thawed := l.severed, l.thawed
		l.mu.Unlock()
		if severed {
			return socketError(op, syscall.ENETDOWN)
		}
		if thawed == nil {
			return nil
		}
		select {
		case <-thawed:
		case <-giveUp:
			return socketError(op, syscall.ECONNABORTED)
		}
	}
}

type linkConn struct {
	*trackedConn
	link *Link
}

func (c linkConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if held := c.link.pass("read", c.closed); held != nil {
		return 0, held
	}
	return n, err
}

func (c linkConn) Write(p []byte) (int, error) {
	if err := c.link.pass("write", c.closed); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
