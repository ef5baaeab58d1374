package share

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/share/endpoint"
	"github.com/nowstream/nowstream/producer"
)

// firstItems is how many items may go by before each mask must have matched one.
const firstItems = 1000

var errLimitReached = errors.New("the limit is reached")

// items exports a paged endpoint.
type items struct {
	*run
	source *endpoint.Reader
	stream config.Stream
	format *producer.ObjectFormat
	// unmatched holds the masks that no item has matched yet, and examined counts the items. Nothing is committed meanwhile.
	unmatched []string
	examined  int
}

func openEndpoint(r *run) (source, error) {
	e := &items{run: r, stream: r.settings.Stream}
	e.stream.Table = e.stream.Name
	var err error
	e.format, err = producer.NewObjectFormat(e.stream, r.cfg.ServiceNow, r.topics[0])
	if err != nil {
		return nil, err
	}
	e.source, err = endpoint.Open(*r.settings.Endpoint, r.client.Client, r.cfg.ServiceNow, transport.Options{Logger: r.Logger, Dial: r.Dial})
	return e, err
}

func (e *items) close() { e.source.Close() }

func (e *items) begin(context.Context) error {
	start, err := e.source.Start(e.options.Inputs)
	e.at.Endpoint, e.at.Run.Estimate = &start, int64(e.settings.Limit)
	return err
}

func (e *items) export(ctx context.Context) error {
	if err := e.awaitWindow(ctx); err != nil || e.full() {
		return err
	}
	if e.at.Run.Rows == 0 {
		e.unmatched = slices.Sorted(maps.Keys(e.stream.Mask))
	}
	err := e.source.Read(ctx, *e.at.Endpoint, endpoint.Sink{
		Item: func(object []byte, next endpoint.Cursor) error {
			*e.at.Endpoint = next
			e.examine(object)
			if e.addObject(e.format, e.stream, strconv.Itoa(next.Total), object) {
				e.at.Run.Rows++
			}
			if e.full() {
				return errLimitReached
			}
			if len(e.unmatched) > 0 && e.examined < firstItems {
				return nil
			}
			if err := e.checkMasks(); err != nil {
				return err
			}
			return e.commitIfDue(ctx)
		},
		Page: func(page endpoint.Page) error {
			*e.at.Endpoint, e.at.Run.SkippedPages = page.Next, page.Next.Skipped
			e.Status.Page("endpoint", page.Method+" "+page.Target, page.Items, page.Duration)
			if len(e.unmatched) > 0 && e.examined < firstItems && !page.Next.Done {
				return e.awaitWindow(ctx)
			}
			if err := e.checkMasks(); err != nil {
				return err
			}
			if err := e.commit(ctx); err != nil || page.Next.Done {
				return err
			}
			return e.awaitWindow(ctx)
		},
	})
	if e.format.LackedKey() {
		e.Status.Warn(problem.Warnf("items with nothing in %q were keyed by their position", e.stream.KeyField).
			Remedyf("check key_field"))
	}
	if err == nil || errors.Is(err, errLimitReached) {
		return e.checkMasks()
	}
	return err
}

// examine strikes off the masks that an item matches, in itself or in a field that is computed.
func (e *items) examine(object []byte) {
	if len(e.unmatched) == 0 {
		return
	}
	if item, err := transform.DecodeObject(object); err == nil {
		e.examined++
		e.unmatched = slices.DeleteFunc(e.unmatched, func(path string) bool {
			first, _, _ := strings.Cut(path, ".")
			return transform.Holds(item, path) || e.stream.Set[path] != "" || e.stream.Set[first] != ""
		})
	}
}

// checkMasks refuses a mask that has matched nothing, since a misspelt one leaves its field in clear.
func (e *items) checkMasks() error {
	if len(e.unmatched) == 0 || e.examined == 0 {
		return nil
	}
	return problem.Usagef("mask: %s matches nothing in the first %s, so nothing was published", strings.Join(e.unmatched, ", "), english.Plural(e.examined, "item", "")).
		Remedyf("correct the name, minding its letter case, or declare a field that few items have, as in set: {card: card}; then share with --restart")
}

func (e *items) full() bool { return e.settings.Limit > 0 && e.at.Run.Rows >= int64(e.settings.Limit) }
