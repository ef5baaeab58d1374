package soak

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

const (
	tasks           = "task"
	taskTopic       = "servicenow." + tasks
	catalogLookback = 2 * time.Minute
	// seedsPerCatalogSeed shares -seeds with TestSoak.
	seedsPerCatalogSeed = 12
)

// TestCatalogSoak edits rows of many classes and their answers, under crashes and faults, while classes come and rows change theirs.
// No full pass runs, so the polls and sweeps alone must leave each row with its own columns and its answers.
func TestCatalogSoak(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(1, *seeds/seedsPerCatalogSeed); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			rig.Run(t, sandbox.Options{Instance: InstanceOptions(uint64(seed), time.Second)}, func(r *rig.Rig) {
				c := &catalog{
					virtualSite: &virtualSite{Rig: r, workers: map[string]*rig.Worker{}}, random: rand.New(rand.NewPCG(uint64(seed), 3)),
					variables: map[string]string{}, answers: map[answerKey]*answerRecord{}, done: map[string]int{},
				}
				c.storm()
				c.judge()
			})
			if t.Failed() {
				t.Logf("run it again with: go test ./test/soak -run CatalogSoak -first %d -seeds 1 -count 20", seed)
			}
		})
	}
}

// catalog works on rows and answers. Each value is a new, higher number, so an answer that goes back in time shows.
type catalog struct {
	*virtualSite
	random *rand.Rand
	yaml   string

	classes, rows []string
	// variables holds ids by name, and set is the id of the multi-row set.
	variables map[string]string
	set       string
	answers   map[answerKey]*answerRecord
	live      []answerKey
	serial    int
	done      map[string]int
}

// answerKey has an index for a cell of the set.
type answerKey struct {
	row, variable string
	index         int
}

// answerRecord has no value once it is deleted.
type answerRecord struct{ table, id, value string }

var (
	plainVariables = []string{"a", "b", "c", "masked"}
	cellVariables  = []string{"x", "masked_cell"}
)

func (c *catalog) chance(percent int) bool { return c.random.IntN(100) < percent }

func (c *catalog) upTo(limit time.Duration) time.Duration {
	return time.Duration(1 + c.random.Int64N(int64(limit)))
}

func (c *catalog) oneOf(choices []string) string { return choices[c.random.IntN(len(choices))] }

func (c *catalog) next() string {
	c.serial++
	return strconv.Itoa(c.serial)
}

func (c *catalog) prepare() {
	c.Instance.CreateTable(simulator.Table{Name: tasks, Extendable: true, Columns: []simulator.Column{{Name: "number"}, {Name: "state"}}})
	c.Instance.CreateVariableTables()
	c.classes, c.set = []string{tasks, "sc_req_item", "sc_req_item"}, c.Instance.Insert("item_option_new_set", simulator.Row{"internal_name": "set"})
	for _, name := range slices.Concat(plainVariables, cellVariables) {
		kind := "6"
		if strings.HasPrefix(name, "masked") {
			kind = simulator.MaskedVariable
		}
		c.variables[name] = c.Instance.Insert("item_option_new", simulator.Row{"name": name, "type": kind})
	}
	c.addClass()
	for range 15 {
		c.insert()
		c.answer(nil)
		c.answer(nil)
	}
}

func (c *catalog) storm() {
	c.prepare()
	time.Sleep(c.upTo(2 * catalogLookback))
	c.yaml = fmt.Sprintf("kafka: {partitions: 3, state_partitions: %d}\nservicenow: {timeout: 15s, max_connections: %d}\n"+
		"streams: [{table: %s, children: true, variables: true, lookback: %s, sweep_interval: 30s, page_size: %d}]\n",
		StatePartitions, 1+c.random.IntN(4), tasks, catalogLookback, 5+c.random.IntN(40))
	ids := []string{"a", "b"}[:1+c.random.IntN(2)]
	for _, id := range ids {
		c.Start(id, c.yaml, nil)
	}
	for step := range 240 {
		c.work(step)
		switch id := c.oneOf(ids); {
		case step%60 == 3:
			c.workers[id].Crash()
			c.Start(id, c.yaml, nil)
		case c.chance(4):
			fault := replyFaults[c.random.IntN(len(replyFaults))]
			fault.Times, fault.Probability = 1+c.random.IntN(6), 0.5
			if fault.Kind != simulator.Unauthorized {
				c.Instance.Inject(fault)
			}
		case c.chance(1):
			faults := slices.DeleteFunc(c.faults(), func(f Fault) bool { return f.Name == "compaction" })
			faults[c.random.IntN(len(faults))].Start(c.random)
		}
		c.revive()
		if c.chance(66) {
			time.Sleep(c.upTo(3 * time.Second))
		}
	}
	c.Instance.ClearFaults()
	c.Instance.CommitAll()
}

func (c *catalog) revive() {
	for _, id := range slices.Sorted(maps.Keys(c.workers)) {
		if ended, _ := c.workers[id].Ended(); ended {
			c.Start(id, c.yaml, nil)
		}
	}
}

func (c *catalog) work(step int) {
	var options []simulator.WriteOption
	if c.chance(20) {
		options = append(options, simulator.CommitAfter(c.upTo(catalogLookback*3/4)))
		c.done["late commit"]++
	}
	id := c.oneOf(c.rows)
	switch roll := c.random.IntN(100); {
	case step%40 == 20:
		c.addClass()
		c.insertInto(c.classes[len(c.classes)-1])
	case roll < 8:
		c.insert()
	case roll < 11 && len(c.rows) > 10:
		c.Instance.Delete(tasks, id, options...)
		c.rows = slices.DeleteFunc(c.rows, func(other string) bool { return other == id })
	case roll < 22:
		c.Instance.Reclassify(tasks, id, c.oneOf(c.classes))
		c.done["class change"]++
	case roll < 40:
		class := c.Instance.Get(tasks, id)["sys_class_name"]
		c.Instance.Update(class, id, c.values(class), options...)
	case roll < 65 || len(c.live) == 0:
		c.answer(options)
	case roll < 88:
		key := c.live[c.random.IntN(len(c.live))]
		a := c.answers[key]
		a.value = c.answerTo(key.variable)
		c.Instance.Update(a.table, a.id, simulator.Row{"value": a.value}, options...)
		c.done["edited answer"]++
	default:
		c.removeAnswer(options)
	}
}

func (c *catalog) addClass() {
	class := fmt.Sprint("u_class_", len(c.classes))
	c.Instance.CreateTable(simulator.Table{Name: class, Extends: c.oneOf(c.classes), Columns: []simulator.Column{
		{Name: "own_" + class}, {Name: "pin_" + class, Type: "password2"},
	}})
	c.classes = append(c.classes, class)
}

func (c *catalog) values(class string) simulator.Row {
	values := simulator.Row{"state": c.next()}
	for _, column := range c.Instance.Columns(class) {
		if strings.HasPrefix(column.Name, "own_") {
			values[column.Name] = c.next()
		} else if strings.HasPrefix(column.Name, "pin_") {
			values[column.Name] = simulator.SecretMarker
		}
	}
	return values
}

func (c *catalog) insert() { c.insertInto(c.oneOf(c.classes)) }

func (c *catalog) insertInto(class string) {
	c.rows = append(c.rows, c.Instance.Insert(class, c.values(class)))
}

func (c *catalog) answerTo(variable string) string {
	if strings.HasPrefix(variable, "masked") {
		return simulator.SecretMarker + c.next()
	}
	return c.next()
}

// answer gives no variable a second answer in a row, since a late delete of the first would leave two for a while.
func (c *catalog) answer(options []simulator.WriteOption) {
	key := answerKey{row: c.oneOf(c.rows), variable: c.oneOf(plainVariables)}
	a := simulator.Answer{Table: c.Instance.Get(tasks, key.row)["sys_class_name"], RowID: key.row}
	if c.chance(35) {
		key.variable, key.index = c.oneOf(cellVariables), 1+c.random.IntN(3)
		a.Set, a.Index = c.set, key.index
	}
	if c.answers[key] == nil {
		a.Variable, a.Value = c.variables[key.variable], c.answerTo(key.variable)
		table, id := c.Instance.Answer(a, options...)
		c.answers[key], c.live = &answerRecord{table, id, a.Value}, append(c.live, key)
	}
}

// removeAnswer deletes an item's option, its link or both.
func (c *catalog) removeAnswer(options []simulator.WriteOption) {
	i := c.random.IntN(len(c.live))
	a, unlinked := c.answers[c.live[i]], false
	for _, link := range c.Instance.Rows("sc_item_option_mtom") {
		if link["sc_item_option"] == a.id && c.chance(66) {
			unlinked = c.Instance.Delete("sc_item_option_mtom", link["sys_id"], options...)
		}
	}
	if !unlinked || c.chance(50) {
		c.Instance.Delete(a.table, a.id, options...)
	}
	a.value, c.live = "", slices.Delete(c.live, i, i+1)
	c.done["deleted answer"]++
}

// answerMap is a message's variables.
type answerMap struct {
	A, B, C string
	Set     []struct{ X string }
}

func (c *catalog) wantedAnswers(id string) (want answerMap) {
	value := func(variable string, index int) string {
		if a := c.answers[answerKey{id, variable, index}]; a != nil {
			return a.value
		}
		return ""
	}
	want.A, want.B, want.C = value("a", 0), value("b", 0), value("c", 0)
	for index := 1; index <= 3; index++ {
		if x := value("x", index); x != "" {
			want.Set = append(want.Set, struct{ X string }{x})
		}
	}
	return want
}

func (c *catalog) answersIn(m rig.Message) (got answerMap) {
	decoder := json.NewDecoder(strings.NewReader(m.Fields()["variables"]))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&got); err != nil {
		c.T.Fatalf("%v: %s", err, m.Raw)
	}
	return got
}

func (c *catalog) findings() []string {
	var rows []simulator.Row
	for _, row := range c.Instance.Rows(tasks) {
		rows = append(rows, c.Instance.Get(row["sys_class_name"], row["sys_id"]))
	}
	messages := c.Messages(taskTopic)
	// A changed answer repeats the rest of its row.
	findings := rig.Judgement{Repeats: true, Ignore: []string{"variables"}}.Findings(messages, c.Instance.History(tasks), rows)
	last, highest := map[string]rig.Message{}, map[string]int{}
	for _, m := range messages {
		previous := last[m.ID()]
		last[m.ID()] = m
		if m.Raw == nil {
			continue
		}
		if bytes.Equal(m.Raw, previous.Raw) || m.Key != m.ID() || m.Headers["table_name"] != m.Fields()["sys_class_name"] {
			findings = append(findings, fmt.Sprintf("repeated, or under another key or class: %v %s", m.Headers, m.Raw))
		}
		got := c.answersIn(m)
		for name, value := range map[string]string{"a": got.A, "b": got.B, "c": got.C} {
			n, err := strconv.Atoi(value)
			if err == nil && n < highest[m.ID()+name] {
				findings = append(findings, fmt.Sprintf("the answer to %s went back from %d: %s", name, highest[m.ID()+name], m.Raw))
			}
			highest[m.ID()+name] = max(highest[m.ID()+name], n)
		}
	}
	for _, row := range rows {
		if m, want := last[row["sys_id"]], c.wantedAnswers(row["sys_id"]); m.Raw != nil && !reflect.DeepEqual(c.answersIn(m), want) {
			findings = append(findings, fmt.Sprintf("the answers should be %+v: %s", want, m.Raw))
		}
	}
	return findings
}

func (c *catalog) judge() {
	healed := c.Instance.Now().Add(time.Second)
	c.Until(30*time.Minute, "catching up", func() bool {
		time.Sleep(10 * time.Second)
		c.revive()
		stored, err := c.OffsetStore().Cursor(tasks)
		return err == nil && stored.CaughtUp.After(healed)
	})
	if findings := c.findings(); len(findings) > 0 {
		c.T.Error(summary(findings))
	}
	if letters := c.Messages("nowstream.dead-letters"); len(letters) > 0 || strings.Contains(c.Logs(), simulator.SecretMarker) {
		c.T.Errorf("a secret is in the log, or there are dead letters: %q", letters)
	}
	for _, kind := range []string{"late commit", "class change", "edited answer", "deleted answer"} {
		if c.done[kind] == 0 {
			c.T.Errorf("there was no %s", kind)
		}
	}
}
