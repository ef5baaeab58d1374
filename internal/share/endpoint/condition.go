package endpoint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/config"
)

type condition struct {
	config.EndpointError
	field int
	// withoutItems limits the condition to replies that hold no item.
	withoutItems bool
}

func (c *compiler) conditions(declared []config.EndpointError, instance bool) []condition {
	if instance && !c.splitter.xml {
		// The instance puts a script's own reply under "result", and appends this when it cancels one.
		declared = append(slices.Clone(declared), config.EndpointError{Status: []string{"2xx"}, Field: "$.error.message", Action: config.OnErrorRetry})
	}
	all := make([]condition, len(declared))
	for i, d := range declared {
		all[i].EndpointError = d
		if d.Field != "" {
			all[i].field = c.field(fmt.Sprintf("errors.%d.field", i), d.Field)
		}
	}
	// Many APIs leave the list out of their last page, so only an error beside that gap shows a failure.
	if !c.splitter.xml && !strings.Contains(c.splitter.source, "error") {
		for _, field := range []string{"$.error", "$.errors"} {
			failure := config.EndpointError{Status: []string{"2xx"}, Field: field, Action: config.OnErrorFail}
			all = append(all, condition{failure, c.field("items", field), true})
		}
	}
	return all
}

// match says what the condition found in the reply so far, or nothing.
func (c condition) match(r *reading) string {
	status := strconv.Itoa(r.status)
	if len(c.Status) > 0 && !slices.Contains(c.Status, status) && !slices.Contains(c.Status, status[:1]+"xx") {
		return ""
	}
	if c.withoutItems && r.count > 0 {
		return ""
	}
	if c.Field == "" {
		return "status " + status
	}
	value := text(decode(r.fields[c.field]))
	if c.Equals != "" && value != c.Equals || c.Equals == "" && slices.Contains([]string{"", "false", "0", "[]", "{}"}, value) {
		return ""
	}
	return fmt.Sprintf("status %s, and %s is %.200q", status, c.Field, value)
}
