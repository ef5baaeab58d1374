package schema

import "time"

// Kind is the type that a column has in a message.
type Kind uint8

// The kinds of value. Every moment and time of day is in UTC.
const (
	Text      Kind = iota // anything that is not listed below
	Reference             // a sys_id; in Avro it comes with its display value
	Boolean
	Integer  // 64 bits
	Float    // 64 bits
	Decimal  // where the format gives it a scale, 38 digits of which 9 follow the point
	Date     // a day
	DateTime // a moment
	Time     // a time of day
	// TextMap is text by name, given as a JSON object. Where the format has a schema, a member that is no string is its JSON text.
	TextMap
	// Changes is given as a JSON array of objects of field, old and new. Where the format has a schema, old and new are text.
	Changes

	// nested is a record within another, such as an envelope's row. No column has it.
	nested
)

// KindOf maps a dictionary's internal_type to a kind. Currency is text, so that no digit is lost.
func KindOf(internalType string) Kind {
	switch internalType {
	case "reference":
		return Reference
	case "boolean":
		return Boolean
	case "integer", "longint", "auto_increment", "order_index":
		return Integer
	case "float", "percent_complete":
		return Float
	case "decimal":
		return Decimal
	case "glide_date", "date":
		return Date
	case "glide_date_time", "due_date", "datetime", "calendar_date_time":
		return DateTime
	case "glide_time", "glide_utc_time":
		return Time
	}
	return Text
}

// Parse gives the Table API's text as a string, bool, int, float64 or time.Time, or nil if it does not fit the kind.
// A time of day falls on 1970-01-01.
func (k Kind) Parse(text []byte) any {
	switch k {
	case Boolean:
		return orNil(parseBoolean(text))
	case Integer:
		n, ok := parseInteger(text)
		return orNil(int(n), ok)
	case Float, Decimal:
		return orNil(parseFloat(text))
	case Date, DateTime, Time:
		seconds, ok := k.parseSeconds(text)
		return orNil(time.Unix(seconds, 0).UTC(), ok)
	}
	return string(text)
}

func orNil[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}
