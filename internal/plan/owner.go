package plan

import (
	"slices"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// AdmitInstance refuses cfg's instance if the state belongs to another. State moves to another
// instance only on purpose: no other worker runs, and each stream that has a cursor of the old one is being set or reset.
func AdmitInstance(store *cursor.OffsetStore, cfg *config.Config, streams []config.Stream) error {
	own := cfg.ServiceNow.InstanceID()
	stored := storedInstance(store, own)
	if stored == own {
		return nil
	}
	moving := slices.ContainsFunc(streams, func(s config.Stream) bool { return store.Moving(s.Name) })
	staying := slices.ContainsFunc(streams, func(s config.Stream) bool {
		return s.Active && instanceOf(store, s.Name) == stored && !store.Moving(s.Name)
	})
	if moving && !staying && !slices.ContainsFunc(store.Heartbeats(cfg.WorkerID), cursor.Heartbeat.Live) {
		return nil
	}
	return problem.Usagef("the name %s is in use for the instance %.80q, and this worker is for %q", cfg.Name, stored, own).
		Remedyf("give this worker another name (NOWSTREAM_NAME) and other topics, such as servicenow.{instance}.{table}; " +
			"if it is the same instance behind a new address, or replaces it, see \"I point it at another instance\" in docs/what-if.md")
}

// storedInstance goes by the cursors where no worker has stored the instance, as in state of format 1.
func storedInstance(store *cursor.OffsetStore, own string) string {
	if stored := store.Instance(); stored != "" {
		return stored
	}
	found := own
	for _, name := range store.Names(cursor.KindCursor) {
		switch instance := instanceOf(store, name); instance {
		case own:
			return own
		case "":
		default:
			found = instance
		}
	}
	return found
}

func instanceOf(store *cursor.OffsetStore, stream string) string {
	stored, _ := store.Cursor(stream) // its owner reports a cursor that cannot be read
	return stored.Source.Instance
}
