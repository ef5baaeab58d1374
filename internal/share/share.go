// Package share runs finite exports: a table's rows with the records that belong to them, or a paged endpoint's items.
//
// Every transaction holds some messages and the cursor that follows them, so a run that is killed anywhere
// resumes with no repeat and no loss. A run ends at its first error, and the next one reloads the cursor.
package share

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nowstream/nowstream/cursor"
	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/kafka"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/plan/transform"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/transport"
	"github.com/nowstream/nowstream/internal/share/idlist"
	"github.com/nowstream/nowstream/internal/status"
)

// errNotDue means that a scheduled share's due time was served by someone else.
var errNotDue = errors.New("the share is not due")

// Options say how to start a share.
type Options struct {
	// Restart abandons an unfinished run instead of resuming it.
	Restart bool
	// Inputs take the place of the defaults of an endpoint's inputs.
	Inputs map[string]string
	// worker and due are set by a timetable. due returns the due time that the run serves,
	// and is asked for the last time once no one else can write the cursor.
	worker string
	due    func(scheduleState) (dueTime time.Time, due bool)
}

// Env is what the process lends to a share.
type Env struct {
	plan.ClientOptions
	Instance    *plan.Instance
	Cluster     *kafka.Cluster
	OffsetStore *cursor.OffsetStore
	// Status receives the progress and the execution details.
	Status *status.Recorder
}

// Share is an export whose settings have been checked.
type Share struct {
	cfg      *config.Config
	settings config.Share
	options  Options
}

// New refuses what is wrong in the settings alone, and reads the files of ids. It sends nothing.
func New(cfg *config.Config, settings config.Share, options Options) (*Share, error) {
	if err := cfg.CheckShare(&settings); err != nil {
		return nil, err
	}
	ids, err := idlist.Read(settings.IDs)
	if err := errors.Join(err, checkCombinations(settings, options)); err != nil {
		return nil, err
	}
	// The instance ignores the case of ids, so two spellings of one would fetch its row twice.
	seen := make(map[string]bool, len(ids))
	settings.IDs = slices.DeleteFunc(ids, func(id string) bool {
		folded := strings.ToLower(id)
		repeated := seen[folded]
		seen[folded] = true
		return repeated
	})
	return &Share{cfg, settings, options}, nil
}

func checkCombinations(s config.Share, o Options) error {
	var errs []error
	if column, _ := orderOf(s); column != "" && transform.MaskOf(s.Transforms, column) != transform.Clear {
		errs = append(errs, problem.Usagef("order_by cannot go with a mask on %s, since the order would give its values away", column).
			Remedyf("order by another column"))
	}
	if s.OrderBy != "" && s.Archive {
		errs = append(errs, problem.Usagef("order_by cannot go with archive, since there is no order across tables").Remedyf("remove one of them"))
	}
	if len(o.Inputs) > 0 && s.Endpoint == nil {
		errs = append(errs, problem.Usagef("inputs are for an endpoint, and share %s reads a table", s.Name).Remedyf("select rows with a filter"))
	}
	return errors.Join(errs...)
}

// source is what a share reads: tables, or an endpoint.
type source interface {
	// begin fills in the cursor of a new run.
	begin(ctx context.Context) error
	// export goes on from the cursor to the end.
	export(ctx context.Context) error
	close()
}

// Run resumes the share's unfinished run, or starts one. The summary says what has been committed,
// also beside an error; it is nil if the run never began.
func (s *Share) Run(ctx context.Context, env Env) (*Summary, error) {
	ctx = transport.WithWatcher(transport.WithWaiter(ctx, env.Status.WaitUntil), env.Status.Request)
	r, from, err := s.open(ctx, env)
	if err != nil {
		return nil, err
	}
	defer r.release()
	defer from.close()
	if err := r.takeOver(ctx, from); err != nil {
		return nil, err
	}
	err = from.export(ctx)
	if err == nil {
		err = r.finish(ctx)
	}
	return r.summary(), err
}

// check finds the mistakes that Run would before it touches Kafka.
func (s *Share) check(ctx context.Context, env Env) error {
	r, from, err := s.open(ctx, env)
	if err == nil {
		from.close()
		r.release()
	}
	return err
}

func (s *Share) open(ctx context.Context, env Env) (r *run, from source, err error) {
	s, err = s.withKeyRead()
	if err != nil {
		return nil, nil, err
	}
	r = &run{Share: s, Env: env, client: env.Instance.Client, topics: Topics(s.cfg, s.settings)}
	if s.settings.As != "" {
		r.client, err = s.profileClient(env)
		if err != nil {
			return nil, nil, err
		}
	}
	if s.settings.Endpoint != nil {
		from, err = openEndpoint(r)
	} else {
		from, err = openTables(ctx, r)
	}
	if err != nil {
		r.release()
	}
	return r, from, err
}

// profileClient reads the rows under another login. The dictionary is still read under the main one.
func (s *Share) profileClient(env Env) (*servicenow.Client, error) {
	settings := s.cfg.ServiceNow
	settings.Login = s.cfg.Profiles[s.settings.As]
	// Either would lend the profile the main login's rights.
	settings.TLS.CertFile, settings.TLS.KeyFile, settings.QueryNoDomain = "", "", false
	return servicenow.New(settings, transport.Options{Logger: env.Logger, Dial: env.Dial, Once: true, Beside: env.Instance.Client.Client})
}
