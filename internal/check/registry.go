package check

import (
	"context"
	"fmt"
	"slices"

	"github.com/hamba/avro/v2"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/schema"
)

// registryRequests is how many subjects are looked up at a time.
const registryRequests = 8

func (c *checker) checkRegistry(ctx context.Context, registry *schema.Registry, streams []*stream) {
	if registry == nil {
		return
	}
	streams = having(streams, func(s *stream) bool { return s.Format == config.Avro })
	level := Problem
	if len(streams) == 0 && !slices.ContainsFunc(c.activeShares(), func(s config.Share) bool { return s.Format == config.Avro }) {
		level = Warning // nothing needs it
	}
	if c.report(level, "registry", registry.Ping(ctx)) {
		return
	}
	each(having(streams, func(s *stream) bool { return s.plan != nil }), registryRequests, func(s *stream) {
		if !c.cfg.SchemaRegistry.AutoRegister {
			c.fail(s.subject(), s.plan.Register(ctx)) // it only looks the schema up
			return
		}
		subject := s.plan.Format.Subject()
		versions, err := registry.Versions(ctx, subject)
		if c.fail(s.subject(), err) || len(versions) == 0 {
			return
		}
		if err := canRead(s.plan.Format.Schema(), versions[len(versions)-1].Schema); err != nil {
			c.add(Warning, s.subject(), "the schema is not backward compatible with the latest version of "+subject+", which a registry refuses by default: "+err.Error(),
				"list the changed column in exclude_fields or rename it, publish to a new topic, or set the subject's compatibility to NONE")
		}
	})
}

// canRead fails unless a reader with one schema can read what was written with the other.
func canRead(readerText, writerText string) error {
	reader, err := avro.ParseWithCache(readerText, "", &avro.SchemaCache{})
	if err != nil {
		return err
	}
	writer, err := avro.ParseWithCache(writerText, "", &avro.SchemaCache{})
	if err != nil {
		return err
	}
	now, isRecord := reader.(*avro.RecordSchema)
	before, wasRecord := writer.(*avro.RecordSchema)
	if isRecord && wasRecord { // the library's verdict does not name the column
		for _, field := range now.Fields() {
			i := slices.IndexFunc(before.Fields(), func(old *avro.Field) bool { return old.Name() == field.Name() })
			if i >= 0 && avro.NewSchemaCompatibility().Compatible(field.Type(), before.Fields()[i].Type()) != nil {
				return fmt.Errorf("the type of %s has changed", field.Name())
			}
		}
	}
	return avro.NewSchemaCompatibility().Compatible(reader, writer)
}
