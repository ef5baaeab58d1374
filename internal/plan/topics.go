package plan

import (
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
func (i *Instance) Place(streams []config.Stream, instanceName string) map[string]Placement {
	byTopic := map[string][]config.Stream{}
	for _, s := range streams {
		topic := s.TopicName(instanceName)
		byTopic[topic] = append(byTopic[topic], s)
	}
	placements := make(map[string]Placement, len(streams))
	for _, group := range byTopic {
		asTable := i.suitTable(group, instanceName)
		// Each stream's neighbours are a window of this, or a pattern's streams would need a square of memory.
		twice := slices.Concat(group, group)
		for n, s := range group {
			placements[s.Name] = Placement{asTable, slices.Clip(twice[n+1 : n+len(group)]), misspeltTopic(group[0], s, instanceName)}
		}
	}
	return placements
}

// keySpace is the same for streams on one topic whose keys can coincide.
type keySpace struct{ lead, field, baseTable string }

func (i *Instance) keySpaceOf(s config.Stream, instanceName string) keySpace {
	return keySpace{s.KeyLead(instanceName), s.KeyField, i.Catalog.BaseTable(s.Table)}
}

func (i *Instance) suitTable(group []config.Stream, instanceName string) bool {
	taken := map[keySpace]bool{}
	for _, s := range group {
		if !s.Active {
			continue
		}
		keys := i.keySpaceOf(s, instanceName)
		if !s.SuitsTable() || taken[keys] {
			return false
		}
		taken[keys] = true
	}
	return true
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
