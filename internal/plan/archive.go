package plan

import (
	"slices"

	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/producer"
)

// showTextReferences gives each of the value's references that an archive holds as text a dv_ field, where that text goes.
func (r *resolver) showTextReferences(value []string) {
	for _, name := range value {
		if r.known[name].TextReference && !r.computed(name) && !slices.Contains(r.effective.DisplayValues, name) {
			r.effective.DisplayValues = append(r.effective.DisplayValues, name)
		}
	}
}

// selectDisplays decides where display values come from. An archive's text is one already, and costs the instance nothing.
func (r *resolver) selectDisplays(columns []discovery.Column) {
	isText := func(name string) bool {
		column, _ := r.Table.Column(name)
		return column.TextReference || r.known[name].TextReference
	}
	for i, name := range r.Rows.Fields {
		if isText(name) {
			r.Rows.TextReferences = append(r.Rows.TextReferences, i)
		}
	}
	rendered := r.effective
	rendered.DisplayValues = slices.DeleteFunc(slices.Clone(rendered.DisplayValues), isText)
	r.Rows.Display = producer.NeedsDisplay(rendered, columns, r.known) ||
		slices.ContainsFunc(r.Rows.Fields, func(name string) bool { return producer.IsMoney(rendered, r.known[name]) })
}

// RefuseTextReference is the error for a filter on a reference that an archive holds as text, where no id would match.
func RefuseTextReference(archive, column string) error {
	return problem.Usagef("%s holds %s as text and not as an id, so it cannot be filtered on", archive, column).
		Remedyf("filter on another column, or have the archive rule retain references")
}
