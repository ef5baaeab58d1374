// Package idlist reads the ids that a share or a resync is given, from lists and from files as spreadsheets save them.
package idlist

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	// maxIDs is the most ids that one share or resync takes.
	maxIDs = 1_000_000

	maxIDLength = 255 // a sys_id has 32 characters, and a view's key a few of them
)

var (
	idHeader = regexp.MustCompile(`(?i)^sys[ _-]?id$`)
	// A spreadsheet takes an id of digits, or of digits and one e, for a number.
	roundedID = regexp.MustCompile(`(?i)^\d+([.,]\d+E[+-]?|E[+-])\d+$`)
)

// Read expands comma lists and "@file" items into ids, each once, in the order given.
// A file has one id a line, or is a CSV with a sys_id column.
func Read(list []string) ([]string, error) {
	set := idSet{seen: map[string]bool{}}
	for _, item := range list {
		if path, inFile := strings.CutPrefix(strings.TrimSpace(item), "@"); inFile {
			if err := set.addFile(path); err != nil {
				return nil, err
			}
			continue
		}
		for id := range strings.FieldsFuncSeq(item, func(r rune) bool { return r == ',' || r == '\n' }) {
			if err := set.add(strings.TrimSpace(id)); err != nil {
				return nil, err
			}
		}
	}
	// No ids means the whole table, which is not what a user who gave an empty list meant.
	if len(list) > 0 && len(set.ids) == 0 {
		return nil, problem.Usagef("the list of ids is empty").Remedyf("give at least one sys_id")
	}
	return set.ids, nil
}

type idSet struct {
	ids  []string
	seen map[string]bool
}

func (s *idSet) add(id string) error {
	switch {
	case id == "" || s.seen[id]:
		return nil
	case strings.ContainsAny(id, "+-.,") && roundedID.MatchString(id):
		return problem.Usagef("%s is an id that a spreadsheet has rounded to a number", problem.Quote(id)).
			Remedyf("export the ids again, and import the column as text")
	case len(id) > maxIDLength, !utf8.ValidString(id), strings.ContainsAny(id, "^,;=\"`"), strings.ContainsFunc(id, unicode.IsControl),
		strings.Contains(strings.ToLower(id), "javascript:"):
		return problem.Usagef("%s cannot be a sys_id", problem.Quote(id)).Remedyf("give bare ids, or a UTF-8 CSV file with a sys_id column")
	case len(s.ids) == maxIDs:
		return problem.Usagef("there are more than %d ids", maxIDs).Remedyf("split the list, or select the rows with a filter")
	}
	id = strings.Clone(id) // or it would keep its whole CSV row in memory
	s.seen[id] = true
	s.ids = append(s.ids, id)
	return nil
}

// addRow adds the id in that column or, for column -1, in the row's only filled cell.
func (s *idSet) addRow(row []string, column, width int) error {
	cells := filled(row)
	switch {
	case len(cells) == 0:
		return nil
	case column < 0 && len(cells) == 1:
		return s.add(cells[0])
	case column < 0 && roundedID.MatchString(strings.Join(cells, ",")): // with a decimal comma
		return s.add(strings.Join(cells, ","))
	case column < 0:
		return problem.Usagef("there are several columns, and no header names one sys_id").
			Remedyf("add a header row with sys_id above the ids, or put one id on each line")
	case column >= len(row), len(row) > width && len(filled(row[width:])) > 0:
		return problem.Usagef("the row %s has %d columns, and the header %d", problem.Quote(strings.Join(cells, ",")), len(row), width).
			Remedyf("remove the row if it holds no id, and quote any cell that holds the separator")
	case isIDHeader(row[column]): // exports that were joined repeat their header
		return nil
	}
	return s.add(cellText(row[column]))
}

func isIDHeader(cell string) bool {
	return len(cell) < maxIDLength && idHeader.MatchString(cellText(cell))
}

// cellText strips what people put around an id to keep a spreadsheet from rounding it: 'id or ="id".
func cellText(cell string) string {
	cell = strings.TrimSpace(cell)
	if formula, ok := strings.CutPrefix(cell, `="`); ok {
		cell = strings.TrimSuffix(formula, `"`)
	}
	return strings.Trim(cell, "'\u200b\ufeff")
}

func filled(row []string) []string {
	var cells []string
	for _, cell := range row {
		if cell == "" {
			continue
		}
		cell = cellText(cell)
		if cell != "" {
			cells = append(cells, cell)
		}
	}
	return cells
}
