package status

import (
	"strings"
	"time"
)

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

// The kinds of Reason.
const (
	HeldDeletes = "held deletes"
	HiddenRows  = "hidden rows"
	DeadLetters = "dead letters"
	AuditTable  = "audit table"
)

// Assessed returns the status with the Health that the rest of it implies.
// A stream with no owner is judged by its last report, and by its lag, which goes on growing.
func (s Stream) Assessed() Stream {
	switch {
	case s.State == Failed:
		s.Health, s.HealthReason = HealthFailed, "failed"
	case s.Restarting:
		s.Health, s.HealthReason = HealthFailed, "restarting"
	case len(s.Attention) > 0 && !s.Inactive:
		s.Health, s.HealthReason = HealthAttention, strings.Join(s.Attention, ", ")
	case s.whyBehind() != "":
		s.Health, s.HealthReason = HealthBehind, s.whyBehind()
	default:
		s.Health, s.HealthReason = HealthOK, ""
	}
	return s
}

// whyBehind returns "" for a stream that is current.
func (s Stream) whyBehind() string {
	late := s.LagSeconds > maxHealthyLag.Seconds()
	idle := s.Phase == PhaseDone || s.Phase == PhaseScheduled
	started := idle || s.Phase == PhaseTail || s.Phase == PhaseStarting && !s.CursorTime.IsZero()
	switch {
	case s.Inactive:
		return "inactive"
	case s.State == Paused, s.State == Stopped:
		return strings.ToLower(string(s.State))
	case s.State == Unassigned && (late || !started):
		return "unassigned"
	case s.Waiting != "" && (s.Phase != PhaseDone || !s.NextDue.IsZero()):
		return "waiting"
	case s.Phase == PhaseBackfill, s.Backfill != nil && !idle:
		return "backfilling"
	case !started:
		return "starting"
	case late:
		return "lagging"
	case s.PassOwed:
		return "reading rows again"
	}
	return ""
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
