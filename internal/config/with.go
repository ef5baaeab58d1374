package config

import (
	"slices"

	"github.com/nowstream/nowstream/internal/problem"
)

// The kinds of related record that the setting with can name.
const (
	WithJournal     = "journal"
	WithChanges     = "changes"
	WithAttachments = "attachments"

	// These are for shares alone.
	WithAudit   = "audit"
	WithHistory = "history"
	WithSchema  = "schema"
)

// RelatedTopic returns the topic of a kind of related record, given that of the rows.
func RelatedTopic(topic, kind string) string { return Stream{Topic: topic + "." + kind}.TopicName("") }

// checkStreamWith refuses the kinds that only a share has.
func (s *Stream) checkStreamWith(r report) {
	for _, kind := range s.With {
		if slices.Contains([]string{WithAudit, WithHistory, WithSchema}, kind) {
			r.failf("with", "with: %s is for shares, and a stream has journal, changes and attachments", problem.Quote(kind)).
				Remedyf("for a row's history use with: [changes]")
		}
	}
}
