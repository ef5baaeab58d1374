package store

import (
	"context"
	"sync"

	"github.com/nowstream/nowstream/internal/kafka"
)

// concurrentLoads bounds the memory of a worker that takes over many partitions at once.
const concurrentLoads = 2

// queues has an entry for each Cluster with a long load, so that workers in one process share no channel.
var queues = struct {
	sync.Mutex
	of map[*kafka.Cluster]*queue
}{of: map[*kafka.Cluster]*queue{}}

type queue struct {
	turns   chan struct{}
	members int
}

func awaitTurn(ctx context.Context, cluster *kafka.Cluster) (done func(), err error) {
	queues.Lock()
	q := queues.of[cluster]
	if q == nil {
		q = &queue{turns: make(chan struct{}, concurrentLoads)}
		queues.of[cluster] = q
	}
	q.members++
	queues.Unlock()
	leave := func() {
		queues.Lock()
		defer queues.Unlock()
		q.members--
		if q.members == 0 {
			delete(queues.of, cluster)
		}
	}
	select {
	case q.turns <- struct{}{}:
		return func() { <-q.turns; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}
