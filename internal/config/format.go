package config

import "slices"

// registryFormats are the formats whose codecs have a schema.
var registryFormats = []string{Avro, JSONSchemaFormat, Protobuf}

// NeedsRegistry reports whether the stream's format has a schema to register.
func (s Stream) NeedsRegistry() bool { return slices.Contains(registryFormats, s.Format) }

// HasEnvelope reports whether each change is wrapped in an envelope, which makes the topic a changelog.
func (s Stream) HasEnvelope() bool { return s.Envelope == Debezium }

// HasRecordKey reports whether the key is a struct in the stream's format, and not plain text.
func (s Stream) HasRecordKey() bool {
	return s.KeyFormat == KeyRecord || s.KeyFormat == "" && s.HasEnvelope()
}

// KeepsPrevious reports whether the ledger keeps each row as last published.
func (s Stream) KeepsPrevious() bool { return s.Previous || s.HasEnvelope() }
