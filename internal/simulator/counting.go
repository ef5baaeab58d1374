package simulator

import "time"

// Faults of the Aggregate API, which hit the items of a batch too.
const (
	CountRefused FaultKind = "count-refused" // Status (default 403), as for a user without snc_platform_rest_api_access
	FalseZero    FaultKind = "false-zero"    // 200 as if no row matched, as after a denied range condition
)

// scanned is how many index entries a database reads to count the matches: all that its best index leaves.
func (s *selection) scanned() int {
	total := 0
	for _, b := range s.branches {
		total += s.narrowest(b).size()
	}
	return total
}

// chargeCount logs the rows that a count scans. It returns the refusal if the count would outlast the quota.
func (c *call) chargeCount(s *selection) *reply {
	c.log.Counted = s.scanned()
	if c.countTime() <= transactionQuota {
		return nil
	}
	c.log.Counted = int(transactionQuota / c.behavior.CountLatency)
	return failure(500, quotaMessage, "")
}

func (c *call) countTime() time.Duration {
	return time.Duration(c.log.Counted) * c.behavior.CountLatency
}
