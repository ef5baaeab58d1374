package producer

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/servicenow"
)

// Message drafts and encodes a row.
func (f *Format) Message(buf *Buffer, row servicenow.Row, c Change) (*kgo.Record, error) {
	return f.Draft(buf, row).Encode(c)
}
