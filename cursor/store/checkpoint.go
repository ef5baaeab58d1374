package store

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

// format is that of the blocks and the checkpoint.
const format = 1

// checkpointKey sorts before every block.
var checkpointKey = []byte("a")

// checkpoint says what a copy is a copy of, and how far it goes. It is written with the entries that it covers.
type checkpoint struct {
	// Identity is a hash of the cluster, the topic and its id, the partition, and the versions of the formats.
	Identity uint64
	// Start is the log's first offset. Next is the offset below which the copy is complete, as of Updated.
	Start, Next, Updated int64
	Last                 mark
	// Boot names the run of the system that wrote the file, since a crash of the system loses writes in any
	// order. Synced is set instead once all of them are on the disk.
	Boot   uint64
	Synced bool
}

// mark is a record by which to know a log again: one that was recreated or truncated has another at that offset.
type mark struct {
	Offset, Time int64
	Hash         uint64
}

var noMark = mark{Offset: -1}

func markOf(r *kgo.Record) mark {
	return mark{r.Offset, r.Timestamp.UnixMilli(), xxhash.Sum64(r.Key)*31 + xxhash.Sum64(r.Value)}
}

func (m mark) matches(r *kgo.Record) bool {
	other := markOf(r)
	if r.Attrs.TimestampType() > 0 { // the broker's time, which the writer did not know
		other.Time = m.Time
	}
	return m == other
}

func (c checkpoint) age() time.Duration { return time.Since(time.UnixMilli(c.Updated)) }

// thisBoot is 0 where the system does not tell.
var thisBoot = sync.OnceValue(func() uint64 {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return 0
	}
	return xxhash.Sum64(id)
})

func (c checkpoint) write(w writer) error {
	value, err := binary.Append(make([]byte, crc32.Size), binary.LittleEndian, c)
	if err != nil {
		return err
	}
	return w.put(checkpointKey, seal(checkpointKey, value))
}

// readCheckpoint reports whether the backend is new, and otherwise fails unless it has a checkpoint.
func readCheckpoint(b backend) (c checkpoint, isNew bool, err error) {
	err = b.view(func(r reader) error {
		key, value := r.seek(checkpointKey)
		isNew = key == nil
		if isNew {
			return nil
		}
		if !bytes.Equal(key, checkpointKey) {
			return errNoBlock
		}
		value, err := unseal(key, value)
		if err == nil {
			_, err = binary.Decode(value, binary.LittleEndian, &c)
		}
		return err
	})
	return c, isNew, err
}
