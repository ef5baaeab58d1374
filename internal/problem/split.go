package problem

import (
	"errors"
	"strings"
)

// Split parts an error's text into the cause and the remedy, which is empty if it has none.
func Split(err error) (cause, remedy string) {
	cause = err.Error()
	if p, ok := errors.AsType[*Problem](err); ok && p.remedy != "" {
		return strings.Replace(cause, "; "+p.remedy, "", 1), p.remedy
	}
	return cause, ""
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
