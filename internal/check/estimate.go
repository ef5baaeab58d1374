package check

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/config"
)

const (
	// batchSize is how many queries one request to the Batch API carries.
	batchSize = 200
	// queriesPerSweep are a listing and a range probe.
	queriesPerSweep = 2
	ledgerRowBytes  = 100
	// ledgerFieldBytes is what previous adds for each field, going by the sample's incidents.
	ledgerFieldBytes = 24
)

// Estimate is what the streams cost while nothing changes, if reconcile_budget allows every count and full pass. Backfills and changed rows come on top.
type Estimate struct {
	RequestsPerHour int64 `json:"requests_per_hour"`
	// QueriesPerHour counts each query inside a batch, as the instance's database does.
	QueriesPerHour int64 `json:"queries_per_hour"`
	LedgerBytes    int64 `json:"ledger_bytes"`
	LedgerRows     int64 `json:"ledger_rows"`
}

func (c *checker) estimate(streams []*stream, batched bool) Estimate {
	var requests, queries float64
	every := func(interval time.Duration, count, perRequest int) {
		rounds := float64(time.Hour) / float64(interval)
		queries += rounds * float64(count)
		requests += rounds * math.Ceil(float64(count)/float64(perRequest))
	}
	var estimate Estimate
	polls, sweeps, counts := map[time.Duration]int{}, map[time.Duration]int{}, map[time.Duration]int{}
	besidePolls := map[time.Duration]int{} // queries that join a poll's batch
	var deletes time.Duration              // one query serves all streams, at the pace of the quickest
	for _, s := range having(streams, func(s *stream) bool { return s.Mode != config.Initial }) {
		rowBytes := ledgerRowBytes
		if s.plan != nil && s.KeepsPrevious() && !s.plan.Format.SelectsChanges() {
			rowBytes += ledgerFieldBytes * len(s.plan.Format.Fields())
		}
		estimate.LedgerRows += s.ledgerRows
		estimate.LedgerBytes += s.ledgerRows * int64(rowBytes)
		// A stream that cannot be planned yet is taken for an ordinary one.
		if s.plan == nil || s.plan.Rows.TimeField != "" {
			polls[s.PollInterval]++
			sweeps[s.SweepInterval]++
			if s.plan == nil && s.ReconcileInterval > 0 || s.plan != nil && s.plan.Counted {
				counts[s.SweepInterval]++
			}
		}
		// These are listed with each poll, and probed with each sweep. Attachments are also counted, twice.
		for kind, perSweep := range map[string]int{config.WithJournal: 1, config.WithAttachments: 3} {
			if slices.Contains(s.With, kind) {
				polls[s.PollInterval]++
				besidePolls[s.SweepInterval] += perSweep
			}
		}
		if s.plan != nil {
			// Each table of answers is listed with each poll. Those that the stream cannot do without are probed with each sweep.
			for _, changes := range s.plan.AnswerChanges() {
				polls[s.PollInterval]++
				if !changes.Optional() {
					besidePolls[s.SweepInterval]++
				}
			}
		}
		if s.followsAudit() && (deletes == 0 || s.PollInterval < deletes) {
			deletes = s.PollInterval
		}
		if interval := s.fullPassInterval(); interval > 0 {
			every(interval, int(s.ledgerRows)/s.PageSize+1, 1)
		}
	}
	perRequest := 1
	if batched {
		perRequest = batchSize
	}
	for interval, tables := range polls {
		every(interval, tables, perRequest)
	}
	for interval, tables := range sweeps {
		every(interval/queriesPerSweep, tables, perRequest)
	}
	for interval, tables := range counts {
		every(interval, tables, perRequest)
	}
	for interval, count := range besidePolls {
		if batched {
			queries += float64(time.Hour) / float64(interval) * float64(count)
		} else {
			every(interval, count, 1)
		}
	}
	if deletes > 0 {
		every(deletes, 1, 1)
	}
	estimate.RequestsPerHour, estimate.QueriesPerHour = int64(math.Round(requests)), int64(math.Round(queries))

	if budget := int64(c.cfg.ServiceNow.MaxRequestsPerHour); budget > 0 && estimate.RequestsPerHour > budget {
		c.add(Warning, "instance", fmt.Sprintf("idle streams alone want %d requests per hour and max_requests_per_hour is %d, so changes will arrive late", estimate.RequestsPerHour, budget),
			"raise the budget, or poll_interval and sweep_interval")
	}
	return estimate
}
