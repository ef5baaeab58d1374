package producer

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/schema"
)

// A fingerprint's low 16 bits cover the columns that change with every edit, and its upper 48 the rest of the message.
// Each part is a sum of one term for each value that is not empty, so neither the order of fields nor a new empty column
// changes it. The hash has no key, so only what the message shows goes in: anything else could be found by guessing.
//
// Ledgers store fingerprints. A change to how they are made publishes every row again.
const (
	editBits = 16
	editMask = 1<<editBits - 1
	// failedFingerprint is that of every row whose expression fails.
	failedFingerprint = 0xfa11ed << editBits
)

// SameValues reports whether two fingerprints differ at most in sys_updated_on, sys_updated_by and sys_mod_count.
// It is false if either is 0 or 1, which no message has.
func SameValues(a, b uint64) bool { return a>>editBits != 0 && a>>editBits == b>>editBits }

// term says how a field or a header enters the fingerprint.
type term struct {
	seed uint64
	part int // valuesPart or editPart
	// constant leaves the value out. One that is computed from old or changed() differs at the next read of the same row.
	constant bool
}

const (
	valuesPart = iota
	editPart
)

var (
	keySeed = xxhash.Sum64String("key")
	rawSeed = xxhash.Sum64String("raw")
)

func (d *Draft) fingerprint() uint64 {
	f := d.format
	var parts [2]uint64
	if d.Key != "" {
		parts[valuesPart] = mix(keySeed ^ xxhash.Sum64String(d.Key))
	} else {
		parts[valuesPart] = mix(keySeed ^ xxhash.Sum64String(f.keyPrefix)) // the id is the first field
	}
	parts[valuesPart] += f.classTerm
	if f.raw {
		parts[valuesPart] += rawSeed
	}
	for i := range d.values {
		f.fields[i].add(&parts, &d.values[i])
	}
	for i := range d.headers {
		f.headers[i].add(&parts, &d.headers[i])
	}
	return max(parts[valuesPart]>>editBits, 1)<<editBits | parts[editPart]&editMask
}

func classTerm(class string) uint64 { return mix(xxhash.Sum64String("class " + class)) }

func (t *term) add(parts *[2]uint64, value *schema.Value) {
	if t.constant {
		parts[t.part] += mix(t.seed)
		return
	}
	if len(value.Text) == 0 {
		return
	}
	hash := mix(t.seed ^ xxhash.Sum64(value.Text))
	if len(value.Display) > 0 {
		hash = mix(hash ^ xxhash.Sum64(value.Display))
	}
	parts[t.part] += hash
}

// mix is SplitMix64's finalizer. Without it, two fields could swap their values and leave the sum as it was.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// term seeds a value's hash with what the message calls it.
func (l *layout) term(label string, s source) term {
	t := term{seed: xxhash.Sum64String(label)}
	columns := []int{s.index}
	if s.from == fromComputed {
		columns = l.transforms.Reads(s.index)
	}
	if len(columns) > 0 && !slices.ContainsFunc(columns, func(index int) bool { return !l.isEditColumn(index) }) {
		t.part = editPart
	}
	return t
}

func (l *layout) isEditColumn(index int) bool {
	return index >= 0 && slices.Contains(l.EditColumns, l.Selection.Fields[index])
}

// label names a field with its kind. A reference without its display value is only text.
func (f *field) label() string {
	kind := f.Kind
	if kind == schema.Reference && !f.withDisplay {
		kind = schema.Text
	}
	return fmt.Sprintf("field %s %d", f.Name, kind)
}

// SourceFingerprint is the hash that format 1 stored: of some columns, given by their indexes in the selection, as the
// instance holds them. It covers masked values, so it is only ever compared, and never stored or published.
func (f *Format) SourceFingerprint(buf *Buffer, row servicenow.Row, columns []int) uint64 {
	const hashBits = 56
	text := buf.text[:0]
	for _, index := range columns {
		if value := row.Value(index); len(value) > 0 {
			text = append(append(text, f.names[index]...), 0)
			text = append(binary.AppendUvarint(text, uint64(len(value))), value...)
		}
	}
	buf.text = text
	return xxhash.Sum64(text) & (1<<hashBits - 1)
}

// Version writes the header nowstream.version: a row's timestamp, its count of edits and its fingerprint.
func Version(stamp time.Time, count int, fingerprint uint64) string {
	text := make([]byte, 0, 64)
	if !stamp.IsZero() {
		text = stamp.AppendFormat(text, time.RFC3339)
	}
	text = append(text, '/')
	if count >= 0 {
		text = strconv.AppendInt(text, int64(count), 10)
	}
	if fingerprint != 0 {
		text = strconv.AppendUint(append(text, '/'), fingerprint, 16)
	}
	return string(text)
}

// ParseVersion undoes Version. A part that is absent or malformed gives the zero time, -1 or 0.
func ParseVersion(text string) (stamp time.Time, count int, fingerprint uint64) {
	stampText, rest, _ := strings.Cut(text, "/")
	countText, fingerprintText, _ := strings.Cut(rest, "/")
	if parsed, err := time.Parse(time.RFC3339, stampText); err == nil {
		stamp = parsed.UTC()
	}
	count, err := strconv.Atoi(countText)
	if err != nil || count < 0 {
		count = -1
	}
	fingerprint, err = strconv.ParseUint(fingerprintText, 16, 64)
	if err != nil {
		fingerprint = 0
	}
	return stamp, count, fingerprint
}
