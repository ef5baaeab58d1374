package connector

import (
	"context"
	"slices"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/stream"
	"github.com/nowstream/nowstream/producer"
)

// blameWindow is how long batches are committed singly after a shared transaction failed for good,
// so that the next session finds the stream that is to blame.
const blameWindow = time.Minute

// A batch of fewer than lingerRecords waits for linger, since the streams that polled with it are about to commit too.
const (
	linger        = 5 * time.Millisecond
	lingerRecords = 200
)

// pendingCommit is a batch that waits for the partition's producer.
type pendingCommit struct {
	batch  producer.Batch
	ledger *cursor.Changes
	// outcome has room for the one result.
	outcome chan error
}

// commit writes one batch. Those that gather while a transaction is open share the next, since a transaction
// takes a real broker about as long whatever it holds.
//
// If that fails the session is over, and the error is stream.ErrSessionEnded unless the batch itself needs a person.
func (s *session) commit(ctx context.Context, batch producer.Batch, ledger *cursor.Changes) error {
	own := &pendingCommit{batch: batch, ledger: ledger, outcome: make(chan error, 1)}
	s.mu.Lock()
	s.pending = append(s.pending, own)
	s.mu.Unlock()
	select {
	case err := <-own.outcome:
		return err
	case <-ctx.Done():
		return s.withdraw(own, ctx.Err())
	case <-s.over:
		return s.withdraw(own, stream.ErrSessionEnded)
	case s.lock <- struct{}{}:
	}
	if s.worker.hasManyStreams() && len(batch.Messages)+len(batch.Ledger) < lingerRecords {
		time.Sleep(linger)
	}
	if group, merged := s.takeGroup(own); len(group) == 0 || s.commitGroup(group, merged) {
		<-s.lock
	}
	return <-own.outcome
}

// withdraw returns cause, unless a transaction has taken the batch: its stream must then learn the outcome.
func (s *session) withdraw(own *pendingCommit, cause error) error {
	s.mu.Lock()
	waiting := s.remove(own)
	s.mu.Unlock()
	if waiting {
		return cause
	}
	return <-own.outcome
}

func (s *session) remove(own *pendingCommit) (found bool) {
	at := slices.Index(s.pending, own)
	if at >= 0 {
		s.pending = slices.Delete(s.pending, at, at+1)
	}
	return at >= 0
}

// takeGroup returns own and the batches that can share its transaction, or nothing if the last transaction took own.
func (s *session) takeGroup(own *pendingCommit) (group []*pendingCommit, merged producer.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.remove(own) {
		return nil, merged
	}
	group, merged = append(group, own), own.batch
	if failed := s.worker.sharedCommitFailed.Load(); failed != nil && time.Since(*failed) < blameWindow {
		return group, merged
	}
	s.pending = slices.DeleteFunc(s.pending, func(other *pendingCommit) bool {
		joined := merged.Join(other.batch)
		if joined {
			group = append(group, other)
		}
		return joined
	})
	return group, merged
}

// commitGroup gives each of the group its outcome, and reports whether the session goes on.
func (s *session) commitGroup(group []*pendingCommit, merged producer.Batch) bool {
	// Stopping one stream must not break off a transaction, which would cost the others their session.
	began := time.Now()
	err := s.states.Err()
	if err == nil {
		err = s.writer.Commit(s.ctx, merged)
	}
	s.worker.commitTime.Add(int64(time.Since(began)))
	if err == nil {
		s.worker.committed.Add(1)
		s.commits.Add(1)
		for _, c := range group {
			s.states.Apply(c.ledger)
			c.outcome <- nil
		}
		return true
	}
	s.worker.aborted.Add(1)
	outcome := stream.ErrSessionEnded
	if problem.IsFatal(err) && len(group) == 1 {
		outcome = err
	} else if problem.IsFatal(err) {
		s.worker.sharedCommitFailed.Store(new(time.Now()))
	}
	s.cause = err
	close(s.over)
	for _, c := range group {
		c.outcome <- outcome
	}
	return false
}
