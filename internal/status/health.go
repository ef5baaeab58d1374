package status

import "time"

// Health says whether a stream's topic can be trusted to equal its table.
type Health string

// The values of Health, from best to worst.
const (
	HealthOK        Health = "ok"
	HealthBehind    Health = "behind"
	HealthAttention Health = "attention"
	HealthFailed    Health = "failed"
)

// Healths lists every Health.
var Healths = []Health{HealthOK, HealthBehind, HealthAttention, HealthFailed}

// maxHealthyLag is long enough for a restart or a rebalance to pass unnoticed.
const maxHealthyLag = time.Minute

// Reason is a way in which a topic is known to differ from its table.
type Reason struct {
	// Kind stays the same while the figures in Text change.
	Kind, Text string
}

// Assessed returns the status with the Health that the rest of it implies.
// A stream with no owner is judged by its last report, and by its lag, which goes on growing.
func (s Stream) Assessed() Stream {
	following := s.Phase == PhaseTail || s.Phase == PhaseStarting && s.Backfill == nil && !s.CursorTime.IsZero()
	current := s.Phase == PhaseDone || following && s.Waiting == "" && s.LagSeconds <= maxHealthyLag.Seconds()
	switch {
	case s.State == Failed:
		s.Health = HealthFailed
	case len(s.Attention) > 0:
		s.Health = HealthAttention
	case !current, s.PassOwed, s.State == Paused, s.State == Stopped:
		s.Health = HealthBehind
	default:
		s.Health = HealthOK
	}
	return s
}

// The kinds of topic.
const (
	TopicTable = "table"
	TopicFeed  = "feed"
)

// KindOf names the kind of a topic.
func KindOf(isTable bool) string {
	if isTable {
		return TopicTable
	}
	return TopicFeed
}
