package verify

import "testing"

// SetBatchRows lets a small table fill several batches.
func SetBatchRows(t *testing.T, rows int) {
	usual := batchRows
	batchRows = rows
	t.Cleanup(func() { batchRows = usual })
}
