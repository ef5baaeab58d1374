package sandbox

import (
	"fmt"
	"net/http"
	"time"
)

// server is an HTTP server on a loopback port.
type server struct {
	url  string
	http *http.Server
	done chan struct{}
}

func serve(network *Network, port int, handler http.Handler) (*server, error) {
	listener, err := network.Listen(fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, err
	}
	s := &server{
		url:  "http://" + listener.Addr().String(),
		http: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute},
		done: make(chan struct{}),
	}
	go func() {
		defer close(s.done)
		_ = s.http.Serve(listener) // always an error, from close
	}()
	return s, nil
}

func (s *server) close() {
	_ = s.http.Close()
	<-s.done
}
