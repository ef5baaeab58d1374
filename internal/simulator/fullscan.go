package simulator

import (
	"slices"
	"time"

	"github.com/nowstream/nowstream/internal/simulator/encoded"
)

// ScanCancelled treats a table as too large to scan: a list whose conditions no index can serve runs into the quota.
const ScanCancelled FaultKind = "scan-cancelled"

// transactionQuota is how long the default quota rule lets a request run.
const transactionQuota = time.Minute

// metadataColumns are the columns of a dictionary row that are stored in its parent, sys_metadata.
var metadataColumns = []string{"sys_class_name", "sys_created_by", "sys_created_on", "sys_mod_count", "sys_updated_by", "sys_updated_on"}

var indexedOperators = []encoded.Operator{
	encoded.Equal, encoded.In, encoded.IsEmpty, encoded.Greater, encoded.GreaterOrEqual, encoded.Less, encoded.LessOrEqual, encoded.Between,
}

// usesIndex reports whether a database could find the rows without a scan. It can merge the indexes
// of a query's branches only if they belong to one stored table.
func (s *selection) usesIndex() bool {
	servedBy := func(metadata bool) bool {
		indexed := func(g group) bool {
			c := g[0]
			inMetadata := s.table.isA("sys_dictionary") && slices.Contains(metadataColumns, c.Name)
			return len(g) == 1 && len(c.hops) == 0 && c.Indexed && slices.Contains(indexedOperators, c.operator) && inMetadata == metadata
		}
		return !slices.ContainsFunc(s.branches, func(b branch) bool { return len(b) > 0 && !slices.ContainsFunc(b, indexed) })
	}
	return servedBy(false) || servedBy(true)
}

func (c *call) cancelled() *reply {
	answer := failure(500, "Transaction cancelled: maximum execution time exceeded", "")
	answer.delay = transactionQuota
	return answer
}
