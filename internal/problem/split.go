package problem

import (
	"errors"
	"strings"
)

// Split returns an error's cause and its remedy, which is empty unless it holds a Problem.
func Split(err error) (cause, remedy string) {
	p, ok := errors.AsType[*Problem](err)
	if !ok {
		return err.Error(), ""
	}
	// The cause keeps what wrapping errors have written around the Problem, such as "read incident: ".
	return strings.Replace(err.Error(), p.Error(), p.Cause, 1), p.Remedy
}

// List flattens joined errors, so that each can be shown on a line of its own.
func List(err error) []error {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		if err == nil {
			return nil
		}
		return []error{err}
	}
	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, List(part)...)
	}
	return all
}
