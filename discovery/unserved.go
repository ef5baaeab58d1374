package discovery

import (
	"slices"
	"strings"
)

// unservedColumns are active in a stock dictionary and in no reply, whatever the ACLs.
var unservedColumns = map[string]string{"accumulated_roles": "sys_user"}

// NeverServes reports whether the instance leaves a column out of every row, so that no grant would bring it.
func (t *Table) NeverServes(column string) bool {
	declares := func(table string, ancestors []string, column string) bool {
		owner, ok := unservedColumns[column]
		return ok && (table == owner || slices.Contains(ancestors, owner))
	}
	return declares(t.Name, t.Ancestors, column) || slices.ContainsFunc(t.Members, func(m Member) bool {
		own, ok := strings.CutPrefix(column, m.Prefix+"_")
		return ok && declares(m.Table, m.Ancestors, own)
	})
}
