package plan

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// accessSample is how many rows must all hide a field before access to it counts as lost.
const accessSample = 1000

// requireReadable fails if some rows match, and none of a sample shows one of the fields.
func requireReadable(ctx context.Context, client *servicenow.Client, needed *servicenow.Selection, where query.Query) error {
	var hidden []string
	for _, limit := range []int{1, accessSample} {
		page, err := client.Sample(ctx, needed, where, limit)
		if errors.Is(err, transport.ErrBadReply) {
			return nil // one broken row spoils a sample, and is no sign of lost access
		}
		if err != nil {
			return err
		}
		empty := len(page.Rows)+page.Hidden == 0
		hidden = slices.DeleteFunc(slices.Clone(needed.Fields), func(field string) bool {
			return slices.ContainsFunc(page.Rows, func(row servicenow.Row) bool { return row.Shows(field) })
		})
		page.Release()
		if empty || len(hidden) == 0 {
			return nil
		}
	}
	fields := strings.Join(hidden, ", ")
	return problem.Stopf("%s has rows, and none shows the user its %s", needed.Table, fields).
		Remedyf("grant the user read access to the rows of %s, and to their %s", needed.Table, fields).OnTable(needed.Table)
}
