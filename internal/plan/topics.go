package plan

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Placement is how a stream stands among those that write to its topic.
type Placement struct {
	// AsTable has a missing topic created as a table. All the active streams of a topic agree on it.
	AsTable bool
	// Neighbours are the other streams on the topic, inactive ones too.
	Neighbours []config.Stream
	// Refusal says why the stream cannot run beside them.
	Refusal error
}

// Place works out each stream's Placement, by name. Of two streams that clash, the later one is refused.
// isTable is asked only about a topic on which two streams can have the same key, which is never created as a table.
func (i *Instance) Place(streams []config.Stream, instanceName string, isTable func(topic string) bool) map[string]Placement {
	byTopic := map[string][]config.Stream{}
	for _, s := range streams {
		topic := s.TopicName(instanceName)
		byTopic[topic] = append(byTopic[topic], s)
	}
	placements := make(map[string]Placement, len(streams))
	for topic, group := range byTopic {
		asTable := !slices.ContainsFunc(group, func(s config.Stream) bool { return s.Active && !s.SuitsTable() })
		clashes := map[string]error{}
		for _, writers := range i.byKeySpace(group, instanceName) {
			if len(writers) > 1 {
				asTable = false
				maps.Copy(clashes, deleteClashes(writers, topic, isTable(topic)))
			}
		}
		// Each stream's neighbours are a window of this, or a pattern's streams would need a square of memory.
		twice := slices.Concat(group, group)
		for n, s := range group {
			placements[s.Name] = Placement{asTable, slices.Clip(twice[n+1 : n+len(group)]), cmp.Or(misspeltTopic(group[0], s, instanceName), clashes[s.Name])}
		}
	}
	return placements
}

// keySpace is the same for streams on one topic whose keys can coincide.
type keySpace struct{ lead, field, baseTable string }

// writer is an active stream, with its table's lineage.
type writer struct {
	*config.Stream
	lineage []string
}

func (i *Instance) byKeySpace(group []config.Stream, instanceName string) map[keySpace][]writer {
	all := map[keySpace][]writer{}
	for n, s := range group {
		if s.Active && s.Table != "" { // a definition that cannot be used has only its name
			lineage := i.Catalog.Lineage(s.Table)
			keys := keySpace{s.KeyLead(instanceName), s.KeyField, lineage[len(lineage)-1]}
			all[keys] = append(all[keys], writer{&group[n], lineage})
		}
	}
	return all
}

// deleteClashes refuses each stream that could delete an earlier one's rows, or have its own deleted by it.
func deleteClashes(writers []writer, topic string, isTable bool) map[string]error {
	clashes := map[string]error{}
	for n, later := range writers {
		i := slices.IndexFunc(writers[:n], func(w writer) bool { return w.canDelete(later, isTable) || later.canDelete(w, isTable) })
		if i < 0 {
			continue
		}
		why, otherwise := "with on_filter_exit: delete", ", or use on_filter_exit: ignore"
		if isTable {
			why, otherwise = "since it is compacted", ""
		}
		clashes[later.Name] = problem.Usagef("the streams %s and %s can have the same keys in topic %s, and %s one could delete the other's rows", writers[i].Name, later.Name, topic, why).
			Remedyf("give each its own topic, or its own key_custom_prefix with key_prefix: custom, or make them one stream%s", otherwise)
	}
	return clashes
}

// canDelete reports whether a delete of w can remove a row that other has published. On a table that holds for any two
// classes of a hierarchy, since a row that changes class is deleted from one and inserted in the other, in either order.
func (w writer) canDelete(other writer, isTable bool) bool {
	switch {
	case w.Mode == config.Initial || !w.Publishes(config.Delete):
		return false
	case isTable:
		return true
	}
	shareRows := slices.Contains(w.lineage, other.Table) || slices.Contains(other.lineage, w.Table)
	return shareRows && w.DeletesOnExit() && w.Filter+w.SkipIf != ""
}

// Refusals joins the refusals of the streams, in their order.
func Refusals(streams []config.Stream, placements map[string]Placement) error {
	var all []error
	for _, s := range streams {
		all = append(all, placements[s.Name].Refusal)
	}
	return errors.Join(all...)
}

// misspeltTopic refuses two streams that share a topic only because Kafka forbids a character in its name.
func misspeltTopic(first, s config.Stream, instanceName string) error {
	spelt := func(s config.Stream) string {
		return strings.NewReplacer("{table}", s.Table, "{stream}", s.Name, "{instance}", instanceName).Replace(s.Topic)
	}
	if spelt(first) == spelt(s) {
		return nil
	}
	return problem.Usagef("the topics of %s and %s both become %s in Kafka", first.Name, s.Name, s.TopicName(instanceName)).
		Remedyf("give one of them another topic")
}
