package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// encodeAnswers writes a row's answers as a JSON object, sorted by name. A multi-row set is a list of such objects.
func encodeAnswers(answers []answer) []byte {
	slices.SortFunc(answers, func(a, b answer) int {
		return cmp.Or(strings.Compare(a.set, b.set), compareRows(a.row, b.row), strings.Compare(a.variable, b.variable),
			cmp.Compare(min(len(b.value), 1), min(len(a.value), 1)), strings.Compare(a.id, b.id))
	})
	first := slices.IndexFunc(answers, func(a answer) bool { return a.set != "" })
	if first < 0 {
		first = len(answers)
	}
	single, cells, all := answers[:first], answers[first:], members{}
	// A set, and each of its variables, may have an answer of its own beside the cells.
	single = slices.DeleteFunc(slices.Clone(single), func(a answer) bool {
		return slices.ContainsFunc(cells, func(cell answer) bool { return cell.variable == a.variable || a.value == "" && cell.setName == a.name })
	})
	all.addAnswers(single)
	for _, set := range runs(cells, func(a answer) string { return a.set }) {
		var rows []members
		for _, row := range runs(set, func(a answer) string { return a.row }) {
			rows = append(rows, members{})
			rows[len(rows)-1].addAnswers(row)
		}
		all.add(set[0].setName, set[0].set, marshal(rows))
	}
	return marshal(all)
}

// compareRows orders by number, where both rows have one.
func compareRows(a, b string) int {
	m, _ := strconv.ParseInt(a, 10, 64)
	n, _ := strconv.ParseInt(b, 10, 64)
	return cmp.Or(cmp.Compare(m, n), strings.Compare(a, b))
}

// runs divides answers wherever the key changes.
func runs(answers []answer, key func(answer) string) (all [][]answer) {
	start := 0
	for i := range answers {
		if i == len(answers)-1 || key(answers[i]) != key(answers[i+1]) {
			all, start = append(all, answers[start:i+1]), i+1
		}
	}
	return all
}

type members map[string]jsontext.Value

// addAnswers takes the first answer to each variable.
func (m members) addAnswers(answers []answer) {
	for _, same := range runs(answers, func(a answer) string { return a.variable }) {
		m.add(same[0].name, same[0].variable, marshal(same[0].value))
	}
}

// add uses the id where the name is missing or taken, since the instance allows both.
func (m members) add(name, id string, value jsontext.Value) {
	if name == "" {
		name = id
	} else if _, taken := m[name]; taken {
		name += "_" + id
	}
	m[name] = value
}

// answerNames lists the names that add may give a variable's answer.
func answerNames(name, id string) []string {
	if name == "" {
		return []string{id}
	}
	return []string{id, name, name + "_" + id}
}

func marshal[T string | members | []members](value T) []byte {
	text, _ := json.Marshal(value, json.Deterministic(true)) // it is all valid text
	return text
}
