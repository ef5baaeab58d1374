package discovery

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	auditedProperty = "glide.ui.audit_deleted_tables"
	ignoredProperty = "glide.db.audit.ignore.delete"
)

// defaultProperties hold while sys_properties has no such row. A row replaces the whole list.
var defaultProperties = map[string][]string{
	auditedProperty: strings.Fields("sys_user sys_user_group sys_user_role sys_user_has_role sys_user_grmember sys_group_has_role sys_security_acl_role"),
	ignoredProperty: strings.Fields(`
		cmdb_ci_windows_service cmdb_sam_sw_install cmdb_sam_sw_usage cmdb_software_instance sam_sw_counter_detail sc_cart sc_cart_item
		sys_audit sys_db_cache sys_lucene_block sys_lucene_directory sys_lucene_file sys_mutex sys_trigger sys_user_preference
		wf_activity wf_condition wf_context wf_executing wf_history wf_log wf_transition wf_transition_history`),
}

// deleteAudit holds the settings that keep a class's deletes out of sys_audit_delete.
type deleteAudit struct {
	properties map[string][]string
	// optedOut holds the classes with the attribute no_audit_delete, which spares reading descendants.
	optedOut map[string]bool
}

func (c *Catalog) readDeleteAudit(ctx context.Context) (deleteAudit, error) {
	audit := deleteAudit{properties: maps.Clone(defaultProperties), optedOut: map[string]bool{}}
	err := c.scanOptional(ctx, fieldsOf("sys_properties", "name value"), query.In("name", auditedProperty, ignoredProperty), func(row servicenow.Row) {
		if value := row.Get("value"); value != "" {
			audit.properties[row.Get("name")] = strings.Fields(strings.ReplaceAll(strings.ToLower(value), ",", " "))
		}
	})
	if err != nil {
		return audit, err
	}
	optingOut := query.And(query.Equal("internal_type", "collection"), query.Where("attributes", "LIKE", "no_audit_delete"))
	err = c.scanOptional(ctx, fieldsOf("sys_dictionary", entryFields), optingOut, func(row servicenow.Row) {
		if table, e := parseEntry(row); e.noAuditDelete {
			audit.optedOut[table] = true
		}
	})
	return audit, err
}

// gaps says why some of a table's deletes are not audited and, unless it is the table itself, in which descendants.
func (a deleteAudit) gaps(table *Table, collection entry) (reason string, classes []string) {
	if own := a.reason(table.Name, collection.noAuditDelete); own != "" {
		return "it " + own, nil
	}
	var reasons []string
	for _, class := range table.Descendants {
		if why := a.reason(class, a.optedOut[class]); why != "" {
			classes = append(classes, class)
			reasons = append(reasons, why)
		}
	}
	if len(classes) == 0 {
		return "", nil
	}
	return "each " + strings.Join(sortedSet(reasons), " or "), classes
}

func (a deleteAudit) reason(class string, optedOut bool) string {
	switch {
	case optedOut:
		return "has the attribute no_audit_delete"
	case slices.Contains(a.properties[ignoredProperty], class):
		return "is listed in the property " + ignoredProperty
	case strings.HasPrefix(class, "sys_") && !slices.Contains(a.properties[auditedProperty], class):
		return "is a system table that is missing from the property " + auditedProperty
	}
	return ""
}
