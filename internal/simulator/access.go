package simulator

import "slices"

// Rule takes access away. It covers a table and its descendants.
type Rule struct {
	Table string
	User  string // default: everyone

	Deny        bool                               // requests get 403
	HideRow     func(Record) bool                  // applied after the limit, so the rows still count
	HideColumns []string                           // absent from replies; filtering or sorting on one gets 403
	HideField   func(r Record, column string) bool // absent from some rows only
	FilterRow   func(Record) bool                  // a before-query rule: these rows are neither shown nor counted
}

// Restrict adds a rule until lift is called. The table need not exist yet.
func (in *Instance) Restrict(rule Rule) (lift func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.rules = append(in.rules, &rule)
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.rules = slices.DeleteFunc(in.rules, func(other *Rule) bool { return other == &rule })
	}
}

// DenyTable answers 403 for a table.
func (in *Instance) DenyTable(table string) (lift func()) {
	return in.Restrict(Rule{Table: table, Deny: true})
}

// HideRows is a row ACL.
func (in *Instance) HideRows(table string, hidden func(Record) bool) (lift func()) {
	return in.Restrict(Rule{Table: table, HideRow: hidden})
}

// HideAllRows leaves a table's rows counted and shows none.
func (in *Instance) HideAllRows(table string) (lift func()) {
	return in.HideRows(table, func(Record) bool { return true })
}

// HideColumns is a column ACL.
func (in *Instance) HideColumns(table string, columns ...string) (lift func()) {
	return in.Restrict(Rule{Table: table, HideColumns: columns})
}

// access is the rules that bind one user.
type access []*Rule

func (in *Instance) accessOf(user string) access {
	var rules access
	for _, rule := range in.rules {
		if rule.User == "" || rule.User == user {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (a access) some(t *table, applies func(*Rule) bool) bool {
	for _, rule := range a {
		if t.isA(rule.Table) && applies(rule) {
			return true
		}
	}
	return false
}

func (a access) denies(t *table) bool {
	return t.NoWebService || a.some(t, func(rule *Rule) bool { return rule.Deny })
}

func (a access) hidesRow(r *record) bool {
	return a.some(r.class, func(rule *Rule) bool { return rule.Deny || rule.HideRow != nil && rule.HideRow(Record{r}) })
}

func (a access) filtersRow(r *record) bool {
	return a.some(r.class, func(rule *Rule) bool { return rule.FilterRow != nil && rule.FilterRow(Record{r}) })
}

func (a access) hidesColumn(t *table, c *column) bool {
	return a.some(t, func(rule *Rule) bool { return slices.Contains(rule.HideColumns, c.Name) })
}

func (a access) hidesField(r *record, c *column) bool {
	return a.some(r.class, func(rule *Rule) bool {
		return slices.Contains(rule.HideColumns, c.Name) || rule.HideField != nil && rule.HideField(Record{r}, c.Name)
	})
}

// scope returns the test that the database itself applies to a caller's rows, or nil if there is none.
func (c *call) scope(t *table) func(*record) bool {
	domain := t.byName["sys_domain"]
	if c.user.Domain == "" || c.user.QueryNoDomain && c.flag("sysparm_query_no_domain") {
		domain = nil
	}
	if domain == nil && !slices.ContainsFunc(c.access, func(rule *Rule) bool { return rule.FilterRow != nil }) {
		return nil
	}
	return func(r *record) bool {
		if domain != nil && !slices.Contains([]string{"", "global", c.user.Domain}, domain.of(r)) {
			return false
		}
		return !c.access.filtersRow(r)
	}
}
