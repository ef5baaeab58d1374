package verify

import "testing"

// SetBatchRows lets a small table fill several batches.
func SetBatchRows(t *testing.T, rows int) { set(t, &batchRows, rows) }

// SpillEarly has even a small table's data kept on disk.
func SpillEarly(t *testing.T) { set(t, &scratchBytes, 200) }

// SetMaxRepairRows lets a small table differ in more rows than a repair names.
func SetMaxRepairRows(t *testing.T, rows int) { set(t, &maxRepairRows, rows) }

func set(t *testing.T, variable *int, value int) {
	usual := *variable
	*variable = value
	t.Cleanup(func() { *variable = usual })
}
