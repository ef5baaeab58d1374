package producer

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/problem"
)

// The headers of every message. The first three are Stream Producer's.
const (
	headerAction    = "action"
	headerCollected = "collection_timestamp_ms"
	headerTable     = "table_name"
	headerStream    = "nowstream.stream"
	headerID        = "nowstream.sys_id"
	headerVersion   = "nowstream.version"
	headerOrigin    = "nowstream.origin"
	headerInstance  = "nowstream.instance"
)

// The headers of deletes alone.
const (
	headerReason           = "nowstream.reason"
	headerTombstoneFollows = "nowstream.tombstone_follows"
)

// The headers of a stream that keeps its rows as last published.
const (
	headerChanged = "nowstream.changed"
	headerMasks   = "nowstream.masks"
)

// The values of the header nowstream.origin.
const (
	Backfill  = "backfill"
	Live      = "live"
	Resync    = "resync"
	Reconcile = "reconcile"
	Share     = "share"
)

// The values of the header nowstream.reason.
const (
	ReasonAudited = "audited" // the instance audited the delete
	ReasonAbsent  = "absent"  // the row was found missing
	ReasonFilter  = "filter"  // the row no longer matches filter, or matches skip_if
	ReasonKey     = "key"     // the row has another key now
)

// Headers are the standard headers of a message that was read back. One that is missing is empty.
type Headers struct{ ID, Table, Stream, Instance, Action, Version, Origin string }

// ReadHeaders returns a record's standard headers.
func ReadHeaders(record *kgo.Record) Headers {
	var h Headers
	for _, header := range record.Headers {
		switch header.Key {
		case headerID:
			h.ID = string(header.Value)
		case headerTable:
			h.Table = string(header.Value)
		case headerStream:
			h.Stream = string(header.Value)
		case headerInstance:
			h.Instance = string(header.Value)
		case headerAction:
			h.Action = string(header.Value)
		case headerVersion:
			h.Version = string(header.Value)
		case headerOrigin:
			h.Origin = string(header.Value)
		}
	}
	return h
}

// IsStandardHeader reports whether a name is reserved, and so not that of a header which holds a field.
func IsStandardHeader(name string) bool {
	return name == headerAction || name == headerCollected || name == headerTable || strings.HasPrefix(name, "nowstream.")
}

// HeaderUnparsed and a field's name make the header that holds the text of a value that does not fit the field's type.
const HeaderUnparsed = "nowstream.unparsed."

// Change says what happened to a row.
type Change struct {
	Action  string    // insert, update or delete
	Origin  string    // Backfill, Live, Resync, Reconcile or Share
	Reason  string    // of a delete
	Version string    // opaque; differs between a row's versions
	At      time.Time // when the change was collected
	// For the envelope of a delete: when the instance made it, if that is known, and what Draft.Published last gave.
	DeletedAt time.Time
	Before    string
	// MaskedVariables names the catalog variables whose answers an envelope's before must not repeat.
	MaskedVariables []string
}

// addressing is what a stream's messages have in common, whatever their value.
type addressing struct {
	topic, keyPrefix        string
	table, stream, instance []byte
}

func newAddressing(s config.Stream, instance config.ServiceNow, topic string) (addressing, error) {
	a := addressing{topic: topic, keyPrefix: s.KeyLead(instance.InstanceName), table: []byte(s.Table), stream: []byte(s.Name), instance: []byte(instance.InstanceID())}
	if s.Name == "" {
		a.stream = a.table
	}
	var errs []error
	if s.KeyPrefix == config.PrefixInstance && instance.InstanceName == "" {
		errs = append(errs, problem.Usagef("key_prefix is instance, but the instance's name is not known").Remedyf("set servicenow.instance_name"))
	}
	for _, name := range s.Headers {
		if IsStandardHeader(name) {
			errs = append(errs, problem.Usagef("headers lists %s, a name that is reserved for a standard header", name).Remedyf("remove it from headers"))
		}
	}
	return a, errors.Join(errs...)
}

// begin starts a message with the standard headers, and returns the id as stored in the buffer.
func (a *addressing) begin(buf *Buffer, id string, c Change) []byte {
	keptID := join(buf, "", id)
	var millis [20]byte
	buf.pending = append(buf.pending[:0],
		kgo.RecordHeader{Key: headerAction, Value: join(buf, "", c.Action)},
		kgo.RecordHeader{Key: headerCollected, Value: buf.keep(strconv.AppendInt(millis[:0], c.At.UnixMilli(), 10))},
		kgo.RecordHeader{Key: headerTable, Value: a.table},
		kgo.RecordHeader{Key: headerStream, Value: a.stream},
		kgo.RecordHeader{Key: headerID, Value: keptID},
		kgo.RecordHeader{Key: headerVersion, Value: join(buf, "", c.Version)},
		kgo.RecordHeader{Key: headerOrigin, Value: join(buf, "", c.Origin)},
		kgo.RecordHeader{Key: headerInstance, Value: a.instance},
	)
	return keptID
}
