package discovery

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Candidate is a table and whether it is worth replicating.
type Candidate struct {
	Name     string `json:"name"`
	Included bool   `json:"included"`
	Reason   string `json:"reason"` // why it is left out, or kept against a rule; otherwise empty
}

var prefixRules = []struct{ kind, prefixes string }{
	{"core internals", "v_ ts_ imp_ ecc_ wf_ sh$ bin_ var_ gs_"},
	{"analytics and AI", "pa_ ua_ ml_ ais_ promin_ di_"},
	{"technical modules", "sa_ sla_ atf_ cxs_ automation_ ids_"},
	{"legacy and administration", "pf_ clone_ upgrade_ rollback_ expert_ dscy_"},
	{"system tables", "sys_"},
}

var keptSystemTables = strings.Fields(`
	sys_user sys_user_group sys_user_grmember sys_user_role sys_user_has_role sys_choice sys_company sys_domain
	sys_location sys_journal_field`)

// Discover lists the instance's tables as they are now, sorted by name. Views are not among them.
func (c *Catalog) Discover(ctx context.Context) ([]Candidate, error) {
	if err := c.lock(ctx); err != nil {
		return nil, err
	}
	defer c.unlock()
	if err := c.loadMetadata(ctx); err != nil {
		return nil, err
	}
	meta := c.metadata.Load()
	candidates := make([]Candidate, 0, len(meta.objects))
	for _, name := range slices.Sorted(maps.Keys(meta.objects)) {
		candidates = append(candidates, meta.judge(name))
	}
	return candidates, nil
}

func (meta *metadata) judge(name string) Candidate {
	leftOut := func(reason string) Candidate { return Candidate{Name: name, Reason: reason} }
	if !meta.objects[name].webServices {
		return leftOut("web service access (ws_access) is off")
	}
	if slices.Contains(keptSystemTables, name) {
		return Candidate{Name: name, Included: true, Reason: "a system table that holds business data"}
	}
	lineage := meta.lineage(name)
	if slices.Contains(lineage, "sys_metadata") {
		return leftOut("belongs to the sys_metadata hierarchy (configuration)")
	}
	if rotated := meta.rotatedAmong(lineage); rotated != "" {
		return leftOut("belongs to the hierarchy of the rotated table " + rotated)
	}
	for _, rule := range prefixRules {
		for prefix := range strings.FieldsSeq(rule.prefixes) {
			if strings.HasPrefix(name, prefix) {
				return leftOut("has the prefix " + prefix + " (" + rule.kind + ")")
			}
		}
	}
	return Candidate{Name: name, Included: true}
}
