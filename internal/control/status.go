package control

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
	"github.com/nowstream/nowstream/internal/stored"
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
func (b *Board) Publish(ctx context.Context, reports ...Report) error {
	records := make([]*kgo.Record, len(reports))
	for i, report := range reports {
		records[i] = b.Record(KindStatus, strconv.Itoa(int(report.Partition)), stored.Marshal(report))
		records[i].Partition = report.Partition
	}
	return b.cluster.Put(ctx, records...)
}

// Owner returns the worker that runs a stream's partition, or "" if none has said so lately.
func (b *Board) Owner(stream string) string {
	if report, live := b.report(b.Partition(stream)); live {
		return report.Worker
	}
	return ""
}

func (b *Board) report(partition int32) (report Report, live bool) {
	report, err := stored.Unmarshal[Report](b.Value(KindStatus, strconv.Itoa(int(partition))))
	return report, err == nil && !report.Released && time.Since(report.At) < reportLifetime
}

// Statuses returns, sorted by name, the streams that owners report and the ones that the caller knows of.
func (b *Board) Statuses(known []config.Stream, instance string) []status.Stream {
	streams, owners := map[string]status.Stream{}, map[int32]string{}
	for partition := range b.Partitions {
		report, live := b.report(partition)
		if live {
			owners[partition] = report.Worker
		}
		for _, s := range report.Streams {
			s.Worker, s.ReportedAt = report.Worker, report.At
			if !live {
				s.Worker, s.Waiting = "", ""
				if s.Phase != status.PhaseDone {
					s.LagSeconds += time.Since(report.At).Seconds()
				}
				if s.State != status.Failed {
					s.State = b.withoutOwner(s.Name)
				}
			}
			streams[s.Name] = s
		}
	}
	for _, settings := range known {
		if _, reported := streams[settings.Name]; reported {
			continue
		}
		s := status.Stream{Name: settings.Name, Table: settings.Table, Topic: settings.TopicName(instance), State: b.withoutOwner(settings.Name)}
		// Every worker learns of a definition by itself, in a moment.
		if owner, ok := owners[b.Partition(s.Name)]; ok && b.Value(KindDefinition, s.Name) == nil {
			s.State, s.Worker = status.Failed, owner
			s.Error = "the configuration of its owner, " + owner + ", lacks this stream"
			s.Remedy = "give every worker the same streams, then send each SIGHUP"
		}
		streams[s.Name] = s
	}
	return slices.SortedFunc(maps.Values(streams), func(x, y status.Stream) int { return cmp.Compare(x.Name, y.Name) })
}

func (b *Board) withoutOwner(stream string) status.State {
	if target := b.Target(stream); target != status.Running {
		return target
	}
	return status.Unassigned
}
