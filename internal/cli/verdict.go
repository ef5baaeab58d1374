package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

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
		{"Missing", someOf(v.MissingIDs)}, {"Stale", someOf(v.StaleIDs)}, {"Extra", someOf(v.ExtraIDs)},
	}
	add := func(count int, label, text string) {
		if count > 0 {
			t.add(label, text)
		}
	}
	add(v.Expired, "Expired", someOf(v.ExpiredIDs))
	add(v.Excluded, "Excluded", someOf(v.ExcludedIDs))
	add(len(v.HiddenIDs), "Hidden", someOf(v.HiddenIDs))
	add(v.Hidden-len(v.HiddenIDs), "Hidden", fmt.Sprintf("all %d rows of the table", v.Hidden))
	add(v.Misplaced, "Misplaced", someOf(v.MisplacedIDs))
	add(v.Displaced, "Displaced", someOf(v.DisplacedIDs))
	if letters := v.DeadLetters; len(letters) > 0 {
		t.add("Dead letters", fmt.Sprintf("%d, such as %s: %s", len(letters), letters[0].ID, letters[0].Reason))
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
		return fmt.Sprintf("%s; `nowstream verify %s --repair` mends what a resync can.", differs, v.Stream)
	}
	return differs + ", and a resync cannot mend that."
}

// verdicts are those on every stream.
type verdicts []verdict

func (all verdicts) differing() (names []string) {
	for _, v := range all {
		if !v.Agrees {
			names = append(names, v.Stream)
		}
	}
	return names
}

func (all verdicts) write(w io.Writer) error {
	for _, v := range all {
		if err := v.write(w); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(w); err != nil {
			return err
		}
	}
	return table{{fmt.Sprintf("Streams compared: %d. Streams that differ: %s.", len(all), someOf(all.differing()))}}.write(w)
}

func someOf(ids []string) string {
	switch {
	case len(ids) == 0:
		return "0"
	case len(ids) > listedIDs:
		return fmt.Sprintf("%d, such as %s", len(ids), strings.Join(ids[:listedIDs], " "))
	}
	return fmt.Sprintf("%d: %s", len(ids), strings.Join(ids, " "))
}
