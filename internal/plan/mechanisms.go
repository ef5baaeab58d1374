package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
)

// fullPassOnlyInterval applies where only a full pass can see changes or deletes.
const fullPassOnlyInterval = 15 * time.Minute

// selectRows decides what to ask the instance for, and what tells versions apart.
func (r *resolver) selectRows(source servicenow.Source, columns []discovery.Column) {
	p, read := r.Plan, r.read
	if p.Table.IsView() { // its id is made from its members'
		read = slices.DeleteFunc(read, func(name string) bool { return name == sysID })
	}
	p.Tracked = slices.Compact(slices.Sorted(slices.Values(read)))
	p.Tracked = slices.DeleteFunc(p.Tracked, p.isUpdateField)
	for _, subject := range p.subjects {
		read = append(read, subject.Table, subject.Column)
	}
	for _, c := range p.conditionals {
		read = append(read, c.Inputs...)
	}
	if r.ofClass {
		read = append(read, classField)
	}
	if p.variables != nil {
		source.Supplied = variablesField
	}
	p.Rows = servicenow.Select(source, read...)
	r.selectDisplays(columns)
	p.Rows.Everything = len(p.Stream.Fields) == 0 && len(columns) == len(p.Table.Columns) && len(p.Table.Secrets) == 0

	_, hasUpdatedOn := p.Table.Column(updatedOn)
	appendOnly := source.TimeField == createdOn && !hasUpdatedOn
	p.Hashed = p.Table.IsView() || source.TimeField == "" || source.CountField == "" && !appendOnly
	p.Versions = p.Rows
	if !p.Hashed {
		p.Versions = p.Rows.Versions()
	}
}

// isUpdateField picks out the columns that change with every edit. Those of a view's members are
// ordinary values, since its fingerprint is also its version, unless changed_only asks to ignore them.
func (p *Plan) isUpdateField(name string) bool {
	prefixes := []string{""}
	if p.Stream.ChangedOnly {
		for _, member := range p.Table.Members {
			prefixes = append(prefixes, member.Prefix+"_")
		}
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return name == prefix+updatedOn || name == prefix+updatedBy || name == prefix+modCount
	})
}

// chooseMechanisms decides how changes and deletes are found.
func (p *Plan) chooseMechanisms() {
	s, table := p.Stream, p.Table
	if s.Mode == config.Initial {
		return
	}
	deletes := s.Publishes(config.Delete)
	if deletes && !table.IsView() {
		p.Classes = append([]string{table.Name}, table.Descendants...)
	}
	p.ReconcileInterval, p.Budgeted = s.ReconcileInterval, !s.ReconcileIntervalSet
	onlyByFullPass := p.Rows.TimeField == "" || table.IsView() && deletes
	if onlyByFullPass && (p.Budgeted || s.ReconcileInterval == 0) {
		p.ReconcileInterval, p.Budgeted = fullPassOnlyInterval, false
	}
	p.Counted = s.ReconcileInterval > 0 && p.Rows.TimeField != "" && !table.IsView()
	filtered := !p.Filter.IsZero()
	p.NeedsHistory = onlyByFullPass || s.ChangedOnly || filtered && s.DeletesOnExit() || deletes && (filtered || cmp.Or(s.KeyField, sysID) != sysID)
	p.warnOfBlindSpots()
}

func (p *Plan) warnOfBlindSpots() {
	table := p.Table
	switch {
	case p.Rows.TimeField == "" && (!p.Stream.ReconcileIntervalSet || p.Stream.ReconcileInterval == 0):
		p.Warnings.Add(problem.Warnf("%s has no timestamp, so it is read in full every %.0f minutes", table.Name, fullPassOnlyInterval.Minutes()).
			Remedyf("set timestamp_field to tail it, or reconcile_interval to change the pace"))
	case p.ReconcileInterval > 0:
	case table.IsView():
		p.Warnings.Add(problem.Warnf("a change that leaves %s untouched, such as one to another member of the view, is not seen", p.Rows.TimeField).
			Remedyf("turn reconcile_interval on to find those"))
	case len(p.Classes) > 0 && table.Unaudited != "":
		whose := table.Name
		if len(table.UnauditedClasses) > 0 {
			whose = fmt.Sprintf("some classes of %s (%.200s)", table.Name, strings.Join(table.UnauditedClasses, ", "))
		}
		p.Warnings.Add(problem.Warnf("deletes from %s are not audited, since %s", whose, table.Unaudited).
			Remedyf("have them audited, turn reconcile_interval on, or leave delete out of actions"))
	}
	if table.Rotated && p.Rows.TimeField != createdOn {
		p.Warnings.Add(problem.Warnf("%s is rotated, so a query by anything but %s reads every shard", table.Name, createdOn).
			Remedyf("if its rows are never edited, set timestamp_field: %s", createdOn))
	}
}
