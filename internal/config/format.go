package config

import "slices"

// registryFormats are the formats whose codecs have a schema.
var registryFormats = []string{Avro}

// NeedsRegistry reports whether the stream's format has a schema to register.
func (s Stream) NeedsRegistry() bool { return slices.Contains(registryFormats, s.Format) }
