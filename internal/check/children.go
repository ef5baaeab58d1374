package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/nowstream/nowstream/internal/config"
	"github.com/nowstream/nowstream/internal/plan"
	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/servicenow"
	"github.com/nowstream/nowstream/internal/servicenow/query"
)

// checkChildren plans every class, and reads from each that has rows. A class without any needs no grant yet.
func (in *instance) checkChildren(ctx context.Context, s *stream) {
	var classes []*servicenow.Selection
	err := s.plan.EachChild(ctx, func(class *plan.Plan) error {
		classes = append(classes, class.Rows)
		return nil
	})
	in.fail(s.subject(), err)
	var mu sync.Mutex
	var denied []string
	hidden := map[string]bool{}
	each(classes, batchSize, func(class *servicenow.Selection) {
		ofClass := query.Equal("sys_class_name", class.Table)
		inTable, err := in.sample(ctx, s.plan.Rows.Versions(), query.And(s.plan.Filter, ofClass), 1)
		if in.fail(s.subject(), err) || inTable.shown == 0 {
			return
		}
		inClass, err := in.sample(ctx, class, ofClass, smallSample)
		mu.Lock()
		defer mu.Unlock()
		if refusal, ok := errors.AsType[*problem.Problem](err); ok && refusal.Table == class.Table || err == nil && inClass.shown == 0 {
			denied = append(denied, class.Table)
		} else if !in.fail(s.subject(), err) {
			for _, column := range slices.DeleteFunc(inClass.absent, s.plan.Table.Has) {
				hidden[class.Table+"."+column] = true
			}
		}
	})
	if names := some(slices.Sorted(maps.Keys(hidden))); names != "" {
		in.add(Warning, s.subject(), "ACLs hide "+names+" in every sampled row, which would be published as null",
			"grant the user read access to those columns, or list them in exclude_fields")
	}
	if len(denied) > 0 {
		slices.Sort(denied)
		in.add(Problem, s.subject(), fmt.Sprintf("%s shows rows that their own classes do not, which would be dead letters: %s", s.Table, some(denied)),
			"grant the user read access to "+some(denied)+", or leave them out with a filter on sys_class_name")
	}
	closed := slices.DeleteFunc(slices.Clone(s.plan.Table.Descendants), in.catalog.Serves)
	if s.Children && len(closed) > 0 {
		in.add(Warning, s.subject(), "rows of "+some(closed)+" get only the columns of the nearest parent that is open to web services",
			"if their own are wanted, allow those tables to be reached through web services")
	}
}

// checkAnswerChanges tries the tables without which some changes to answers wait for the full pass. The stream's probe has tried the others.
func (in *instance) checkAnswerChanges(ctx context.Context, s *stream) {
	for _, changes := range s.plan.AnswerChanges() {
		if !changes.Optional() || s.Mode == config.Initial {
			continue
		}
		if err := changes.RequireAccess(ctx, in.client); changes.MayFail(err) {
			in.warn(s.subject(), changes.Loss(err))
		} else {
			in.fail(s.subject(), err)
		}
	}
}
