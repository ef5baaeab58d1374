package cli

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nowstream/nowstream/internal/verify"
)

// listedIDs is how many rows of each kind the text names. JSON names them all.
const listedIDs = 5

// verdict is a comparison, and the request that repairs what it found.
type verdict struct {
	*verify.Report
	Repair *receipt `json:"repair,omitempty"`
	// Refusal says why --repair does nothing without --force.
	Refusal string `json:"refusal,omitempty"`
	// Remedies are for what a repair does not mend.
	Remedies []string `json:"remedies"`

	repairable bool
}

func (v verdict) write(w io.Writer) error {
	t := table{
		{"Stream", v.Stream},
		{"Compared", fmt.Sprintf("%d rows with %d messages", v.Rows, v.Messages)},
		{"Missing", someOfMany(v.Missing, v.MissingIDs)}, {"Stale", someOfMany(v.Stale, v.StaleIDs)}, {"Extra", someOfMany(v.Extra, v.ExtraIDs)},
	}
	add := func(count int, label, text string) {
		if count > 0 {
			t.add(label, text)
		}
	}
	add(v.Expired, "Expired", someOfMany(v.Expired, v.ExpiredIDs))
	add(v.Excluded, "Excluded", someOfMany(v.Excluded, v.ExcludedIDs))
	add(v.AllHidden.Len(), "Hidden", someOfMany(v.AllHidden.Len(), v.HiddenIDs))
	add(v.Hidden-v.AllHidden.Len(), "Hidden", fmt.Sprintf("all %d rows of the table", v.Hidden))
	add(v.Misplaced, "Misplaced", someOfMany(v.Misplaced, v.MisplacedIDs))
	add(v.Displaced, "Displaced", someOfMany(v.Displaced, v.DisplacedIDs))
	if letters := v.DeadLetters; len(letters) > 0 {
		t.add("Dead letters", fmt.Sprintf("%d, such as %s: %s", v.Unpublished, letters[0].ID, letters[0].Reason))
	}
	add(v.Leftovers, "Leftovers", fmt.Sprintf("%d records that belong to no stream on the topic", v.Leftovers))
	add(v.OtherFormat, "Other format", fmt.Sprintf("%d, such as %s", v.OtherFormat, v.FirstOtherFormat))
	for _, cause := range slices.Sorted(maps.Keys(v.Explained)) {
		t.add("Explained", fmt.Sprintf("%d by %s", v.Explained[cause], cause))
	}
	add(v.Changing, "Not judged", fmt.Sprintf("%d that kept changing", v.Changing))
	for _, warning := range v.Warnings {
		t.add("Warning", warning)
	}
	advice := table{{v.conclusion()}}
	for _, remedy := range v.Remedies {
		advice.add(remedy)
	}
	return writeTables(w, t, advice)
}

func (v verdict) conclusion() string {
	const agrees, differs = "The topic agrees with the table", "The topic differs from the table"
	switch {
	case v.Agrees && v.Changing > 0:
		return agrees + " in all other rows."
	case v.Agrees && len(v.Explained) > 0:
		return agrees + ", apart from the rows that are explained."
	case v.Agrees:
		return agrees + "."
	case v.Repair != nil:
		return differs + ". " + v.Repair.String()
	case v.Refusal != "":
		return differs + ", and nothing was repaired. " + v.Refusal
	case v.repairable:
		return fmt.Sprintf("%s; to resync the rows that differ, run `nowstream verify %s --repair`.", differs, v.Stream)
	}
	return differs + ", and a resync cannot mend that."
}

// verdicts prints each as it comes, and its JSON as it is made, so that neither is ever held whole.
type verdicts struct {
	*app
	json      *jsontext.Encoder
	many      bool
	count     int
	differing []string
}

func (a *app) newVerdicts() *verdicts {
	all := &verdicts{app: a}
	if a.json {
		// A check for duplicate names would keep every key.
		all.json = jsontext.NewEncoder(&linePrinter{app: a}, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	}
	return all
}

// add prints a verdict, and closes its report.
func (all *verdicts) add(v verdict) error {
	defer v.Close()
	all.count++
	if !v.Agrees {
		all.differing = append(all.differing, v.Stream)
	}
	if all.json != nil {
		return json.MarshalEncode(all.json, v, json.Deterministic(true))
	}
	if err := all.report(nil, v.write); err != nil || !all.many {
		return err
	}
	return all.print("\n")
}

// begin and end enclose the verdicts on every stream.
func (all *verdicts) begin() error {
	all.many = true
	if all.json != nil {
		return all.json.WriteToken(jsontext.BeginArray)
	}
	return nil
}

func (all *verdicts) end() error {
	if all.json != nil {
		return all.json.WriteToken(jsontext.EndArray)
	}
	return all.print(fmt.Sprintf("Streams compared: %d. Streams that differ: %s.", all.count, someOf(all.differing)))
}

// linePrinter prints what is written to it, once its lines are whole.
type linePrinter struct {
	app     *app
	pending []byte
}

func (p *linePrinter) Write(data []byte) (int, error) {
	p.pending = append(p.pending, data...)
	whole := bytes.LastIndexByte(p.pending, '\n') + 1
	err := p.app.print(string(p.pending[:whole]))
	p.pending = slices.Delete(p.pending, 0, whole)
	return len(data), err
}

func someOf(ids []string) string { return someOfMany(len(ids), ids) }

// someOfMany is someOf for a list of which only the first are given.
func someOfMany(count int, ids []string) string {
	switch {
	case count == 0:
		return "0"
	case count > listedIDs:
		return fmt.Sprintf("%d, such as %s", count, strings.Join(ids[:listedIDs], " "))
	}
	return fmt.Sprintf("%d: %s", count, strings.Join(ids, " "))
}
