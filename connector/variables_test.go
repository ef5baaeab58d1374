package connector_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nowstream/nowstream/internal/simulator"
	"github.com/nowstream/nowstream/internal/simulator/sandbox"
	"github.com/nowstream/nowstream/test/rig"
)

const requested = "sc_req_item"

// shop is an instance with a catalog, whose streams publish to the usual topic.
type shop struct {
	*rig.Rig
	// variables holds ids by name, and set is that of the multi-row set parts.
	variables map[string]string
	set       string
	// at makes what is written look old until a worker has started.
	at []simulator.WriteOption
}

func withShop(t *testing.T, test func(s *shop)) {
	t.Helper()
	rig.Run(t, sandbox.Options{}, func(r *rig.Rig) {
		r.Instance.CreateTable(simulator.Table{Name: "task", Extendable: true, Columns: []simulator.Column{{Name: "number"}, {Name: "state"}}})
		r.Instance.CreateVariableTables()
		time.Sleep(offTick)
		s := &shop{Rig: r, variables: map[string]string{}, at: []simulator.WriteOption{ago(r, time.Hour)}}
		for name, kind := range map[string]string{"model": "5", "why": "2", "pin": simulator.MaskedVariable, "box": "19", "part": "6", "count": "6"} {
			s.variables[name] = r.Instance.Insert("item_option_new", row{"name": name, "type": kind}, s.at...)
		}
		s.set = r.Instance.Insert("item_option_new_set", row{"internal_name": "parts"}, s.at...)
		test(s)
	})
}

func (s *shop) settings(table string, more ...string) string {
	return "streams: [{" + strings.Join(append([]string{"table: " + table, "name: u_item", "topic: " + topic, "variables: true"}, more...), ", ") + "}]"
}

func (s *shop) start(table string, more ...string) *rig.Worker {
	w := s.Start(s.settings(table, more...))
	s.at = nil
	time.Sleep(10 * time.Second)
	return w
}

func (s *shop) order(class string) string { return s.Instance.Insert(class, nil, s.at...) }

// answer returns the table and id of the record that holds the value. With an index, it is a cell of parts.
func (s *shop) answer(id, variable, value string, index ...int) (table, answer string) {
	a := simulator.Answer{Table: s.Instance.Get("task", id)["sys_class_name"], RowID: id, Variable: s.variables[variable], Value: value}
	if index != nil {
		a.Set, a.Index = s.set, index[0]
	}
	return s.Instance.Answer(a, s.at...)
}

// expect compares a row's variables, in which ' stands for ".
func (s *shop) expect(id, want string) {
	s.T.Helper()
	if got := lastOf(s.Rig, id).Fields()["variables"]; got != strings.ReplaceAll(want, "'", `"`) {
		s.T.Fatalf("the variables are %s, want %s", got, want)
	}
}

func (s *shop) afterAPoll(id, want string) {
	s.T.Helper()
	time.Sleep(6 * time.Second)
	s.expect(id, want)
}

func TestARowHasItsAnswers(t *testing.T) {
	withShop(t, func(s *shop) {
		item, produced, bare := s.order(requested), s.order("task"), s.order(requested)
		for _, id := range []string{item, produced} {
			for variable, value := range map[string]string{"model": `15" & more`, "why": "", "pin": simulator.SecretMarker, "box": "", "part": ""} {
				s.answer(id, variable, value)
			}
			s.answer(id, "part", "cable", 10)
			s.answer(id, "part", "dock", 9)
			s.answer(id, "count", "2", 9)
			s.answer(id, "pin", simulator.SecretMarker, 9)
		}
		// Names may be missing or taken, and another table may have a row with the same id.
		s.variables["nameless"] = s.Instance.Insert("item_option_new", row{"type": "6"}, simulator.WithID("n1"))
		s.variables["twin"] = s.Instance.Insert("item_option_new", row{"type": "6", "name": "model"}, simulator.WithID("z1"))
		odd := s.order(requested)
		for _, variable := range []string{"twin", "nameless", "model"} {
			s.answer(odd, variable, variable)
		}
		s.Instance.Answer(simulator.Answer{Table: "question", RowID: odd, Variable: s.variables["why"], Value: "another's"}, s.at...)

		s.CatchUp(s.settings("task", "children: true"))
		expectMessages(s.Rig, 4)
		for _, id := range []string{item, produced} {
			s.expect(id, `{'model':'15\' & more','parts':[{'count':'2','part':'dock'},{'part':'cable'}],'why':''}`)
		}
		s.expect(bare, "{}")
		s.expect(odd, "{'model':'model','model_z1':'twin','n1':'nameless'}")
	})
}

func TestAChangedAnswerPublishesItsRowAgain(t *testing.T) {
	for _, class := range []string{requested, "task"} {
		t.Run(class, func(t *testing.T) {
			withShop(t, func(s *shop) {
				in, id, outside := s.Instance, s.order(class), s.Instance.Insert(class, row{"state": "closed"}, s.at...)
				answers, model := s.answer(id, "model", "a")
				_, pin := s.answer(id, "pin", simulator.SecretMarker)
				cells, cell := s.answer(id, "part", "dock", 1)
				w := s.start(class, "filter: state!=closed^ORstateISEMPTY", "changed_only: true")

				in.Update(answers, model, row{"value": "b"})
				s.afterAPoll(id, "{'model':'b','parts':[{'part':'dock'}]}")
				in.Update(cells, cell, row{"value": "hub"})
				s.afterAPoll(id, "{'model':'b','parts':[{'part':'hub'}]}")
				in.Delete(cells, cell)
				s.afterAPoll(id, "{'model':'b'}")
				_, why := s.answer(id, "why", "new")
				s.afterAPoll(id, "{'model':'b','why':'new'}")
				in.Delete(answers, why)
				s.afterAPoll(id, "{'model':'b'}")

				// None of these changes a message.
				in.Update(answers, pin, row{"value": simulator.SecretMarker + "2"})
				in.Update(answers, model, row{"value": "b"})
				s.answer(outside, "model", "x")
				time.Sleep(6 * time.Second)

				in.Update(answers, model, row{"value": "late"}, simulator.CommitAfter(20*time.Second))
				time.Sleep(90 * time.Second)
				s.expect(id, "{'model':'late'}")

				w.Crash()
				if class == requested {
					answers = "sc_item_option_mtom"
					links := in.Rows(answers)
					model = links[slices.IndexFunc(links, func(link row) bool { return link["sc_item_option"] == model })]["sys_id"]
				}
				in.Delete(answers, model)
				time.Sleep(15 * time.Minute)
				s.CatchUp(s.settings(class, "filter: state!=closed^ORstateISEMPTY", "changed_only: true"))
				s.expect(id, "{}")
				expectMessages(s.Rig, 8)
			})
		})
	}
}

func TestAVariableThatTurnsMaskedLeavesNoMore(t *testing.T) {
	withShop(t, func(s *shop) {
		id := s.order(requested)
		s.answer(id, "model", "a")
		s.answer(id, "why", "private from now on")
		s.start(requested, "envelope: debezium")
		s.Instance.Update("item_option_new", s.variables["why"], row{"type": simulator.MaskedVariable})
		time.Sleep(6 * time.Second)
		expectMessages(s.Rig, 2)
		if raw := string(lastOf(s.Rig, id).Raw); strings.Contains(raw, "private") || !strings.Contains(raw, `{"model":"a"}`) {
			s.T.Fatalf("the row is now %s", raw)
		}
	})
}

func TestAnswersFollowMasksAndPrivacyRules(t *testing.T) {
	withShop(t, func(s *shop) {
		id := s.order(requested)
		s.answer(id, "model", "a")
		s.answer(id, "why", "b")
		s.answer(id, "part", "c", 1)
		s.answer(id, "count", "d", 1)
		s.CatchUp(s.settings(requested, "fields: [number]", "values: raw", "mask: {variables.model: blank}", "exclude_fields: [variables.count]"))
		s.expect(id, "{'model':'','parts':[{'part':'c'}],'why':'b'}")

		s.CatchUp("defaults: {mask_key: k}\nprivacy: {sc_item_option.value: hash}\n" + s.settings(requested, "exclude_fields: [variables.parts, variables.model]"))
		if got := lastOf(s.Rig, id).Fields()["variables"]; len(got) != len(`{"why":""}`)+64 {
			s.T.Fatalf("hashed by a rule: %s", got)
		}
		s.CatchUp("privacy: {sc_item_option.value: omit}\n" + s.settings(requested))
		s.expect(id, "{'parts':[{'count':'d','part':'c'}]}")
		s.Instance.Encrypt("sc_multi_row_question_answer", "value", simulator.FieldEncryption)
		s.CatchUp(s.settings(requested))
		s.expect(id, "{'model':'a','why':'b'}")

		for setting, says := range map[string]string{
			"mask: {variables.modell: blank}": `has the name "modell"`, "key_field: variables.model": "cannot be used here", "headers: [variables]": "cannot be used here",
		} {
			expectError(s.Rig, s.Once(s.settings(requested, setting)), says)
		}
	})
}

func TestLostAccessToAnswersPublishesNoRowWithoutThem(t *testing.T) {
	for _, hidden := range []string{"sc_item_option_mtom", "sc_item_option", "question"} {
		t.Run(hidden, func(t *testing.T) {
			withShop(t, func(s *shop) {
				id := s.order(requested)
				s.answer(id, "model", "a")
				w := s.start(requested)
				lift := s.Instance.HideAllRows(hidden)
				s.Instance.Update(requested, id, row{"state": "2"})
				time.Sleep(10 * time.Second)
				if status := w.Status(table); status.State != "FAILED" || !strings.Contains(status.Remedy, "read access to the rows of") {
					s.T.Fatalf("status: %+v", status)
				}
				lift()
				s.Until(30*time.Minute, "the edit's message", func() bool { return len(s.Messages(topic)) > 1 })
				s.expect(id, "{'model':'a'}")
				expectMessages(s.Rig, 2)
			})
		})
	}
}

func TestADeletedAnswerWhoseRowIsUnknownBringsTheFullPassForward(t *testing.T) {
	withShop(t, func(s *shop) {
		id := s.order("task")
		answers, model := s.answer(id, "model", "a")
		s.Instance.HideColumns("sys_audit_delete", "payload")
		w := s.start("task")
		s.Instance.Delete(answers, model)
		s.Until(3*time.Minute, "the row's update", func() bool { return len(s.Actions(topic, id)) == 2 })
		expectWarning(s.Rig, w, "only a full pass finds deleted answers", "sys_audit_delete.payload")
		s.expect(id, "{}")
		if origin := lastOf(s.Rig, id).Headers["nowstream.origin"]; origin != "reconcile" {
			s.T.Errorf("the origin is %s", origin)
		}
	})
}

func TestAnAnswerThatCannotBeRenderedHoldsUpNoOtherRow(t *testing.T) {
	withShop(t, func(s *shop) {
		sound, spoilt := s.order("task"), s.order("task")
		s.answer(sound, "model", "a")
		answers, broken := s.answer(spoilt, "model", "b")
		poison := s.Instance.Inject(simulator.Fault{Kind: simulator.PoisonRow, Table: answers, IDs: []string{broken}})
		s.start("task")
		s.Until(5*time.Minute, "a dead letter", func() bool { return len(s.Messages("nowstream.dead-letters")) == 1 })
		expectFired(s.Rig, poison)
		s.expect(sound, "{'model':'a'}")
		expectActions(s.Rig, spoilt)

		s.Instance.Update(answers, broken, row{"value": "c"})
		s.answer(sound, "why", "d")
		s.Until(5*time.Minute, "the other row's update", func() bool { return len(s.Actions(topic, sound)) == 2 })
	})
}

func TestVariablesCostFewRequests(t *testing.T) {
	requestsIn := func(s *shop, d time.Duration) int {
		s.Instance.ResetCounters()
		time.Sleep(d)
		return s.Instance.Counters().Requests
	}
	var plain int
	withShop(t, func(s *shop) {
		s.order(requested)
		s.Start("streams: [{table: " + requested + "}]")
		time.Sleep(70 * time.Second)
		plain = requestsIn(s, 2*time.Minute)
	})
	withShop(t, func(s *shop) {
		s.answer(s.order(requested), "model", "a")
		s.start("task", "children: true", "with: [journal, changes, attachments]")
		time.Sleep(time.Minute)
		// There are 24 polls, so one more request in each would show.
		quiet := requestsIn(s, 2*time.Minute)
		if s.T.Logf("%d requests in two quiet minutes, and %d for a plain stream", quiet, plain); quiet > plain+12 {
			s.T.Fail()
		}
	})
	withShop(t, func(s *shop) {
		const items = 90
		var options []string
		for i := range items {
			_, option := s.answer(s.order(requested), "model", fmt.Sprint(i))
			options = append(options, option)
		}
		s.start(requested)
		for _, option := range options {
			s.Instance.Update("sc_item_option", option, row{"value": "changed"})
		}
		busy := requestsIn(s, 5*time.Second)
		if s.T.Logf("%d requests for %d changed rows", busy, items); busy > items/3 {
			s.T.Fail()
		}
		expectMessages(s.Rig, 2*items)
		s.Instance.ResetCounters()
		time.Sleep(2 * time.Minute)
		if again := slices.ContainsFunc(s.Instance.Requests(), func(r simulator.Request) bool { return strings.Contains(r.URL, "request_itemIN") }); again {
			s.T.Error("the sweeps read the same rows' answers again")
		}
	})
}

func TestAnEditOfAMaskedVariablePublishesNoHistory(t *testing.T) {
	withShop(t, func(s *shop) {
		old, edited := s.order(requested), s.order(requested)
		s.answer(old, "pin", simulator.SecretMarker)
		answers, model := s.answer(edited, "model", "a")
		s.start(requested, "mode: incremental")
		s.Instance.Update("item_option_new", s.variables["pin"], row{"name": "code"})
		s.Instance.Update(answers, model, row{"value": "b"})
		s.afterAPoll(edited, "{'model':'b'}")
		expectActions(s.Rig, old)
	})
}

func TestAnAnswerThatNamesAClassTheWorkerHasNotHeardOfArrives(t *testing.T) {
	withShop(t, func(s *shop) {
		id := s.order("task")
		s.start("task")
		s.Instance.CreateTable(simulator.Table{Name: "u_new", Extends: "task"})
		s.Instance.Answer(simulator.Answer{Table: "u_new", RowID: id, Variable: s.variables["why"], Value: "because"})
		time.Sleep(5 * time.Minute)
		if got := s.Compacted(topic)[id].Fields()["variables"]; got != `{"why":"because"}` {
			t.Errorf("the variables are %s", got)
		}
	})
}
