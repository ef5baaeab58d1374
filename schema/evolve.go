package schema

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/nowstream/nowstream/internal/problem"
)

// maxRegistrations bounds how often a schema is made again because another version came between.
const maxRegistrations = 10

// Register gets the ids of the key's and the value's schemas, once.
// Until then a frame carries the id 0: the message can be shown, but must not be published.
func (s *Serde) Register(ctx context.Context, registry *Registry) error {
	if s.key != nil {
		if err := s.key.register(ctx, registry); err != nil {
			return err
		}
	}
	return s.register(ctx, registry)
}

// register works a schema out again after it has sent it, since another worker may have added a version in between.
func (s *Serde) register(ctx context.Context, registry *Registry) error {
	if !s.framed || s.current.Load() != s.unregistered {
		return nil
	}
	if registry == nil {
		return problem.Usagef("format %s needs a schema registry", s.formatName).Remedyf("set schema_registry.url")
	}
	var sent *binding
	var refusal error
	for range maxRegistrations {
		next, err := s.next(ctx, registry)
		if err != nil {
			return err
		}
		if next.id == 0 && sent != nil && next.Schema() == sent.Schema() {
			if refusal != nil {
				return refusal
			}
			next = sent
		}
		if next.id != 0 {
			s.current.CompareAndSwap(s.unregistered, next)
			return nil
		}
		sent = next
		sent.id, refusal = registry.Register(ctx, s.subject, s.schemaType, sent.Schema())
		if refusal != nil && !problem.IsFatal(refusal) {
			return refusal
		}
	}
	return fmt.Errorf("the subject %s keeps changing while a schema is registered under it", s.subject)
}

// LookUpKey lets a command that registers nothing make the keys that the stream makes, if it has made any.
func (s *Serde) LookUpKey(ctx context.Context, registry *Registry) error {
	key := s.key
	if key == nil || !key.framed || registry == nil {
		return nil
	}
	id, err := registry.find(ctx, key.subject, sr.Schema{Schema: key.Schema(), Type: key.schemaType})
	if err == nil && id != 0 {
		key.current.Store(bind(key.unregistered.Codec, id))
	}
	return err
}

// NextSchema returns the schema that Register would use. Without a registry, that is the one for an empty subject.
func (s *Serde) NextSchema(ctx context.Context, registry *Registry) (string, error) {
	if registry == nil {
		return s.Schema(), nil
	}
	next, err := s.next(ctx, registry)
	if err != nil {
		return "", err
	}
	return next.Schema(), nil
}

// CanFollow fails if the compatibility BACKWARD would refuse the schema after these versions of its subject.
func (s *Serde) CanFollow(versions []Version) error {
	if len(versions) == 0 {
		return nil
	}
	latest := versions[len(versions)-1]
	if latest.schemaType != s.schemaType {
		return fmt.Errorf("that is of the type %s", latest.schemaType)
	}
	if next := s.following(versions); next.id == 0 {
		return next.CanRead(latest.Schema)
	}
	return nil
}

// next asks the registry only if the schema depends on its subject's history.
func (s *Serde) next(ctx context.Context, registry *Registry) (*binding, error) {
	if _, evolves := s.unregistered.Codec.(evolver); !evolves || s.isKey {
		return s.following(nil), nil
	}
	versions, err := registry.history(ctx, s.subject)
	return s.following(versions), err
}

// following returns the codec that continues the versions, with the id of the one that it is, or 0.
func (s *Serde) following(versions []Version) *binding {
	versions = slices.DeleteFunc(slices.Clone(versions), func(v Version) bool { return v.schemaType != s.schemaType })
	texts := make([]string, len(versions))
	for i, v := range versions {
		texts[i] = v.Schema
	}
	codec := s.unregistered.Codec
	if e, evolves := codec.(evolver); evolves && !s.isKey {
		codec = e.following(texts)
	}
	if i := slices.Index(texts, codec.Schema()); i >= 0 {
		return bind(codec, versions[i].ID)
	}
	return bind(codec, 0)
}
