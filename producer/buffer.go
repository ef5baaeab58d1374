package producer

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// Buffer stores the records of one transaction, so that encoding allocates nothing once it has grown.
// The zero value is ready. It serves one goroutine at a time, and must not be copied once used.
type Buffer struct {
	records slab[kgo.Record]
	headers slab[kgo.RecordHeader]
	bytes   slab[byte]

	// The message being built.
	pending []kgo.RecordHeader
	text    []byte
	message schema.Message
	scratch transform.Scratch
	draft   Draft

	inOutbox bool
}

// InOutbox reports whether the buffer's records will be committed, and so need a registered schema.
func (b *Buffer) InOutbox() bool { return b.inOutbox }

// Reset frees the memory for reuse. Call it only when Kafka has answered for every record built in the buffer.
func (b *Buffer) Reset() {
	b.records.reset(&recordChunks)
	b.headers.reset(&headerChunks)
	b.bytes.reset(&byteChunks)
	clear(b.draft.values[:cap(b.draft.values)]) // they point into a page
	clear(b.draft.headers[:cap(b.draft.headers)])
	b.draft.Row = servicenow.Row{}
}

// chunks are the largest pieces of slabs. All buffers share them, so that an idle buffer holds little.
type chunks[T any] struct {
	size  int
	spare sync.Pool
}

// A few hundred kilobytes waste little at a chunk's end or in the last chunk.
var (
	recordChunks = chunks[kgo.Record]{size: 512}
	headerChunks = chunks[kgo.RecordHeader]{size: 4096}
	byteChunks   = chunks[byte]{size: 256 << 10}
)

// keep copies bytes into the buffer. The copy is never nil, which Kafka would take for null.
func (b *Buffer) keep(text []byte) []byte {
	kept := b.bytes.take(len(text), &byteChunks)
	copy(kept, text)
	return kept
}

// join is keep for a prefix and some text.
func join[T string | []byte](b *Buffer, prefix string, text T) []byte {
	kept := b.bytes.take(len(prefix)+len(text), &byteChunks)
	copy(kept[copy(kept, prefix):], text)
	return kept
}

func (b *Buffer) addHeader(name string, value []byte) {
	b.pending = append(b.pending, kgo.RecordHeader{Key: name, Value: value})
}

// record finishes the message, with the headers added since it was begun.
func (b *Buffer) record(topic string, key, value []byte) *kgo.Record {
	headers := b.headers.take(len(b.pending), &headerChunks)
	copy(headers, b.pending)
	record := &b.records.take(1, &recordChunks)[0]
	*record = kgo.Record{Topic: topic, Key: key, Value: value, Headers: headers}
	return record
}

// slab hands out slices that stay where they are while it grows. Its chunks start small and double,
// so that a quiet stream holds next to nothing.
type slab[T any] struct {
	chunks        []*[]T
	current, used int
}

// A slab's first smallChunks stay with it, so they add up to only an eighth of a shared one: a hundred streams may each keep a slab.
const smallChunks, firstChunkShift = 4, 7

func (s *slab[T]) take(n int, shared *chunks[T]) []T {
	if n > shared.size/4 {
		return make([]T, n) // one huge row must not stay in memory for good
	}
	for ; s.current < len(s.chunks); s.current, s.used = s.current+1, 0 {
		if chunk := *s.chunks[s.current]; s.used+n <= len(chunk) {
			s.used += n
			return chunk[s.used-n : s.used : s.used]
		}
	}
	var chunk *[]T
	size := shared.size
	if len(s.chunks) >= smallChunks {
		chunk, _ = shared.spare.Get().(*[]T)
	} else {
		size >>= firstChunkShift - len(s.chunks)
	}
	if chunk == nil {
		chunk = new(make([]T, max(n, size)))
	}
	s.chunks = append(s.chunks, chunk)
	return s.take(n, shared)
}

func (s *slab[T]) reset(shared *chunks[T]) {
	kept := min(len(s.chunks), smallChunks)
	for _, chunk := range s.chunks[kept:] {
		shared.spare.Put(chunk)
	}
	clear(s.chunks[kept:])
	*s = slab[T]{chunks: s.chunks[:kept]}
}
