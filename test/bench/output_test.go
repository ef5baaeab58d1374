package bench

import (
	"bytes"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/test/e2e"
)

// replay visits what has been committed to a topic, without holding it all.
func replay(s *e2e.Site, topic string, visit func(*kgo.Record)) {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	client := s.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, topic)
	must(s.T, err)
	must(s.T, ends.Error())
	next := map[int32]int64{}
	for partition, end := range ends[topic] {
		for next[partition] < end.Offset {
			fetches := client.PollFetches(ctx)
			must(s.T, fetches.Err())
			for record := range fetches.RecordsAll() {
				if next[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() {
					visit(record)
				}
			}
		}
	}
}

// checkCopy fails unless the table's topic holds each row once. Of every hundredth, it looks in the value
// for the text of some columns, which reads the same in JSON and Avro, and in the headers for a label.
func checkCopy(s *e2e.Site, table string, headers ...string) {
	s.T.Helper()
	missing := map[string]bool{}
	for _, id := range s.Instance.IDs(table) {
		missing[id] = true
	}
	replay(s, s.Topic(table), func(record *kgo.Record) {
		id := string(record.Key)
		if !missing[id] {
			s.T.Fatalf("row %s is repeated or invented", id)
		}
		if delete(missing, id); len(missing)%100 > 0 {
			return
		}
		row := s.Instance.Get(table, id)
		for _, column := range []string{"sys_id", "sys_updated_by", "number", "caller_id", "category", "name"} {
			if !bytes.Contains(record.Value, []byte(row[column])) {
				s.T.Fatalf("row %s lacks its %s", id, column)
			}
		}
		for _, name := range headers {
			if label, ok := bytes.CutPrefix(header(record, name), []byte(row[name]+":")); row[name] != "" && (!ok || len(label) == 0) {
				s.T.Fatalf("row %s has the %s header %q", id, name, header(record, name))
			}
		}
	})
	if len(missing) > 0 {
		s.T.Fatalf("%d rows of %s are missing", len(missing), table)
	}
}

func header(record *kgo.Record, name string) []byte {
	for _, h := range record.Headers {
		if h.Key == name {
			return h.Value
		}
	}
	return nil
}
