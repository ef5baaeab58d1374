package problem

import (
	"context"
	"errors"
	"strings"
)

// Plain returns an error's text for an operator, to whom Go's words for a timeout say nothing.
func Plain(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return strings.ReplaceAll(err.Error(), context.DeadlineExceeded.Error(), "no answer came in time")
	}
	return err.Error()
}
