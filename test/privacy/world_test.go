package privacy

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/nowstream/nowstream/internal/simulator"
)

// Every private value starts with marker and goes on to say where it was planted. Every public one starts with open.
const (
	marker = simulator.SecretMarker
	open   = "OPEN-"
)

type row = simulator.Row

// world is an instance with a private column of every kind, and every way that leads to one.
type world struct {
	*simulator.Instance
	random *rand.Rand
	// private lists the private columns of u_person, and rules the privacy setting.
	private []string
	rules   map[string]string
	// shown are the tables whose display value is private, each with that column.
	shown           [][2]string
	masked, visible string // catalog variables
	set             string // a multi-row set
	serial          int
}

// columns reads "name", "name type" and "name type target". A * before the name marks the display column.
func columns(entries ...string) (all []simulator.Column) {
	for _, entry := range entries {
		words := append(strings.Fields(entry), "", "")
		name, display := strings.CutPrefix(words[0], "*")
		all = append(all, simulator.Column{Name: name, Type: words[1], Reference: words[2], Display: display})
	}
	return all
}

func newWorld(in *simulator.Instance, random *rand.Rand) *world {
	w := &world{
		Instance: in, random: random,
		private: strings.Fields("pin vault badge iban diary email phone birth"),
		rules: map[string]string{
			"u_person.email": "hash", "u_person.phone": "blank", "u_person.birth": "omit", "u_alias.name": "blank", "u_person.released": "publish",
		},
		shown: [][2]string{{"u_key", "code"}, {"u_card", "name"}, {"u_alias", "name"}, {"u_spy", "cover"}, {"u_mole", "cover"}},
	}
	in.Insert("sys_glide_object", row{"name": "u_vault", "scalar_type": "password2"})
	for _, table := range []simulator.Table{
		{Name: "u_person", Extendable: true, Columns: append(columns(
			"*name", "note", "vault u_vault", "badge", "iban", "released", "diary journal_input", "remarks journal_input", "notes journal_list",
			"email email", "phone ph_number", "birth", "later", "gone password2", "boss reference u_person"),
			simulator.Column{Name: "pin", Type: "password2", Default: marker + "default"})},
		{Name: "u_staff", Extends: "u_person", Columns: columns("token glide_encrypted")},
		{Name: "u_key", Columns: columns("*code password", "note")},
		{Name: "u_card", Columns: columns("name", "note")},
		{Name: "u_alias", Columns: columns("*name", "note")},
		{Name: "u_agent", Columns: columns("*name", "note", "cover password2")},
		{Name: "u_spy", Extends: "u_agent"},
		{Name: "u_asset", Columns: columns("*name", "note", "cover password2")},
		{Name: "u_mole", Extends: "u_asset"},
		{Name: "u_ring", Columns: columns("*key reference u_key")},
	} {
		table.Audit = true
		in.CreateTable(table)
	}
	// u_case is not audited, since the masks that its streams put on salary and bonus hold for them alone.
	in.CreateTable(simulator.Table{Name: "u_case", Columns: columns(
		"note", "salary", "bonus", "person reference u_person", "ring reference u_ring", "keys glide_list u_key", "aliases glide_list u_alias",
		"u_key reference u_key", "u_card reference u_card", "u_alias reference u_alias", "u_spy reference u_spy", "u_mole reference u_asset")})
	in.Encrypt("u_person", "badge", simulator.FieldEncryption)
	in.Encrypt("u_person", "diary", simulator.FieldEncryption)
	in.Encrypt("u_person", "released", simulator.FieldEncryption)
	in.Encrypt("u_person", "iban", simulator.EdgeEncryption)
	in.Encrypt("u_card", "name", simulator.EdgeEncryption)
	in.OverrideDisplay("u_spy", "cover")
	in.OverrideDisplay("u_mole", "cover")

	in.CreateVariableTables()
	w.masked = in.Insert("item_option_new", row{"type": simulator.MaskedVariable})
	w.visible = in.Insert("item_option_new", row{"type": "6"})
	w.set = in.Insert("item_option_new_set", row{"internal_name": "rows"})

	view := func(name string, first, second simulator.ViewMember) {
		in.CreateView(simulator.View{Name: name, Members: []simulator.ViewMember{first, second}})
	}
	person := simulator.ViewMember{Table: "u_person", Prefix: "p"}
	view("u_bosses", person, simulator.ViewMember{Table: "u_person", Prefix: "b", Where: "b_sys_id = p_boss"})
	view("u_edits", person, simulator.ViewMember{Table: "sys_audit", Prefix: "a", Where: "a_documentkey = p_sys_id"})
	view("u_answers", simulator.ViewMember{Table: "sc_item_option_mtom", Prefix: "m"},
		simulator.ViewMember{Table: "sc_item_option", Prefix: "o", Where: "o_sys_id = m_sc_item_option"})

	w.private = append(w.private, "gone")
	w.plant()
	w.drop("gone")
	return w
}

func (w *world) value(lead, place string) string {
	w.serial++
	return fmt.Sprint(lead, place, "-", w.serial)
}

func (w *world) drop(column string) {
	w.DropColumn("u_person", column)
	w.private = without(w.private, column)
}

func (w *world) person(class string) row {
	values := row{}
	for _, column := range w.private {
		values[column] = w.value(marker, column)
	}
	for _, column := range []string{"name", "note", "remarks", "released"} {
		values[column] = w.value(open, column)
	}
	if class == "u_staff" {
		values["token"] = w.value(marker, "token")
	}
	return values
}

// plant writes to every private column, in rows that are then edited, deleted or archived.
func (w *world) plant() {
	class := []string{"u_person", "u_staff"}[w.serial%2]
	boss := w.Insert("u_staff", w.person("u_staff"))
	w.Update("u_staff", boss, w.person("u_staff"))
	values := w.person(class)
	values["boss"] = boss
	person := w.Insert(class, values)
	w.Update(class, person, w.person(class))
	w.Delete("u_person", w.Insert("u_person", w.person("u_person")))
	w.Archive("u_person", w.Insert("u_person", w.person("u_person")))

	links := row{"note": w.value(open, "case"), "salary": w.value(marker, "salary"), "bonus": w.value(marker, "bonus"), "person": person}
	for _, shown := range w.shown {
		table, column := shown[0], shown[1]
		values := row{column: w.value(marker, "display-of-"+table), "note": w.value(open, table)}
		links[table] = w.Insert(table, values)
		w.Delete(table, w.Insert(table, values))
	}
	links["keys"], links["aliases"], links["ring"] = links["u_key"], links["u_alias"], w.Insert("u_ring", row{"key": links["u_key"]})
	filed := w.Insert("u_case", links)
	w.Archive("u_case", w.Insert("u_case", links))
	w.plantAnswers(filed, person)
}

func (w *world) plantAnswers(filed, person string) {
	removed := w.Insert("item_option_new", row{"type": simulator.MaskedVariable})
	w.Delete("item_option_new", removed)
	for _, variable := range [][2]string{{w.masked, marker}, {removed, marker + "orphaned-"}, {w.visible, open}} {
		answer := func(table, link string) string {
			id := w.Insert(table, row{link: variable[0], "value": w.value(variable[1], table)})
			w.Update(table, id, row{"value": w.value(variable[1], table)})
			return id
		}
		w.Insert("sc_item_option_mtom", row{"sc_item_option": answer("sc_item_option", "item_option_new")})
		w.Archive("sc_item_option", answer("sc_item_option", "item_option_new"))
		w.Update("question_answer", answer("question_answer", "question"), row{"table_name": "u_case", "table_sys_id": filed})
		cell := answer("sc_multi_row_question_answer", "item_option_new")
		w.Update("sc_multi_row_question_answer", cell, row{"parent_id": person, "variable_set": w.set, "row_index": "1"})
		w.Delete(w.Answer(simulator.Answer{Table: "u_case", RowID: filed, Variable: variable[0], Value: w.value(variable[1], "deleted")}))
	}
}
