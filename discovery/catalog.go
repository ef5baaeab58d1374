package discovery

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// Catalog reads the dictionary once for all streams, and keeps it fresh. It is safe for concurrent use.
type Catalog struct {
	client *servicenow.Client
	pager  *servicenow.Pager
	log    *slog.Logger

	metadata  atomic.Pointer[metadata]
	privacy   atomic.Pointer[Privacy]
	revision  atomic.Uint64
	checks    atomic.Uint64 // how many have begun
	reviewing atomic.Bool
	// displaysWatched says that some plan publishes the display values of references.
	displaysWatched atomic.Bool

	mu        sync.Mutex
	tables    map[string]*Table
	findings  map[columnName]finding
	forgotten []string

	// readLock is held by whoever reads from the instance into the fields below, so an older read never replaces a newer.
	readLock   chan struct{}
	classes    map[string]class
	views      *views // nil until a name is no table's
	stale      staleness
	lastCheck  check
	reviewedAt time.Time
}

// staleness lists what must be read again before it is used.
type staleness struct {
	metadata, views bool
	classes         []string
}

func (s *staleness) add(classes ...string) { s.classes = append(s.classes, classes...) }

// NewCatalog makes an empty catalog. It sends nothing yet.
func NewCatalog(client *servicenow.Client, log *slog.Logger) *Catalog {
	c := &Catalog{
		client: client, pager: client.Pager(pageSize), log: cmp.Or(log, slog.Default()),
		tables: map[string]*Table{}, findings: map[columnName]finding{}, readLock: make(chan struct{}, 1), classes: map[string]class{},
	}
	c.privacy.Store(&Privacy{})
	return c
}

// Revision changes whenever something that had been read turns out to have changed.
func (c *Catalog) Revision() uint64 { return c.revision.Load() }

// Load reads the dictionaries of many tables and views in few requests. It fails only if the dictionary
// as a whole cannot be read: what is wrong with a single table is for Table to report.
func (c *Catalog) Load(ctx context.Context, tables ...string) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	return c.load(ctx, tables...)
}

// Table describes a table or a view, reading its dictionary if need be.
func (c *Catalog) Table(ctx context.Context, name string) (*Table, error) {
	c.mu.Lock()
	table := c.tables[name]
	c.mu.Unlock()
	if table != nil {
		return table, nil
	}
	if err := c.lock(ctx); err != nil {
		return nil, err
	}
	defer c.unlock()
	table, err := c.build(ctx, name)
	if err != nil {
		return nil, err
	}
	c.applyPrivacy(c.metadata.Load(), table)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tables[name] = table
	return table, nil
}

// Forget has the next Refresh, Load or Table read the table's dictionary again.
func (c *Catalog) Forget(table string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.tables, table)
	c.forgotten = append(c.forgotten, table)
}

func (c *Catalog) lock(ctx context.Context) error {
	select {
	case c.readLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Catalog) unlock() { <-c.readLock }

func (c *Catalog) build(ctx context.Context, name string) (*Table, error) {
	if err := c.load(ctx, name); err != nil {
		return nil, err
	}
	if !c.knows(name) {
		if err := c.lookFor(ctx, name); err != nil {
			return nil, err
		}
	}
	if c.isView(name) {
		if err := c.requireMemberIDs(ctx, name); err != nil {
			return nil, err
		}
		return c.buildView(c.metadata.Load(), name)
	}
	return c.buildTable(c.metadata.Load(), name)
}

func (c *Catalog) isView(name string) bool {
	if c.views == nil {
		return false
	}
	_, ok := c.views.byName[name]
	return ok
}

func (c *Catalog) knows(name string) bool {
	_, ok := c.metadata.Load().objects[name]
	return ok || c.isView(name)
}

// lookFor tells a misspelt name from a table that is new, or that ACLs hide from the metadata.
func (c *Catalog) lookFor(ctx context.Context, name string) error {
	page, err := c.client.Sample(ctx, fieldsOf(name, ""), query.Query{}, 1)
	switch status := statusOf(err); {
	case err == nil:
		page.Release()
	case status == http.StatusBadRequest || status == http.StatusNotFound:
		return c.unknown(name)
	case status != http.StatusForbidden:
		return err
	}
	c.stale.metadata, c.stale.views = true, true
	if err := c.load(ctx, name); err != nil || c.knows(name) {
		return err
	}
	if slices.ContainsFunc(c.names(), func(known string) bool { return strings.EqualFold(known, name) }) {
		return c.unknown(name)
	}
	return problem.Stopf("%s exists, but neither sys_db_object nor sys_db_view shows it", name).
		Remedyf("grant the user read access to sys_db_object and, for a view, to sys_db_view and sys_db_view_table")
}

func (c *Catalog) names() []string {
	return append(slices.Sorted(maps.Keys(c.metadata.Load().objects)), slices.Sorted(maps.Keys(c.views.byName))...)
}

func (c *Catalog) unknown(name string) error {
	unknown := problem.Usagef("the instance has no table or view %q", name)
	if meant := nearest(name, c.names()); meant != "" {
		return unknown.Remedyf("did you mean %s?", meant)
	}
	return unknown.Remedyf("list the tables with `nowstream discover --all`")
}

// load reads what is stale, and what the named tables need and is missing.
func (c *Catalog) load(ctx context.Context, tables ...string) error {
	if c.metadata.Load() == nil || c.stale.metadata {
		if err := c.loadMetadata(ctx); err != nil {
			return err
		}
	}
	c.mu.Lock()
	forgotten := c.forgotten
	c.forgotten = nil
	c.mu.Unlock()
	for _, name := range forgotten {
		c.stale.add(c.classesFor(name)...)
		c.stale.views = c.stale.views || c.isView(name)
	}
	if c.stale.views || c.views == nil && slices.ContainsFunc(tables, func(name string) bool { return !c.knows(name) }) {
		if err := c.loadViews(ctx); err != nil {
			return err
		}
	}
	for _, name := range tables {
		for _, class := range c.classesFor(name) {
			if _, ok := c.classes[class]; !ok {
				c.stale.add(class)
			}
		}
	}
	return c.loadClasses(ctx)
}

func (c *Catalog) classesFor(name string) []string {
	meta := c.metadata.Load()
	if !c.isView(name) {
		return meta.classesFor(name)
	}
	var classes []string
	for _, j := range c.views.byName[name].joins {
		classes = append(classes, meta.classesFor(j.table)...)
	}
	return classes
}

func (c *Catalog) loadMetadata(ctx context.Context) error {
	began := time.Now()
	read, err := c.readMetadata(ctx)
	if err != nil {
		return err
	}
	c.stale.metadata = false
	switch old := c.metadata.Swap(read); {
	case old == nil:
		c.reviewedAt, c.lastCheck.since = began, c.instanceTime(began).Add(-overlap)
	case !reflect.DeepEqual(old, read):
		c.changed()
	}
	return nil
}

func (c *Catalog) loadViews(ctx context.Context) error {
	read, err := c.readViews(ctx)
	if status := statusOf(err); status == http.StatusForbidden || status == http.StatusBadRequest {
		read = &views{} // lookFor names the grant, should a view be asked for
	} else if err != nil {
		return err
	}
	old := c.views
	c.views, c.stale.views = read, false
	if old != nil && !reflect.DeepEqual(old, read) {
		c.changed()
	}
	return nil
}

func (c *Catalog) loadClasses(ctx context.Context) error {
	c.stale.classes = sortedSet(c.stale.classes)
	for _, names := range chunks(c.stale.classes) {
		err := c.readClasses(ctx, names, func(name string, read class) {
			old, ok := c.classes[name]
			c.classes[name] = read
			if ok && !old.equal(read) {
				c.log.Info("the dictionary changed", "table", name)
				c.changed()
			}
		})
		if err != nil {
			return err
		}
		c.stale.classes = c.stale.classes[len(names):]
	}
	return nil
}

// changed drops the tables before it raises the revision, so whoever sees the new revision gets new tables.
func (c *Catalog) changed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.tables)
	clear(c.findings)
	c.revision.Add(1)
}
