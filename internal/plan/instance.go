package plan

import (
	"context"
	"log/slog"
	"net"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/discovery"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/schema"
)

// ClientOptions are what a process hands to its clients.
type ClientOptions struct {
	Logger *slog.Logger
	// Dial makes every connection; nil is the system's dialer.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
	// Once marks a finite command, for which a refused login is final.
	Once bool
}

// Instance is one login to the instance, with its dictionary and the registry that its schemas go to.
type Instance struct {
	Client   *servicenow.Client
	Catalog  *discovery.Catalog
	Registry *schema.Registry // nil if none is configured
	Planner  *Planner
}

// NewInstance makes the clients. It sends nothing yet.
func NewInstance(cfg *config.Config, o ClientOptions) (*Instance, error) {
	registry, err := schema.NewRegistry(cfg.SchemaRegistry, o.Dial)
	if err != nil {
		return nil, err
	}
	client, err := servicenow.New(cfg.ServiceNow, transport.Options{Logger: o.Logger, Dial: o.Dial, Once: o.Once})
	if err != nil {
		return nil, err
	}
	catalog := discovery.NewCatalog(client, o.Logger)
	catalog.SetPrivacy(discovery.NewPrivacy(cfg))
	return &Instance{client, catalog, registry, NewPlanner(cfg, client, catalog, registry)}, nil
}

// Streams returns cfg's streams, with patterns expanded. If the tables cannot be listed,
// it returns the named streams with the error.
func (i *Instance) Streams(ctx context.Context, cfg *config.Config) ([]config.Stream, error) {
	return NewPlanner(cfg, i.Client, i.Catalog, i.Registry).Streams(ctx)
}

// Expand is Streams for a configuration that is about to run. It reads the streams' dictionaries in bulk,
// and refuses the names in it that hide nothing.
func (i *Instance) Expand(ctx context.Context, cfg *config.Config) ([]config.Stream, error) {
	streams, err := i.Streams(ctx, cfg)
	if err != nil {
		return nil, err
	}
	var tables []string
	for _, s := range streams {
		if s.Active {
			tables = append(tables, s.Table)
		}
	}
	if err := i.Catalog.Load(ctx, tables...); err != nil {
		return nil, err
	}
	return streams, i.Planner.CheckHidden(ctx, cfg)
}

// Under returns the instance as it would be under cfg's privacy rules, to try them before they are in force.
// It shares the connections, so it is not closed.
func (i *Instance) Under(cfg *config.Config, log *slog.Logger) *Instance {
	privacy := discovery.NewPrivacy(cfg)
	if privacy.Equal(i.Catalog.Privacy()) {
		return i
	}
	catalog := discovery.NewCatalog(i.Client, log)
	catalog.SetPrivacy(privacy)
	return &Instance{i.Client, catalog, i.Registry, NewPlanner(cfg, i.Client, catalog, i.Registry)}
}

// Close ends the connections to the instance.
func (i *Instance) Close() { i.Client.Close() }

// Defined returns the streams that were made over the API. One that cannot be used has only its name, and an error.
func Defined(cfg *config.Config, store *cursor.OffsetStore) ([]config.Stream, map[string]error) {
	var streams []config.Stream
	broken := map[string]error{}
	for _, name := range store.Names(cursor.KindDefinition) {
		var stream config.Stream
		flat, err := store.Definition(name)
		if err == nil {
			stream, err = cfg.StreamFromFlat(name, flat)
		}
		if err != nil {
			stream, broken[name] = config.Stream{Name: name, Active: true}, err
		}
		streams = append(streams, stream)
	}
	return streams, broken
}
