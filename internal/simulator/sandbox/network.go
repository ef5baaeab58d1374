package sandbox

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
)

// firstFreePort is where a Network starts when asked for any port.
const firstFreePort = 40000

// Network is a loopback interface in memory, on which a testing/synctest bubble can wait.
// The zero value is ready; a nil Network is the host's own.
type Network struct {
	pipes  kfake.VirtualNetwork
	issued atomic.Int32
}

// Listen opens a loopback address; port 0 takes a free one.
func (n *Network) Listen(addr string) (net.Listener, error) {
	if n == nil {
		return net.Listen("tcp", addr)
	}
	if host, port, err := net.SplitHostPort(addr); err == nil && port == "0" {
		addr = net.JoinHostPort(host, strconv.Itoa(firstFreePort+int(n.issued.Add(1))))
	}
	return n.pipes.Listen("tcp", addr)
}

// Dial connects to a listener. It fails as a socket does, since clients choose what to retry by the error's type.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if n == nil {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	conn, err := n.pipes.DialContext(ctx, network, addr)
	if ctx.Err() != nil && err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	if err != nil {
		return nil, socketError("dial", syscall.ECONNREFUSED)
	}
	return pipeConn{conn}, nil
}

func socketError(op string, errno syscall.Errno) error {
	return &net.OpError{Op: op, Net: "tcp", Err: os.NewSyscallError(op, errno)}
}

// pipeConn reports a broken pipe as a socket would.
type pipeConn struct{ net.Conn }

func (c pipeConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, asReset("read", err)
}

func (c pipeConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, asReset("write", err)
}

func asReset(op string, err error) error {
	if errors.Is(err, io.ErrClosedPipe) {
		return socketError(op, syscall.ECONNRESET)
	}
	return err
}

// connSet knows which connections are open, so that all can be cut at once.
type connSet struct {
	mu   sync.Mutex
	open map[*trackedConn]struct{}
}

type trackedConn struct {
	net.Conn
	set    *connSet
	closed chan struct{}
}

func (s *connSet) track(conn net.Conn) *trackedConn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = make(map[*trackedConn]struct{})
	}
	tracked := &trackedConn{Conn: conn, set: s, closed: make(chan struct{})}
	s.open[tracked] = struct{}{}
	return tracked
}

func (s *connSet) closeAll() {
	s.mu.Lock()
	open := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for _, conn := range open {
		_ = conn.Close()
	}
}

func (c *trackedConn) Close() error {
	c.set.mu.Lock()
	if _, open := c.set.open[c]; open {
		delete(c.set.open, c)
		close(c.closed)
	}
	c.set.mu.Unlock()
	return c.Conn.Close()
}
