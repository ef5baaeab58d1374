package contract

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// slowSearch is far more than a search by index takes, and far less than the instance's quota.
const slowSearch = 10 * time.Second

func dictionaryClasses(in *instance) error {
	const ofClass = "^sys_class_name=sys_dictionary"
	columns := func(query string) []string {
		return idsOf(in.list("sys_dictionary", query+"^ORDERBYsys_id", "limit=5000"))
	}
	verdict := same("name="+in.table+ofClass, columns("name="+in.table+ofClass), columns("name="+in.table))
	for _, variable := range in.list("sys_dictionary", "nameSTARTSWITHvar__m_", "limit=1") {
		verdict = errors.Join(verdict, same("a flow variable"+ofClass, columns("sys_id="+variable["sys_id"]+ofClass), nil))
	}
	return verdict
}

func dictionaryIndexes(in *instance) error {
	var verdict error
	recent := "sys_updated_on>=" + time.Now().UTC().Add(-10*time.Minute).Format(time.DateTime) + "^ORDERBYsys_updated_on^ORDERBYsys_id"
	for _, query := range []string{recent, "internal_typeINglide_encrypted,password,password2^ORDERBYsys_id"} {
		began := time.Now()
		in.list("sys_dictionary", "sys_class_name=sys_dictionary^"+query, "limit=5000")
		verdict = errors.Join(verdict, demand(time.Since(began) < slowSearch, "%q took %s", query, time.Since(began)))
	}
	return verdict
}

// rotationTypes relies on syslog, which a stock instance rotates.
func rotationTypes(in *instance) error {
	for _, r := range in.list("sys_table_rotation", "name=syslog", "fields=name,type") {
		return demand(strings.HasPrefix(strings.ToLower(r["type"]), "rotat"), "syslog has the rotation type %q", r["type"])
	}
	return fmt.Errorf("%w: sys_table_rotation does not list syslog", errUndecided)
}

// archivedReferences looks for a space, which the name of a user has and no id does.
func archivedReferences(in *instance) error {
	archive := "ar_" + in.table
	if len(in.list("sys_db_object", "name="+archive)) == 0 {
		return fmt.Errorf("%w: %s has no archive", errUndecided, in.table)
	}
	var retained []string
	for _, entry := range in.list("sys_dictionary", "name="+archive+"^internal_type=reference^reference=sys_user", "fields=element") {
		retained = append(retained, entry["element"])
	}
	rows := in.list(archive, "", "fields="+strings.Join(append(retained, "sys_id"), ","))
	texts := slices.DeleteFunc(retained, func(column string) bool {
		return !slices.ContainsFunc(rows, func(r row) bool { return strings.Contains(r[column], " ") })
	})
	return demand(len(texts) == 0, "%s holds text in the references %q", archive, texts)
}
