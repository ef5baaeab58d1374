package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"time"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/sr"
)

// By default the library refuses a string of more than 1 MiB.
var avroAPI = avro.Config{MaxByteSliceSize: 64 << 20}.Freeze()

// decoder fetches each version of a schema once.
type decoder struct {
	registry *sr.Client
	schemas  map[int]avro.Schema
}

func (d *decoder) asJSON(ctx context.Context, value []byte) (json.RawMessage, error) {
	id, body, err := new(sr.ConfluentHeader).DecodeID(value)
	if err != nil {
		return value, nil // only Avro starts with a zero and a schema id
	}
	if d.schemas[id] == nil {
		found, err := d.registry.SchemaByID(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("fetch schema %d: %w", id, err)
		}
		// Every version has the same record name, so each needs a cache of its own.
		d.schemas[id], err = avro.ParseWithCache(found.Schema, "", &avro.SchemaCache{})
		if err != nil {
			return nil, err
		}
	}
	var row map[string]any
	if err := avroAPI.Unmarshal(d.schemas[id], body, &row); err != nil {
		return nil, err
	}
	for name, field := range row {
		switch field := field.(type) {
		case map[string]any: // a record in a union comes wrapped in its name
			row[name] = field["servicenow.Reference"]
		case *big.Rat:
			digits, _ := field.FloatPrec()
			row[name] = json.Number(field.FloatString(digits))
		case time.Duration:
			row[name] = time.Time{}.Add(field).Format("15:04:05Z")
		}
	}
	return json.Marshal(row)
}
