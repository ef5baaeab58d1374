package simulator

import (
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The defaults of glide.ui.audit_deleted_tables and glide.db.audit.ignore.delete.
var (
	auditedSystemTables = []string{
		"sys_user", "sys_user_group", "sys_user_role", "sys_user_has_role", "sys_user_grmember", "sys_group_has_role",
		"sys_security_acl_role",
	}
	unauditedTables = []string{
		"cmdb_ci_windows_service", "cmdb_sam_sw_install", "cmdb_sam_sw_usage", "cmdb_software_instance", "sam_sw_counter_detail",
		"sc_cart", "sc_cart_item", "sys_audit", "sys_db_cache", "sys_lucene_block", "sys_lucene_directory", "sys_lucene_file",
		"sys_mutex", "sys_trigger", "sys_user_preference", "wf_activity", "wf_condition", "wf_context", "wf_executing", "wf_history",
		"wf_log", "wf_transition", "wf_transition_history",
	}
)

func (t *table) auditsDeletes() bool {
	if strings.HasPrefix(t.Name, "sys_") && !slices.Contains(auditedSystemTables, t.Name) {
		return false
	}
	return !t.NoAuditDelete && !slices.Contains(unauditedTables, t.Name)
}

// addFor inserts a row that a change causes, stamped like the change.
func (in *Instance) addFor(c *change, tableName string, values Row) string {
	return in.add(tableName, values, WithTime(c.at), WithUser(c.user))
}

func (in *Instance) writeJournal(c *change) {
	for _, element := range slices.Sorted(maps.Keys(c.journal)) {
		in.addFor(c, "sys_journal_field", Row{
			"name": c.next.class.Name, "element": element, "element_id": c.next.id(), "value": c.journal[element],
		})
	}
}

func (in *Instance) audit(c *change) {
	class := c.subject().class
	switch {
	case c.next == nil && class.auditsDeletes():
		in.addFor(c, "sys_audit_delete", Row{
			"tablename": class.Name, "documentkey": c.old.id(), "display_value": c.old.displayValue(), "payload": rowXML(c.old),
		})
		in.auditField(c, "DELETED", "DELETED", "DELETED", "-1")
	case c.recovered:
		in.auditField(c, "RECOVERED", "RECOVERED", "RECOVERED", "-1")
	case c.old != nil && c.next != nil && class.Audit:
		// Its encoding is not documented, beyond being a timestamp.
		in.checkpoints++
		c.checkpoint = fmt.Sprintf("%011x%07x", c.at.UnixMilli(), in.checkpoints)
		if c.auditDelay > 0 {
			c.auditing = in.Begin()
		}
		for _, column := range class.columns {
			old, next := c.old.get(column.Name), column.of(c.next)
			if entry, written := c.journal[column.Name]; written {
				old, next = "JOURNAL FIELD ADDITION", entry
			}
			audited := !strings.HasPrefix(column.Name, "sys_") || column.slot == classSlot
			if old != next && audited && !in.isFieldEncrypted(class, column.Name) {
				in.auditEdit(c, column, old, next)
			}
		}
	}
}

func (in *Instance) auditField(c *change, field, old, next, checkpoint string) string {
	return in.add("sys_audit", Row{
		"tablename": c.subject().class.Name, "documentkey": c.subject().id(), "fieldname": field, "oldvalue": old,
		"newvalue": next, "user": c.user, "record_checkpoint": checkpoint, "internal_checkpoint": c.checkpoint,
	}, WithTime(c.at), WithUser(c.user), InTransaction(c.auditing), CommitAfter(c.auditDelay))
}

func (in *Instance) auditEdit(c *change, column *column, old, next string) {
	update := c.next.own[modCountSlot]
	auditID := in.auditField(c, column.Name, old, next, update)
	var set string
	if sets := in.find("sys_history_set", "id", c.next.id()); len(sets) > 0 {
		set = sets[0].id()
	} else {
		set = in.addFor(c, "sys_history_set", Row{"id": c.next.id(), "table": c.next.class.Name})
	}
	in.addFor(c, "sys_history_line", Row{
		"set": set, "field": column.Name, "label": column.Label, "old": old, "new": next, "old_value": old, "new_value": next,
		"type": "audit", "update": update, "update_time": Timestamp(c.at), "user_name": c.user, "audit_sysid": auditID,
	})
}

// rowXML holds every column, secret ones too, which is what makes it dangerous to publish.
func rowXML(r *record) string {
	var text strings.Builder
	text.WriteString(`<?xml version="1.0" encoding="UTF-8"?><` + r.class.Name + ">")
	for _, c := range r.class.columns {
		text.WriteString("<" + c.Name + ">")
		_ = xml.EscapeText(&text, []byte(c.of(r))) // a Builder never fails
		text.WriteString("</" + c.Name + ">")
	}
	text.WriteString("</" + r.class.Name + ">")
	return text.String()
}
