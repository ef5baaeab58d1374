package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nowstream/nowstream/internal/problem"
	"github.com/nowstream/nowstream/internal/simulator"
)

// faultFlags are the lock-downs and faults that simulate is asked to have.
type faultFlags struct {
	deny, hideRows, hideColumns, faults []string
	timeZone                            string
}

// offeredFaults are the faults that need no parameter but their rate.
var offeredFaults = []simulator.Fault{
	{Kind: simulator.RateLimited, Delay: 2 * time.Second},
	{Kind: simulator.ServerError},
	{Kind: simulator.GatewayError},
	{Kind: simulator.Hibernating},
	{Kind: simulator.Unauthorized},
	{Kind: simulator.BrokenJSON},
	{Kind: simulator.ErrorAfterHalf},
	{Kind: simulator.CutConnection},
	{Kind: simulator.BatchRefused},
	{Kind: simulator.MissingIndex, Delay: 2 * time.Second},
	{Kind: simulator.RangeIgnored},
	{Kind: simulator.RangeEmpty},
	{Kind: simulator.RangeRefused},
}

func faultNames() string {
	var names []string
	for _, fault := range offeredFaults {
		names = append(names, string(fault.Kind))
	}
	return strings.Join(names, ", ")
}

func (t *faultFlags) declare(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&t.deny, "deny", nil, "answer 403 for this `TABLE`")
	flags.StringSliceVar(&t.hideRows, "hide-rows", nil, "count this `TABLE`'s rows and show none, as a row ACL does")
	flags.StringSliceVar(&t.hideColumns, "hide-column", nil, "leave this `TABLE.COLUMN` out of replies, as a column ACL does")
	flags.StringVar(&t.timeZone, "time-zone", "", "read the times in queries in this `ZONE`, and not as UTC")
	flags.StringSliceVar(&t.faults, "fault", nil, "misbehave as `KIND[=SHARE]` says, in that share of requests or in all: "+faultNames())
}

// apply reports every mistake together.
func (t *faultFlags) apply(instance *simulator.Instance) error {
	var mistakes []error
	each := func(flag string, values []string, apply func(*simulator.Instance, string) error) {
		for _, value := range values {
			if err := apply(instance, strings.TrimSpace(value)); err != nil {
				mistakes = append(mistakes, fmt.Errorf("%s: %w", flag, err))
			}
		}
	}
	each("--deny", t.deny, func(in *simulator.Instance, table string) error {
		return restrict(in, simulator.Rule{Table: table, Deny: true})
	})
	each("--hide-rows", t.hideRows, func(in *simulator.Instance, table string) error {
		return restrict(in, simulator.Rule{Table: table, HideRow: func(simulator.Record) bool { return true }})
	})
	each("--hide-column", t.hideColumns, func(in *simulator.Instance, name string) error {
		table, column, _ := strings.Cut(strings.ToLower(name), ".")
		return restrict(in, simulator.Rule{Table: table, HideColumns: []string{column}})
	})
	each("--fault", t.faults, inject)
	each("--time-zone", strings.Fields(t.timeZone), readTimesIn)
	return errors.Join(mistakes...)
}

func restrict(instance *simulator.Instance, rule simulator.Rule) error {
	rule.Table = strings.ToLower(rule.Table)
	if !slices.Contains(instance.Tables(), rule.Table) {
		return problem.Usagef("there is no table %q", rule.Table).Remedyf("name one such as incident, sys_dictionary or sys_audit_delete")
	}
	for _, name := range rule.HideColumns {
		if !slices.ContainsFunc(instance.Columns(rule.Table), func(c simulator.Column) bool { return c.Name == name }) {
			return problem.Usagef("%s has no column %q", rule.Table, name).Remedyf("name one such as incident.caller_id")
		}
	}
	instance.Restrict(rule)
	return nil
}

func inject(instance *simulator.Instance, text string) error {
	kind, share, shared := strings.Cut(text, "=")
	i := slices.IndexFunc(offeredFaults, func(f simulator.Fault) bool { return strings.EqualFold(string(f.Kind), kind) })
	if i < 0 {
		return problem.Usagef("there is no fault %q", kind).Remedyf("use one of %s", faultNames())
	}
	fault := offeredFaults[i]
	if shared {
		var err error
		fault.Probability, err = strconv.ParseFloat(share, 64)
		if err != nil || !(fault.Probability > 0 && fault.Probability <= 1) {
			return problem.Usagef("%q is no share of requests", share).Remedyf("use a number above 0 and up to 1, as in %s=0.1", kind)
		}
	}
	instance.Inject(fault)
	return nil
}

func readTimesIn(instance *simulator.Instance, name string) error {
	zone, err := time.LoadLocation(name)
	if err != nil {
		return problem.Usagef("%w", err).Remedyf("use a name such as Europe/Berlin")
	}
	instance.Configure(func(b *simulator.Behavior) { b.TimeZone, b.LiteralsInUserZone = zone, true })
	return nil
}
