package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// Action is what becomes of a value on its way out.
type Action uint8

// The actions, weakest first.
const (
	Publish Action = iota
	Hash
	Blank
	Omit
)

var actionNames = []string{config.Publish, config.MaskHash, config.MaskBlank, config.Omit}

func (a Action) String() string { return actionNames[a] }

// Rule says what becomes of a value, and why. The zero value publishes it.
type Rule struct {
	Action Action
	Why    string
}

// or returns the rule that hides more.
func (r Rule) or(other Rule) Rule {
	if other.Action > r.Action {
		return other
	}
	return r
}

// Privacy is the privacy setting, with the key of its hashes. It must not be changed.
type Privacy struct {
	MaskKey config.Secret
	rules   []columnRule
	// checked is set once the dictionary has been found to hold every column that the rules name.
	checked atomic.Bool
}

type columnRule struct {
	table, column string
	Rule
}

// NewPrivacy takes the rules of a configuration.
func NewPrivacy(cfg *config.Config) *Privacy {
	p := &Privacy{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Privacy)) {
		table, column, _ := strings.Cut(name, ".")
		action := Action(slices.Index(actionNames, cfg.Privacy[name]))
		p.rules = append(p.rules, columnRule{table, column, Rule{action, "a privacy rule covers " + name}})
		if action == Hash {
			p.MaskKey = cfg.Defaults.MaskKey
		}
	}
	return p
}

// Equal reports whether both hide the same values in the same way.
func (p *Privacy) Equal(other *Privacy) bool {
	return p.MaskKey == other.MaskKey && slices.Equal(p.rules, other.rules)
}

// Uses reports whether any rule has that action.
func (p *Privacy) Uses(action Action) bool {
	return slices.ContainsFunc(p.rules, func(r columnRule) bool { return r.Action == action })
}

func (p *Privacy) hides() bool { return p.Uses(Hash) || p.Uses(Blank) || p.Uses(Omit) }

// Privacy returns the rules in force.
func (c *Catalog) Privacy() *Privacy { return c.privacy.Load() }

// SetPrivacy puts rules in force. If they are new, it raises the revision, as a change of the dictionary does.
func (c *Catalog) SetPrivacy(p *Privacy) {
	if c.Privacy().Equal(p) {
		return
	}
	c.readLock <- struct{}{} // so that no table which was built under the old rules is kept afterwards
	defer c.unlock()
	c.privacy.Store(p)
	c.changed()
}

// publishes reports whether a rule lets an encrypted column of a table leave. Unlike the rules that hide,
// it does not reach the table's ancestors, whose rows include those of other classes.
func (c *Catalog) publishes(meta *metadata, table, column string) bool {
	return slices.ContainsFunc(c.Privacy().rules, func(r columnRule) bool {
		return r.Action == Publish && r.column == column && meta.extends(table, r.table)
	})
}

// extends reports whether a table, or the one whose archive it is, is the other or one of its descendants.
func (meta *metadata) extends(table, other string) bool {
	live := func(name string) string { return strings.TrimPrefix(name, archivePrefix) }
	return slices.ContainsFunc(append(meta.lineage(table), meta.lineage(live(table))...), func(class string) bool { return live(class) == live(other) })
}

// ruleOn returns the strongest rule that names a column anywhere in a table's hierarchy, since a table's
// rows include those of its descendants. If the table is unknown, any rule for a column of that name holds.
func (c *Catalog) ruleOn(meta *metadata, table, column string) Rule {
	var rule Rule
	_, known := meta.objects[table]
	for _, r := range c.Privacy().rules {
		if r.column == column && (!known || meta.extends(table, r.table) || meta.extends(r.table, table)) {
			rule = rule.or(r.Rule)
		}
	}
	return rule
}

// userCopies are the columns in which the platform keeps a column of sys_user as text. A name without a table is any table's.
var userCopies = map[string]string{
	"sys_created_by": "user_name", "sys_updated_by": "user_name", "sys_audit.user": "user_name",
	"sys_history_line.user_id": "user_name", "sys_history_line.user_name": "name",
}

// rulesOf returns the rule of each column of a table that has one. Its classes must have been read, and the caller holds readLock.
func (c *Catalog) rulesOf(meta *metadata, table string) map[string]Rule {
	rules := map[string]Rule{}
	var journals Rule
	var lists []string
	for _, class := range meta.lineage(table) {
		for _, e := range c.classes[class].entries {
			rule := rules[e.element].or(c.ruleOn(meta, table, e.element))
			if e.reference != "" && e.referenceKey != "" { // it stores that column of its target in place of the sys_id
				rule = rule.or(c.ruleOn(meta, e.reference, e.referenceKey))
			}
			if source := cmp.Or(userCopies[e.element], userCopies[strings.TrimPrefix(class, archivePrefix)+"."+e.element]); source != "" {
				rule = rule.or(c.ruleOn(meta, "sys_user", source))
			}
			if rule.Action != Publish {
				rules[e.element] = rule
			}
			if e.internalType == "journal_list" {
				lists = append(lists, e.element)
			} else if strings.HasPrefix(e.internalType, "journal") {
				journals = journals.or(rule)
			}
		}
	}
	for _, list := range lists { // it shows the entries of the table's journals
		rules[list] = rules[list].or(journals)
	}
	return rules
}

// applyPrivacy gives the columns of a table or view that has just been built their rules. An omitted column
// becomes a secret. The caller holds readLock.
func (c *Catalog) applyPrivacy(meta *metadata, table *Table) {
	if !c.Privacy().hides() {
		return
	}
	rules := c.rulesOf(meta, table.Name)
	for _, member := range table.Members {
		for column, rule := range c.rulesOf(meta, member.Table) {
			name := member.Prefix + "_" + column
			rules[name] = rules[name].or(rule)
		}
	}
	var kept []Column
	table.omitted = map[string]Rule{}
	for _, column := range table.Columns {
		column.Rule = rules[column.Name]
		if column.Rule.Action == Omit {
			table.omitted[column.Name], table.Secrets = column.Rule, append(table.Secrets, column.Name)
		} else {
			kept = append(kept, column)
		}
	}
	table.Columns, table.Secrets = kept, sortedSet(table.Secrets)
}

// CheckPrivacy refuses a rule that names no column, since it would leave in clear what it was meant to hide.
// Rules that have passed once go on holding when a column is dropped.
func (c *Catalog) CheckPrivacy(ctx context.Context) error {
	p := c.Privacy()
	if len(p.rules) == 0 || p.checked.Load() {
		return nil
	}
	var mistakes []error
	for _, r := range p.rules {
		if err := c.checkRule(ctx, r); problem.IsFatal(err) {
			mistakes = append(mistakes, fmt.Errorf("privacy: %s.%s: %w", r.table, r.column, err))
		} else if err != nil {
			return err
		}
	}
	p.checked.Store(len(mistakes) == 0)
	return errors.Join(mistakes...)
}

func (c *Catalog) checkRule(ctx context.Context, r columnRule) error {
	table, err := c.Table(ctx, r.table)
	if err != nil {
		return err
	}
	_, publishable := table.Column(r.column)
	switch {
	case table.IsView():
		return problem.Usagef("%s is a view", r.table).Remedyf("name the column in the table that holds it; the rule follows it into every view")
	case r.Action == Publish && table.isSecret(r.column):
		return problem.Usagef("the column stays secret, since publish lifts only the default for encrypted columns").Remedyf("remove the rule")
	case publishable || table.isSecret(r.column):
		return nil
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	// An inactive column is in no table, and audit rows still hold its values.
	for _, class := range c.metadata.Load().lineage(r.table) {
		if slices.ContainsFunc(c.classes[class].entries, func(e entry) bool { return e.element == r.column }) {
			return nil
		}
	}
	return unknownColumn(table, []string{r.column}, 0)
}
