package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// displayValue shows a value that does not fit its type as it is.
func (c *call) displayValue(column *column, holder *record, value string) string {
	if column.base != nil && holder != nil {
		return c.displayValue(column.base, holder.members[column.member], value)
	}
	switch {
	case column.isJournal() && holder != nil:
		return c.journalText(column, holder)
	case value == "" && column.Type == "due_date":
		return "UNKNOWN"
	case value == "":
		return ""
	case column.isReference():
		target := c.in.tables[column.Reference].referredTo(column, value)
		if target == nil && column.Type == "domain_id" {
			return value
		}
		return target.displayValue()
	case column.isDateTime():
		return c.localTime(value)
	}
	for _, choice := range choicesFor(column, holder) {
		if choice.Value == value {
			return choice.Label
		}
	}
	switch column.Type {
	case "integer", "longint", "decimal":
		return groupThousands(value)
	case "currency", "price":
		return "$" + groupThousands(twoPlaces(value))
	case "glide_duration", "timer":
		return durationText(value)
	case "glide_time":
		return strings.TrimPrefix(c.localTime(value), "1970-01-01 ")
	case "glide_list":
		names := strings.Split(value, ",")
		for i, id := range names {
			names[i] = cmp.Or(c.in.tables[column.Reference].referredTo(column, id).displayValue(), id)
		}
		return strings.Join(names, ", ")
	case "sys_class_name":
		if t := c.in.tables[value]; t != nil {
			return t.Label
		}
	}
	return value
}

func choicesFor(column *column, holder *record) []Choice {
	if holder != nil {
		for t := holder.class; t != nil; t = t.parent {
			if choices, replaced := t.Choices[column.Name]; replaced {
				return choices
			}
		}
	}
	return column.Choices
}

func (c *call) localTime(value string) string {
	if c.zone() == time.UTC {
		return value
	}
	t, err := time.Parse(time.DateTime, value)
	if err != nil {
		return value
	}
	return t.In(c.zone()).Format(time.DateTime)
}

func (c *call) journalText(column *column, holder *record) string {
	entries := c.in.find("sys_journal_field", "element_id", holder.id())
	slices.SortStableFunc(entries, func(a, b *record) int { return cmp.Compare(b.own[createdSlot], a.own[createdSlot]) })
	var text []byte
	for _, entry := range entries {
		written := holder.class.byName[entry.get("element")]
		if written == column || written != nil && column.Type == "journal_list" {
			text = fmt.Appendf(text, "%s - %s (%s)\n%s\n\n",
				c.localTime(entry.own[createdSlot]), entry.get("sys_created_by"), written.Label, entry.get("value"))
		}
	}
	return string(text)
}

func twoPlaces(value string) string {
	amount, err := strconv.ParseFloat(cmp.Or(value, "0"), 64)
	if err != nil {
		return value
	}
	return strconv.FormatFloat(amount, 'f', 2, 64)
}

func groupThousands(value string) string {
	whole, _, _ := strings.Cut(value, ".")
	digits := strings.TrimPrefix(whole, "-")
	if strings.Trim(digits, "0123456789") != "" {
		return value
	}
	for at := len(whole) - 3; at > len(whole)-len(digits); at -= 3 {
		value = value[:at] + "," + value[at:]
	}
	return value
}

func durationText(value string) string {
	t, err := time.Parse(time.DateTime, value)
	if err != nil {
		return value
	}
	var parts []string
	add := func(n int, unit string) {
		if n != 1 {
			unit += "s"
		}
		parts = append(parts, strconv.Itoa(n)+" "+unit)
	}
	for i, n := range []int{int(t.Unix() / 86400), t.Hour(), t.Minute()} {
		if n > 0 {
			add(n, []string{"Day", "Hour", "Minute"}[i])
		}
	}
	if len(parts) == 0 {
		add(t.Second(), "Second")
	}
	return strings.Join(parts, " ")
}
