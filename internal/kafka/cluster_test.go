package kafka

import (
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/simulator/sandbox"
)

// A worker opens the writers of all its partitions at once. Under -race, this fails if they share an option that a client changes.
func TestClientsMadeAtOnceEachGetTheCodec(t *testing.T) {
	w := newWorld(t, sandbox.BrokerOptions{Network: new(sandbox.Network)})
	w.cfg.Compression = "zstd"
	cluster := w.connect()
	var making sync.WaitGroup
	for range 16 {
		making.Go(func() {
			client := must(cluster.NewClient())
			defer client.Close()
			codecs, _ := client.OptValue(kgo.ProducerBatchCompression).([]kgo.CompressionCodec)
			if len(codecs) != 1 || codecs[0] != kgo.ZstdCompression() {
				t.Errorf("the codecs are %v, want zstd", codecs)
			}
		})
	}
	making.Wait()
}
