package verify

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nowstream/nowstream/cursor"
)

// maxRepairRows bounds the rows that a repair names to publish, and those that it names to delete,
// since every worker keeps the waiting requests in memory.
var maxRepairRows = 50_000

func (r *Report) addToRepair(f finding) {
	switch {
	case f.mend == deleteKey && len(r.Keys) < maxRepairRows:
		r.repairIDs, r.Keys[f.id] = append(r.repairIDs, f.id), f.detail
	case f.mend == publishAgain && !r.NeedsWholeResync():
		r.repairIDs = append(r.repairIDs, f.id)
	}
}

// NeedsWholeResync reports whether so many rows must be published again that Repair leaves them to a resync of every row.
func (r *Report) NeedsWholeResync() bool { return r.publishes > maxRepairRows }

// Repair returns the resync that mends what a resync can, which has no ids if there is nothing for it to do.
// Without force it refuses, and says why, to delete more rows than reconcile_max_delete_percent allows.
func (r *Report) Repair(force bool) (request cursor.Request, refusal string) {
	request = cursor.Request{Stream: r.Stream, Action: cursor.Resync, Force: force}
	if !force && r.deletes > r.settings.MaxUnauditedDeletes(r.held) {
		return request, fmt.Sprintf("A repair would delete %d of about %d rows, and lost access or a cloned instance can look the same as deletion. "+
			"If the rows should go, run `nowstream verify %s --repair --force`.", r.deletes, r.held, r.Stream)
	}
	request.IDs, request.Keys = r.repairIDs, r.Keys
	return request, ""
}

// Remedies says what to do about each kind of difference that a resync does not mend, or not for good.
func (r *Report) Remedies() []string {
	remedies := []string{}
	add := func(count int, format string, args ...any) {
		if count > 0 {
			remedies = append(remedies, fmt.Sprintf(format, args...))
		}
	}
	const newTopic = "give the stream a new topic"
	add(r.Expired, "Expired rows will expire again, since %s is a feed: give the stream a compacted topic, or verify with --allow-expired.", r.Topic)
	add(r.deletes-len(r.Keys), "One repair deletes at most %d of the %d rows that should go: repeat it until none is left.", maxRepairRows, r.deletes)
	add(r.Unpublished, "A repair publishes a dead letter's row only once the cause is gone.")
	add(r.Excluded, "A repair does not delete excluded rows: set on_filter_exit: delete, with delete among the actions.")
	add(r.Hidden, "A repair never deletes hidden rows: grant the user read access to them, "+
		"or the stream takes those that it has published for deleted after two full passes.")
	add(r.Misplaced, "A repair cannot reach a message under an old key or in another partition: write a tombstone there, or %s.", newTopic)
	add(r.Displaced, "A table holds one row for each key: choose a key_field that is unique, and %s.", newTopic)
	for _, source := range slices.Sorted(maps.Keys(r.LeftoverSources)) {
		add(1, "A repair leaves the %d records of %s alone: delete them with tombstones, or %s.", r.LeftoverSources[source], source, newTopic)
	}
	add(r.OtherFormat, "Messages in another format stay until Kafka drops them: wait for that, or %s.", newTopic)
	return remedies
}
