package cursor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/status"
)

const (
	// ReportInterval is the longest that an owner goes without writing its status records.
	ReportInterval = 10 * time.Second
	// reportLifetime is how long a record is believed. It allows for clocks that differ a little.
	reportLifetime = 3 * ReportInterval
)

// Report is what the owner of a partition says about its streams.
type Report struct {
	Partition int32     `json:"-"`
	Worker    string    `json:"worker_id"`
	At        time.Time `json:"at"`
	// Released is set by an owner that has let the partition go.
	Released bool            `json:"released,omitzero"`
	Streams  []status.Stream `json:"streams"`
}

// Publish writes status records.
func (s *OffsetStore) Publish(ctx context.Context, reports ...Report) error {
	records := make([]*kgo.Record, len(reports))
	for i, report := range reports {
		records[i] = s.Record(KindStatus, strconv.Itoa(int(report.Partition)), Marshal(report))
		records[i].Partition = report.Partition
	}
	return s.cluster.Put(ctx, records...)
}

// Owner returns the worker that runs a stream's partition, or "" if none has said so lately.
func (s *OffsetStore) Owner(stream string) string {
	if report, live := s.report(s.Partition(stream)); live {
		return report.Worker
	}
	return ""
}

func (s *OffsetStore) report(partition int32) (report Report, live bool) {
	report, err := Unmarshal[Report](s.Value(KindStatus, strconv.Itoa(int(partition))))
	return report, err == nil && !report.Released && time.Since(report.At) < reportLifetime
}

// Statuses returns, sorted by name, the streams that owners report and the ones that the caller knows of.
func (s *OffsetStore) Statuses(known []config.Stream, instance string) []status.Stream {
	streams, owners := map[string]status.Stream{}, map[int32]string{}
	for partition := range s.Partitions {
		report, live := s.report(partition)
		if live {
			owners[partition] = report.Worker
		}
		for _, stream := range report.Streams {
			stream.Worker, stream.ReportedAt = report.Worker, report.At
			if !live {
				stream = report.aged(stream)
				stream.Worker, stream.Waiting, stream.RetryAt = "", "", time.Time{}
				if stream.State != status.Failed && !stream.Inactive {
					stream.State = s.withoutOwner(stream.Name)
				}
			}
			streams[stream.Name] = stream.Assessed()
		}
	}
	known = append(slices.Clip(known), s.onlyOthersKnow(known, streams)...)
	for _, settings := range known {
		if _, reported := streams[settings.Name]; reported {
			continue
		}
		stream := status.Stream{Name: settings.Name, Table: settings.Table, Topic: settings.TopicName(instance), State: s.withoutOwner(settings.Name)}
		// Every worker learns of a definition by itself, in a moment.
		if owner, ok := owners[s.Partition(stream.Name)]; !settings.Active {
			stream.State, stream.Inactive = status.Stopped, true
		} else if ok && s.Value(KindDefinition, stream.Name) == nil {
			stream.State, stream.Worker = status.Failed, owner
			stream.Error = "the configuration of its owner, " + owner + ", lacks this stream"
			stream.Remedy = "give every worker the same streams, then send each SIGHUP"
		}
		streams[stream.Name] = stream.Assessed()
	}
	return slices.SortedFunc(maps.Values(streams), func(x, y status.Stream) int { return cmp.Compare(x.Name, y.Name) })
}

// onlyOthersKnow returns, by name alone, the streams that a live worker has loaded and that are neither known nor reported.
func (s *OffsetStore) onlyOthersKnow(known []config.Stream, reported map[string]status.Stream) []config.Stream {
	names := map[string]bool{}
	for _, worker := range s.Heartbeats("") {
		if worker.Live() {
			for _, name := range s.Loaded(worker.Worker).Streams {
				names[name] = true
			}
		}
	}
	for _, settings := range known {
		delete(names, settings.Name)
	}
	var streams []config.Stream
	for name := range names {
		if _, ok := reported[name]; !ok {
			streams = append(streams, config.Stream{Name: name, Active: true})
		}
	}
	return streams
}

// LastReported returns what a partition's last owner said of each stream, with the lag that has been added since.
func (s *OffsetStore) LastReported(partition int32) map[string]status.Stream {
	report, _ := s.report(partition)
	streams := map[string]status.Stream{}
	for _, stream := range report.Streams {
		streams[stream.Name] = report.aged(stream)
	}
	return streams
}

func (r Report) aged(stream status.Stream) status.Stream {
	switch {
	case !stream.NextDue.IsZero():
		stream.LagSeconds = max(0, time.Since(stream.NextDue)).Round(time.Millisecond).Seconds()
	case !stream.CursorTime.IsZero() && stream.Phase != status.PhaseDone:
		stream.LagSeconds += time.Since(r.At).Seconds()
	}
	return stream
}

func (s *OffsetStore) withoutOwner(stream string) status.State {
	if target := s.Target(stream); target != status.Running {
		return target
	}
	return status.Unassigned
}
