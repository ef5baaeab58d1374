package privacy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const references = "u_key, u_card, u_alias, u_spy, u_mole, ring"

// sources are what streams and shares read. Each names the settings that ask for private values in one more way.
var sources = []string{
	"table: u_person, with: [journal, changes]",
	"table: u_staff, envelope: debezium, set: {was: old.email}, display_values: ['*', diary, notes, remarks, boss], headers: [pin, badge, email, phone, birth, boss.iban]",
	"table: u_person, fields: [note, released, pin, vault, badge, iban, email, boss.pin, boss.badge, boss.email, boss.phone, boss.birth]",
	"table: u_person, key_field: email, set: {copy: 'phone', loud: 'upper(boss.email ?? \"\")'}, fields: [note]",
	"table: ar_u_person",
	"table: u_case, mask: {salary: hash}, exclude_fields: [bonus], previous: true, set: {was: old.salary}, display_values: ['*', keys, aliases, " + references + "]",
	"table: u_case, mask: {salary: blank}, fields: [note, salary, " + references + "], headers: [salary, " + references + "]",
	"table: ar_u_case, exclude_fields: [salary, bonus]",
	"table: u_case, variables: true, previous: true, exclude_fields: [salary, bonus], fields: [note]",
	"table: u_person, children: true, variables: true, headers: [token]",
	"table: u_bosses",
	"table: u_edits",
	"table: sys_audit",
	"table: sys_history_line",
	"table: sys_journal_field",
	"table: sys_audit_delete",
	"table: sc_item_option, headers: [value], with: [changes]",
	"table: sc_item_option, key_field: value, fields: [value], display_values: [value]",
	// An archive holds its variable as text, so no answer leaves, and a computed field stands for the public value.
	"table: ar_sc_item_option, set: {tag: '\"" + open + "\"'}",
	"table: sc_item_option_mtom, fields: [sc_item_option.value]",
	"table: u_answers",
	"table: question_answer",
	"table: sc_multi_row_question_answer",
}

// failing makes dead letters, whose reasons could quote the value that an expression choked on.
const failing = "table: u_person, set: {n: 'int(email)'}"

const wholePerson = "table: u_person, children: true, variables: true, archive: true, with: [journal, changes, audit, history, schema], related: [u_person.boss]"

func (w *world) oneOf(choices ...string) string { return choices[w.random.IntN(len(choices))] }

func (w *world) encoding() string {
	return w.oneOf("format: json", "values: raw", "format: avro", "format: avro, references: id")
}

// settings is a configuration without its privacy rules. It maps each topic that must get public values to its settings.
type settings struct {
	text   string
	topics map[string]string
}

// draw makes a stream of every source and some shares. Their names start with the round, so that each reads all history.
func (w *world) draw(round string) settings {
	s := settings{topics: map[string]string{}}
	add := func(name string, parts ...string) {
		s.topics[name] = strings.Join(parts, ", ")
		s.text += fmt.Sprintf("  - {name: %s, topic: %[1]s, %s}\n", name, s.topics[name])
	}
	s.text = "kafka: {partitions: 1}\ndefaults: {mask_key: a-key-for-these-tests, poll_interval: 20s, sweep_interval: 2m}\nstreams:\n"
	for i, source := range sources {
		add(fmt.Sprint(round, "-stream-", i), source, w.encoding(), w.oneOf("page_size: 50", "changed_only: true", "reconcile_interval: 2m", "key_prefix: instance"))
	}
	s.text += fmt.Sprintf("  - {name: %s-failing, topic: failing, %s}\nshares:\n", round, failing)
	const schedule = "schedule: '*/2 * * * *'"
	// A child class has one subject in both rounds, so its references must keep their type.
	add(round+"-whole", wholePerson, w.oneOf("format: json", "values: raw", "format: avro"), schedule)
	for _, i := range w.random.Perm(len(sources))[:3] {
		add(fmt.Sprint(round, "-share-", i), sources[i], w.encoding(), schedule)
	}
	return s
}

func (w *world) file(s settings) string {
	text := s.text + "privacy:\n"
	for _, name := range slices.Sorted(maps.Keys(w.rules)) {
		text += fmt.Sprintf("  %s: %s\n", name, w.rules[name])
	}
	return text
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}
