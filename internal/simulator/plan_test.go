package simulator_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nowstream/nowstream/internal/simulator"
)

// The model filters and sorts every row, with values whose byte order is their order on the instance.
var modelValues = map[string][]string{
	"sys_id":         {"", "100", "120", "121", "150", "179", "999"},
	"sys_updated_on": {"", "2025-01-01 00:00:01", "2025-01-01 00:00:02", "2025-01-01 00:00:03"},
	"name":           {"", "p", "q", "r"},
}

var modelFields = []string{"sys_id", "sys_updated_on", "name"}

func oneOf[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func randomTerm(random *rand.Rand) (string, func(row) bool) {
	field := oneOf(random, modelFields)
	x, y := oneOf(random, modelValues[field][1:]), oneOf(random, modelValues[field][1:])
	term := oneOf(random, []struct {
		text    string
		matches func(string) bool
	}{
		{"=" + x, func(v string) bool { return v == x }},
		{">" + x, func(v string) bool { return v > x }},
		{">=" + x, func(v string) bool { return v >= x }},
		{"<" + x, func(v string) bool { return v != "" && v < x }},
		{"<=" + x, func(v string) bool { return v != "" && v <= x }},
		{"!=" + x, func(v string) bool { return v != "" && v != x }},
		{"IN" + x + "," + y, func(v string) bool { return v == x || v == y }},
		{"BETWEEN" + x + "@" + y, func(v string) bool { return v >= x && v <= y }},
		{"ISEMPTY", func(v string) bool { return v == "" }},
		{"ISNOTEMPTY", func(v string) bool { return v != "" }},
	})
	return field + term.text, func(r row) bool { return term.matches(r[field]) }
}

// randomCondition joins parts with each separator in turn, from the loosest to the tightest.
func randomCondition(random *rand.Rand, separators ...string) (string, func(row) bool) {
	if len(separators) == 0 {
		return randomTerm(random)
	}
	text, first := randomCondition(random, separators[1:]...)
	if random.IntN(5) < 3 && separators[0] != "^" || random.IntN(3) == 0 {
		return text, first
	}
	more, second := randomCondition(random, separators...)
	return text + separators[0] + more, func(r row) bool {
		if separators[0] == "^" {
			return first(r) && second(r)
		}
		return first(r) || second(r)
	}
}

func TestIndexedPlansAgreeWithAFullScan(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newRig(t, simulator.Options{})
	r.CreateTable(simulator.NarrowTable("item"))
	randomRow := func() row {
		return row{"sys_updated_on": oneOf(random, modelValues["sys_updated_on"]), "name": oneOf(random, modelValues["name"])}
	}
	for i := range 80 {
		r.Insert("item", randomRow(), simulator.WithID(strconv.Itoa(100+i)))
	}
	for range 3000 {
		r.Update("item", strconv.Itoa(100+random.IntN(80)), randomRow())
		query, matches := randomCondition(random, "^NQ", "^", "^OR")
		want := slices.DeleteFunc(r.Rows("item"), func(candidate row) bool { return !matches(candidate) })
		order := ""
		for _, field := range []string{"sys_id", oneOf(random, modelFields), oneOf(random, modelFields)}[:1+random.IntN(3)] {
			direction := oneOf(random, []int{1, 1, -1})
			slices.SortStableFunc(want, func(a, b row) int { return direction * cmp.Compare(a[field], b[field]) })
			order = map[int]string{1: "^ORDERBY", -1: "^ORDERBYDESC"}[direction] + field + order
		}
		limit, offset := random.IntN(12), random.IntN(3)
		var ids []string
		for _, found := range want[min(offset, len(want)):min(offset+limit, len(want))] {
			ids = append(ids, found["sys_id"])
		}
		got := r.ids("item", "query="+query+order, fmt.Sprint("limit=", limit), fmt.Sprint("offset=", offset))
		count := r.get("table/item", "query="+query, "limit=0").header.Get("X-Total-Count")
		if got != strings.Join(ids, " ") || count != strconv.Itoa(len(want)) {
			t.Fatalf("%s%s: got %s of %s, want %v of %d", query, order, got, count, ids, len(want))
		}
	}
}

func FuzzQuery(f *testing.F) {
	pieces := strings.Split("^ ^ ^^ ^OR ^NQ ^EQ ORDERBY DESC RLQUERY ENDRLQUERY item.owner, owner . name size due sys_id "+
		"sys_class_name = != < >= IN BETWEEN @ , LIKE SAMEAS DYNAMIC INSTANCEOF ISEMPTY tool 10 NULL 2025-03-09 "+
		"javascript: gs.daysAgoStart(1) gs.dateGenerate( ) \xff", " ")
	random := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		var queries strings.Builder
		for range 1000 {
			queries.WriteString(oneOf(random, pieces))
			if random.IntN(8) == 0 {
				queries.WriteByte('\n')
			}
		}
		f.Add(queries.String())
	}
	f.Fuzz(func(t *testing.T, queries string) {
		r := withItems(t, simulator.Options{})
		for query := range strings.SplitSeq(queries, "\n") {
			answer := r.get("table/item", "query="+query, "fields=sys_id", "suppress_pagination_header=true")
			rows := decode[struct{ Result []row }](t, answer.body).Result
			if answer.status != 200 || answer.header.Get("X-Total-Count") != strconv.Itoa(len(rows)) {
				t.Errorf("%q: status %d, %d rows, counted %s", query, answer.status, len(rows), answer.header.Get("X-Total-Count"))
			}
		}
	})
}
