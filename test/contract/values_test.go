package contract

import (
	"errors"
	"fmt"
	"regexp"
	"time"
)

var currencyAndAmount = regexp.MustCompile(`^[A-Z]{3};-?(\d+|[\d,]+\.\d+)$`)

// moneyHasACurrency relies on core_company.revenue_per_year, which a stock instance has.
func moneyHasACurrency(in *instance) error {
	const field = "revenue_per_year"
	type money struct {
		Currency string `json:"currency_display_value"`
	}
	for _, r := range result[[]map[string]money](in, in.get("core_company", "", "fields="+field, "display_value=all", "limit=1")) {
		return demand(currencyAndAmount.MatchString(r[field].Currency), "the currency_display_value of %s is %q", field, r[field].Currency)
	}
	return fmt.Errorf("%w: core_company shows no row", errUndecided)
}

// durationsAreMoments tries a glide_duration and a timer of task.
func durationsAreMoments(in *instance) error {
	var errs []error
	for _, field := range []string{"calendar_duration", "time_worked"} {
		for _, r := range in.list("task", field+"ISNOTEMPTY", "fields="+field, "limit=1") {
			if r[field] != "" {
				_, err := time.Parse(time.DateTime, r[field])
				errs = append(errs, demand(err == nil, "%s is %q", field, r[field]))
			}
		}
	}
	if len(errs) == 0 {
		return fmt.Errorf("%w: no task has a duration", errUndecided)
	}
	return errors.Join(errs...)
}
