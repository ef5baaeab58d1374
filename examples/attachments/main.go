// Command attachments rebuilds the files of a stream or a share that has `with: [attachments]` from their topic,
// checks the size and SHA-256 of each, and removes those that were deleted. It reads what the topic holds now, and exits.
//
//	go run ./examples/attachments -brokers localhost:9092 -topic servicenow.share.incident.attachments -dir files
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// chunk is a message of the topic. A file's chunks share a key, so they arrive in order.
type chunk struct {
	ID       string `json:"sys_id"`
	FileName string `json:"file_name"`
	Size     int64  `json:"size"`
	Offset   int64  `json:"offset"`
	Last     bool   `json:"last"`
	SHA256   string `json:"sha256"`
	Data     []byte `json:"data"`
}

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the brokers, with commas between")
	topic := flag.String("topic", "servicenow.share.incident.attachments", "the topic of the chunks")
	dir := flag.String("dir", "attachments", "where each file goes, as DIR/SYS_ID/FILE_NAME")
	flag.Parse()
	log.SetFlags(0)
	if err := rebuild(context.Background(), strings.Split(*brokers, ","), *topic, *dir); err != nil {
		log.Fatal(err)
	}
}

func rebuild(ctx context.Context, brokers []string, topic, dir string) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	// Names come from whoever uploaded the files, and a Root keeps them inside the folder.
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()

	f := folder{root: root, open: map[string]bool{}, whole: map[string]bool{}}
	var failures []error
	err = consume(ctx, brokers, topic, func(record *kgo.Record) error {
		var c chunk
		if err := json.Unmarshal(record.Value, &c); err != nil || c.ID == "" {
			return fmt.Errorf("%s holds a message that is no chunk of a file", topic)
		}
		apply := f.add
		if slices.ContainsFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == "action" && string(h.Value) == "delete" }) {
			apply = f.remove
		}
		if err := apply(c); err != nil {
			failures = append(failures, fmt.Errorf("attachment %q: %w", c.ID, err))
		}
		return nil
	})
	for _, id := range slices.Sorted(maps.Keys(f.open)) {
		failures = append(failures, fmt.Errorf("attachment %q has no last chunk: it is still being published, or became a dead letter", id))
	}
	return errors.Join(append(failures, err)...)
}

// consume visits the committed messages up to the topic's present end.
func consume(ctx context.Context, brokers []string, topic string, visit func(*kgo.Record) error) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords()) // a transaction's marker is what shows that the end is reached
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	starts, startErr := admin.ListStartOffsets(ctx, topic)
	ends, endErr := admin.ListCommittedOffsets(ctx, topic)
	if err := errors.Join(startErr, endErr, ends.Error()); err != nil {
		return fmt.Errorf("read %s: %w", topic, err)
	}
	left := ends[topic]
	maps.DeleteFunc(left, func(partition int32, end kadm.ListedOffset) bool {
		return starts[topic][partition].Offset >= end.Offset
	})
	for len(left) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= left[record.Partition].Offset {
				delete(left, record.Partition)
			}
			if record.Attrs.IsControl() {
				continue
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// folder holds a file as SYS_ID.part until it has been checked.
type folder struct {
	root        *os.Root
	open, whole map[string]bool
}

func (f folder) add(c chunk) (err error) {
	flags, part := os.O_RDWR|os.O_CREATE, c.ID+".part"
	if c.Offset == 0 { // another run has the file again, or it changed while it was being read
		flags |= os.O_TRUNC
		delete(f.whole, c.ID)
	} else if f.whole[c.ID] { // a repeat under at_least_once delivery
		return nil
	}
	f.open[c.ID] = true
	file, err := f.root.OpenFile(part, flags, 0o640)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(c.Data, c.Offset)
	if err == nil && c.Last {
		delete(f.open, c.ID)
		err = check(file, c)
	}
	if err := errors.Join(err, file.Close()); err != nil || !c.Last {
		return err
	}
	name := path.Join(c.ID, plainName(c.FileName))
	if err := errors.Join(f.root.MkdirAll(c.ID, 0o750), f.root.Rename(part, name)); err != nil {
		return err
	}
	f.whole[c.ID] = true
	_, err = fmt.Printf("%s %d %q\n", c.SHA256, c.Size, name)
	return err
}

func (f folder) remove(c chunk) error {
	delete(f.open, c.ID)
	delete(f.whole, c.ID)
	return errors.Join(f.root.RemoveAll(c.ID), f.root.RemoveAll(c.ID+".part"))
}

func check(file io.Reader, last chunk) error {
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	if sum := fmt.Sprintf("%x", hash.Sum(nil)); err == nil && (size != last.Size || sum != last.SHA256) {
		return fmt.Errorf("got %d bytes with SHA-256 %s, want %d with %q; has retention removed a chunk?", size, sum, last.Size, last.SHA256)
	}
	return err
}

func plainName(name string) string {
	name = path.Base(strings.ReplaceAll(name, `\`, "/"))
	if name == "." || name == ".." || name == "/" {
		return "unnamed"
	}
	return name
}
