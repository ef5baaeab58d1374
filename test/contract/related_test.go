package contract

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// edited returns some of the table's rows that have been saved since their creation, as a list for IN.
func (in *instance) edited() string {
	return strings.Join(append(in.ids("sys_mod_count>0"), "none"), ",")
}

// audited returns audit rows of saves, asked for by documentkey alone.
func (in *instance) audited() []row {
	rows := in.list("sys_audit", "documentkeyIN"+in.edited(), "limit=500",
		"fields=documentkey,fieldname,oldvalue,newvalue,record_checkpoint,internal_checkpoint,sys_created_on")
	return slices.DeleteFunc(rows, func(r row) bool { return r["fieldname"] == "DELETED" || r["fieldname"] == "RECOVERED" })
}

var errNoAudit = fmt.Errorf("%w: no audit row of the table is shown; is it audited, and has the user the role audit_viewer?", errUndecided)

func checkpoints(in *instance) error {
	rows := in.audited()
	if len(rows) == 0 {
		return errNoAudit
	}
	count := func(r row) int {
		n, _ := strconv.Atoi(r["record_checkpoint"]) // anything else counts as 0, and fails below
		return n
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(strings.Compare(a["documentkey"], b["documentkey"]),
			cmp.Compare(len(a["internal_checkpoint"]), len(b["internal_checkpoint"])), strings.Compare(a["internal_checkpoint"], b["internal_checkpoint"]))
	})
	var errs []error
	for i, r := range rows {
		errs = append(errs, demand(r["internal_checkpoint"] != "", "an audit row of %q has no internal_checkpoint", r["documentkey"]),
			demand(count(r) > 0 || r["record_checkpoint"] == "0", "an audit row has the record_checkpoint %q", r["record_checkpoint"]))
		if i == 0 || rows[i-1]["documentkey"] != r["documentkey"] {
			continue
		}
		earlier := rows[i-1]
		errs = append(errs, demand(count(earlier) == count(r) || earlier["internal_checkpoint"] != r["internal_checkpoint"] && count(earlier) < count(r),
			"in the order of internal_checkpoint, the count of %q goes from %d to %d", r["documentkey"], count(earlier), count(r)))
	}
	return cmp.Or(errs...)
}

// auditedValues compares each field's newest audit row, if that is of the row's last save, with the row.
func auditedValues(in *instance) error {
	var errs []error
	rows := map[string]row{}
	for _, r := range in.audited() {
		id := r["documentkey"]
		if rows[id] == nil {
			rows[id] = append(in.list(in.table, "sys_id="+id, "fields="), row{})[0]
		}
		now, shown := rows[id][r["fieldname"]]
		if !shown || r["record_checkpoint"] != rows[id]["sys_mod_count"] || r["oldvalue"] == "JOURNAL FIELD ADDITION" {
			continue
		}
		spelt := r["newvalue"] == now || r["newvalue"] == map[string]string{"true": "1", "false": "0"}[now]
		errs = append(errs, demand(spelt, "the audit spells or cuts %s otherwise: %d characters, and %d in the row", r["fieldname"], len(r["newvalue"]), len(now)))
	}
	if len(errs) == 0 {
		return errNoAudit
	}
	return errors.Join(errs...)
}

func journalEntries(in *instance) error {
	entries := in.list("sys_journal_field", "element_idIN"+in.edited(), "fields=name,element,element_id,value")
	if len(entries) == 0 {
		return fmt.Errorf("%w: no journal entry of the table is shown", errUndecided)
	}
	audit, matched := in.audited(), false
	for _, entry := range entries {
		class := append(in.list(in.table, "sys_id="+entry["element_id"], "fields=sys_class_name"), row{})[0]["sys_class_name"]
		if err := demand(slices.Contains(in.lineage(cmp.Or(class, in.table)), entry["name"]), "an entry has the name %q, which is no class of its row", entry["name"]); err != nil {
			return err
		}
		matched = matched || slices.ContainsFunc(audit, func(r row) bool {
			return r["documentkey"] == entry["element_id"] && r["fieldname"] == entry["element"] && r["newvalue"] == entry["value"]
		})
	}
	return demand(matched || len(audit) == 0, "no entry has an audit row with its text")
}

func (in *instance) lineage(table string) (classes []string) {
	for table != "" && !slices.Contains(classes, table) {
		classes = append(classes, table)
		table = append(in.list("sys_db_object", "name="+table, "fields=super_class.name"), row{})[0]["super_class.name"]
	}
	return classes
}

func relatedIndexes(in *instance) error {
	recent, edited := time.Now().UTC().Add(-10*time.Minute).Format(time.DateTime), in.edited()
	var errs []error
	for _, q := range [][2]string{
		{"sys_audit", "documentkeyIN" + edited + "^sys_created_on>=" + recent + "^ORDERBYsys_created_on^ORDERBYsys_id"},
		{"sys_journal_field", "element_idIN" + edited + "^ORDERBYsys_created_on^ORDERBYsys_id"},
		{"sys_journal_field", "nameIN" + in.table + "^sys_created_on>=" + recent + "^ORDERBYsys_created_on^ORDERBYsys_id"},
		{"sys_attachment", "table_sys_idIN" + edited + "^ORDERBYsys_created_on^ORDERBYsys_id"},
		{"sys_attachment", "table_nameIN" + in.table + "^sys_updated_on>=" + recent + "^ORDERBYsys_updated_on^ORDERBYsys_id"},
	} {
		began := time.Now()
		in.list(q[0], q[1])
		errs = append(errs, demand(time.Since(began) < 10*time.Second, "%s took %s for %.40q", q[0], time.Since(began), q[1]))
	}
	return errors.Join(errs...)
}

func attachedFiles(in *instance) error {
	files := in.list("sys_attachment", "table_name="+in.table+"^size_bytes<1000000", "fields=sys_id,state,size_bytes,hash")
	var errs []error
	for _, file := range files {
		state := file["state"]
		errs = append(errs, demand(slices.Contains([]string{"", "available", "available_conditionally", "pending", "not_available"}, state), "a file has the state %q", state))
		if len(errs) > 3 || state != "" && state != "available" {
			continue
		}
		r := in.send(transport.Request{Path: "/attachment/" + url.PathEscape(file["sys_id"]) + "/file", Header: http.Header{"Accept": {"*/*"}}})
		hashed := file["hash"] == "" || strings.EqualFold(file["hash"], fmt.Sprintf("%x", sha256.Sum256(r.body)))
		errs = append(errs, demand(r.status == http.StatusOK && strconv.Itoa(len(r.body)) == file["size_bytes"] && hashed,
			"a file of %s bytes came as %d, with status %d (its hash agrees: %t)", file["size_bytes"], len(r.body), r.status, hashed))
	}
	if len(files) == 0 {
		return fmt.Errorf("%w: the table has no attachment", errUndecided)
	}
	return errors.Join(errs...)
}
