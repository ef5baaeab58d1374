// Package problem describes failures that only a person can resolve, each with its remedy.
// Any other error is taken to be passing, and the work is tried again.
package problem

import (
	"errors"
	"fmt"
)

// Problem is a cause and what to do about it.
type Problem struct {
	cause  error
	remedy string
	usage  bool
}

// Usagef reports a mistake in the command line or the configuration. It exits with status 2.
func Usagef(format string, args ...any) *Problem {
	return &Problem{cause: fmt.Errorf(format, args...), usage: true}
}

// Stopf reports a condition of the instance, Kafka or the registry that no retry will cure.
func Stopf(format string, args ...any) *Problem {
	return &Problem{cause: fmt.Errorf(format, args...)}
}

// Remedyf says what to do, as an instruction: "grant read access to sys_dictionary".
func (p *Problem) Remedyf(format string, args ...any) *Problem {
	p.remedy = fmt.Sprintf(format, args...)
	return p
}

func (p *Problem) Error() string {
	if p.remedy == "" {
		return p.cause.Error()
	}
	return p.cause.Error() + "; " + p.remedy
}

func (p *Problem) Unwrap() error { return p.cause }

// IsFatal reports whether err holds a Problem.
func IsFatal(err error) bool {
	_, ok := errors.AsType[*Problem](err)
	return ok
}

// IsUsage reports whether err holds a mistake in the command line or the configuration.
func IsUsage(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.usage
}
