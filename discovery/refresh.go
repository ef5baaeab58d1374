package discovery

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nowstream/nowstream/internal/servicenow/query"
)

const (
	// overlap is how long after its timestamp a dictionary row may be committed and still be found by a check.
	overlap    = 10 * time.Minute
	typePrefix = "type "
	// burst is more recent rows than are worth listing over and over, as after a plugin is installed.
	burst = 200
	// reviewInterval is how often everything is read again, for changes that stamp no row, such as a dropped column.
	reviewInterval = 10 * time.Minute
)

// check is the outcome of looking for changes.
type check struct {
	number uint64
	err    error
	// since is the instance's time from which the next check lists rows.
	since time.Time
	// unknownNames are the tables, and after typePrefix the types, that sys_dictionary names and the metadata lacks.
	// Each causes one reread of the metadata, not one at every check.
	unknownNames map[string]bool
	hidden       hiddenRows
	// probed says that sys_dictionary honours the conditions of a check.
	probed bool
}

// hiddenRows counts the rows that ACLs hid from each query of a check. One more may be a column that turned secret.
type hiddenRows struct{ recent, secret int }

// Refresh returns once a check for changes that began after the call has finished. Concurrent callers share
// one check, which is a few small requests side by side if nothing changed. Every ten minutes one caller also compares
// all that is loaded with the instance, while the others go on.
func (c *Catalog) Refresh(ctx context.Context) error {
	wanted := c.checks.Load() + 1
	if err := c.lock(ctx); err != nil {
		return err
	}
	if c.lastCheck.number < wanted && c.metadata.Load() != nil {
		number := c.checks.Add(1)
		err := c.check(ctx)
		if ctx.Err() != nil { // this caller's own failure, which the others must not share
			c.unlock()
			return ctx.Err()
		}
		c.lastCheck.number, c.lastCheck.err = number, err
	}
	if err := c.lastCheck.err; err != nil || c.metadata.Load() == nil || time.Since(c.reviewedAt) < reviewInterval || c.reviewing.Swap(true) {
		c.unlock()
		return err
	}
	defer c.reviewing.Store(false)
	classes, views := maps.Clone(c.classes), c.views
	c.unlock()
	return c.review(ctx, classes, views)
}

// check reads again the classes that differ from the recent and the secret rows of the dictionary.
func (c *Catalog) check(ctx context.Context) error {
	if !c.lastCheck.probed {
		if err := c.client.Probe(ctx, stampedDictionary); err != nil {
			return err
		}
		c.lastCheck.probed = true
	}
	meta, began := c.metadata.Load(), time.Now()
	var relisted []string
	var listings errgroup.Group
	listings.Go(func() (err error) {
		relisted, err = c.changedListings(ctx, meta)
		return err
	})
	listed, hidden, err := c.listRecentAndSecret(ctx, meta)
	if err := cmp.Or(err, listings.Wait()); err != nil {
		return err
	}
	for _, table := range relisted {
		c.stale.metadata = true
		// A column that is no longer listed may have been dropped, which stamps nothing.
		for name := range meta.listings[table].columns {
			c.stale.add(meta.classesFor(name)...)
		}
	}
	if hidden.recent > c.lastCheck.hidden.recent || hidden.secret > c.lastCheck.hidden.secret {
		c.stale.metadata = true
		c.stale.add(slices.Collect(maps.Keys(c.classes))...)
	}
	recent, unknownNames := 0, map[string]bool{}
	for name, entries := range listed {
		if _, ok := meta.objects[name]; !ok {
			unknownNames[name] = true
			c.stale.metadata = c.stale.metadata || !c.lastCheck.unknownNames[name] && meta.secrets[name] == nil
		}
		for _, e := range entries {
			if class, ok := c.classes[name]; ok && !slices.Contains(class.entries, e) {
				c.stale.add(name)
			}
			wasSecret := slices.ContainsFunc(meta.secrets[name], func(s entry) bool { return s.element == e.element })
			if !wasSecret && !meta.typesPartial && meta.types.isUnlisted(e.internalType) {
				unknownNames[typePrefix+e.internalType] = true
				c.stale.metadata = c.stale.metadata || !c.lastCheck.unknownNames[typePrefix+e.internalType]
			} else if isSecret := meta.types.isSecret(e.internalType); isSecret != wasSecret || isSecret && !slices.Contains(meta.secrets[name], e) {
				c.stale.metadata = true
			} else if !isSecret {
				recent++
			}
		}
	}
	if err := c.load(ctx); err != nil {
		return err
	}
	// The clock has whole seconds, and the nodes of an instance differ a little.
	since := c.instanceTime(began).Add(-2 * time.Second)
	if recent < burst {
		since = since.Add(-overlap)
	}
	if since.After(c.lastCheck.since) {
		c.lastCheck.since = since
	}
	c.lastCheck.unknownNames, c.lastCheck.hidden = unknownNames, hidden
	return nil
}

// listRecentAndSecret lists the rows stamped recently, and the secret ones whatever their stamp, since an update set
// brings its old timestamps along. It takes two queries: the stamp is stored in sys_metadata and the type
// in sys_dictionary, so no index can serve an OR of the two.
func (c *Catalog) listRecentAndSecret(ctx context.Context, meta *metadata) (listed map[string][]entry, hidden hiddenRows, err error) {
	secretTyped := meta.secretTyped()
	// With typesPartial the query lists every type that is not secret, and the URL has no room for table names.
	if names := chunks(c.watched()); len(names) == 1 && !meta.typesPartial {
		relevant := query.In("name", names[0]...)
		if c.displaysWatched.Load() {
			relevant = query.Or(relevant, meta.displayCandidates())
		}
		secretTyped = query.And(secretTyped, relevant)
	}
	var secrets map[string][]entry
	var both errgroup.Group
	both.Go(func() (err error) {
		listed, hidden.recent, err = c.readEntriesSince(ctx, meta, c.lastCheck.since)
		return err
	})
	both.Go(func() (err error) {
		secrets, hidden.secret, err = c.readEntries(ctx, meta, secretTyped)
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, hidden, err
	}
	for name, entries := range secrets {
		listed[name] = append(listed[name], entries...)
	}
	return listed, hidden, nil
}

// watched lists the classes that can make a column of a loaded table secret. It is nil if any class can,
// as for an audit table, whose rows are about the columns of all others.
func (c *Catalog) watched() []string {
	names := slices.Collect(maps.Keys(c.classes))
	if slices.ContainsFunc(names, func(name string) bool {
		return subjectsOf(name, nil, "") != nil || strings.HasPrefix(name, archivePrefix)
	}) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, table := range c.tables {
		names = append(names, table.Descendants...)
	}
	return sortedSet(append(names, c.keyedTables(c.metadata.Load())...))
}

func (c *Catalog) instanceTime(moment time.Time) time.Time {
	return c.client.Now().Add(-time.Since(moment))
}

// review reads everything again without readLock, and takes it only to load what differs.
func (c *Catalog) review(ctx context.Context, classes map[string]class, known *views) error {
	began := time.Now()
	read, err := c.readMetadata(ctx)
	if err != nil {
		return err
	}
	found := staleness{metadata: !reflect.DeepEqual(read, c.metadata.Load())}
	if known != nil && len(known.byName) > 0 {
		read, err := c.readViews(ctx)
		found.views = err != nil || !reflect.DeepEqual(read, known)
	}
	for _, names := range chunks(slices.Sorted(maps.Keys(classes))) {
		err := c.readClasses(ctx, names, func(name string, read class) {
			if !read.equal(classes[name]) {
				found.add(name)
			}
		})
		if err != nil {
			return err
		}
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	c.stale.metadata, c.stale.views = c.stale.metadata || found.metadata, c.stale.views || found.views
	c.stale.add(found.classes...)
	c.reviewedAt = began
	return c.load(ctx)
}
