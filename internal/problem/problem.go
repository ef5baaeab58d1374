// Package problem describes failures that only a person can resolve, each with its remedy.
// Any other error is retriable.
package problem

import (
	"errors"
	"fmt"
)

// Problem is a cause and what to do about it.
type Problem struct {
	Cause  string
	Remedy string
	// Usage marks a mistake in the command line or the configuration.
	Usage bool
	// Setting is the key of the setting at fault, and Table the table that cannot be read. Either may be empty.
	Setting, Table string

	wrapped error
}

// Stopf reports a condition of the instance, Kafka or the registry that no retry will cure.
func Stopf(format string, args ...any) *Problem {
	err := fmt.Errorf(format, args...)
	return &Problem{Cause: err.Error(), wrapped: err}
}

// Usagef reports a mistake in the command line or the configuration. It exits with status 2.
func Usagef(format string, args ...any) *Problem {
	p := Stopf(format, args...)
	p.Usage = true
	return p
}

// Remedyf says what to do, as an instruction: "grant read access to sys_dictionary".
func (p *Problem) Remedyf(format string, args ...any) *Problem {
	p.Remedy = fmt.Sprintf(format, args...)
	return p
}

// OnTable says that the problem concerns one table, so that others may still be read.
func (p *Problem) OnTable(table string) *Problem {
	p.Table = table
	return p
}

// InSetting puts a setting's key before err's text. If err holds a Problem, the result is one with that Setting.
func InSetting(key string, err error) error {
	inner, ok := errors.AsType[*Problem](err)
	if !ok {
		return fmt.Errorf("%s: %w", key, err)
	}
	p := *inner
	cause, _ := Split(err)
	p.Cause, p.Setting, p.wrapped = key+": "+cause, key, err
	return &p
}

func (p *Problem) Error() string {
	if p.Remedy == "" {
		return p.Cause
	}
	return p.Cause + "; " + p.Remedy
}

func (p *Problem) Unwrap() error { return p.wrapped }

// Quote shows what a user wrote: short, and harmless to a terminal.
func Quote(text string) string {
	const limit = 80
	if len(text) > limit {
		return fmt.Sprintf("%.*q…", limit, text)
	}
	return fmt.Sprintf("%q", text)
}

// IsFatal reports whether err holds a Problem.
func IsFatal(err error) bool {
	_, ok := errors.AsType[*Problem](err)
	return ok
}

// IsUsage reports whether err holds a mistake in the command line or the configuration.
func IsUsage(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Usage
}
