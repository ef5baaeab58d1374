package query

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	scriptPrefix = "javascript:"
	// maxTypos parts a misspelt function from one that is merely not listed here.
	maxTypos = 2
)

// arguments is what a function of GlideSystem takes.
type arguments int

const (
	noArguments arguments = iota + 1
	aNumber
	aDayAndTime
	aTrend
	unchecked
)

// functions are those of GlideSystem that ServiceNow documents for queries.
var functions = func() map[string]arguments {
	all := map[string]arguments{"dateGenerate": aDayAndTime, "datePart": aTrend}
	add := func(takes arguments, names string, prefixes ...string) {
		for name := range strings.FieldsSeq(names) {
			for _, prefix := range prefixes {
				all[prefix+name] = takes
			}
		}
	}
	add(noArguments, `Today Yesterday Tomorrow ThisWeek LastWeek NextWeek ThisMonth LastMonth NextMonth ThisQuarter LastQuarter
		NextQuarter Last2Quarters Next2Quarters ThisYear LastYear NextYear Last2Years OneYearAgo CurrentMinute LastMinute
		Last15Minutes Last30Minutes Last45Minutes CurrentHour LastHour Last2Hours Last7Days Last30Days Last60Days Last90Days
		Last120Days Last3Months Last6Months Last9Months Last12Months`, "beginningOf", "endOf")
	add(unchecked, "Day Week Month Year ThisSchedulePeriod LastSchedulePeriod NextSchedulePeriod SchedulePeriodsAgo", "beginningOf", "endOf")
	add(aNumber, "Ago AgoStart AgoEnd", "minutes", "hours", "days", "months", "quarters")
	add(aNumber, "yearsAgo daysAgoLocal hoursAgoLocal", "")
	add(noArguments, "now nowDateTime nowNoTZ nowGlideDateTime yesterday lastWeek getUserID getUserName userID user_id", "")
	add(unchecked, `getUser getUserDisplayName user getDurationDate getProperty getPreference getMessage getSession
		getCurrentScopeName calDateDiff dateAdd dateDiff hasRole nil`, "")
	return all
}()

var (
	functionName = regexp.MustCompile(`^\s*gs\.(\w+)`)
	// wholeCall is a script that is one call and nothing else.
	wholeCall  = regexp.MustCompile(`^javascript:\s*gs\.(\w+)\s*\(([^()]*)\)[\s;]*$`)
	number     = regexp.MustCompile(`^\s*['"]?[+-]?\d+['"]?\s*$`)
	twoStrings = regexp.MustCompile(`^\s*['"]([^'"]*)['"]\s*,\s*['"]([^'"]*)['"]\s*$`)
	trend      = regexp.MustCompile(`^\s*['"](hour|dayofweek|week|month|quarter|year)['"]\s*,\s*['"]?\w+['"]?\s*,\s*['"](EE|GT|GE|LT|LE)['"]\s*$`)
	aboutUser  = regexp.MustCompile(`\b(gs\.(getUser|user)|getMy[A-Z])`)
)

// Literal reports whether the instance would take value as text. There is no escape for a script.
func Literal(value string) bool {
	value = strings.TrimSpace(value)
	return len(value) < len(scriptPrefix) || !strings.EqualFold(value[:len(scriptPrefix)], scriptPrefix)
}

// IsStockCall reports whether a script is one documented call with plain arguments, which every instance evaluates.
func IsStockCall(script string) bool {
	call := wholeCall.FindStringSubmatch(script)
	if call == nil {
		return false
	}
	switch given := call[2]; functions[call[1]] {
	case noArguments:
		return strings.TrimSpace(given) == ""
	case aNumber:
		return number.MatchString(given)
	case aDayAndTime:
		texts := twoStrings.FindStringSubmatch(given)
		return texts != nil && isDayAndTime(texts[1], texts[2])
	case aTrend:
		return trend.MatchString(given)
	default:
		return false
	}
}

func isDayAndTime(day, clock string) bool {
	_, badDay := time.Parse("2006-1-2", day)
	_, badClock := time.Parse("15:4:5", clock)
	return badDay == nil && (badClock == nil || clock == "start" || clock == "end")
}

// IsAboutUser reports whether a script's result depends on who is logged in.
func IsAboutUser(script string) bool { return aboutUser.MatchString(script) }

// checkScript refuses a value that is a script and cannot be right. Only the instance can judge the other scripts.
func checkScript(value string) error {
	if Literal(value) || IsStockCall(value) {
		return nil
	}
	code := strings.TrimSpace(value)[len(scriptPrefix):]
	refuse := func(cause string) *problem.Problem {
		return problem.Usagef("%s %s, and the instance drops a condition that it cannot evaluate", problem.Quote(value), cause)
	}
	if strings.TrimSpace(code) == "" {
		return refuse("has no script").Remedyf("add a call, as in javascript:gs.daysAgoStart(7)")
	}
	function := functionName.FindStringSubmatch(code)
	if function == nil {
		return nil
	}
	name, takes := function[1], functions[function[1]]
	if takes == 0 {
		if meant, typos := nearestFunction(name); typos <= maxTypos {
			return refuse("calls an unknown function").Remedyf("did you mean gs.%s?", meant)
		}
		return nil
	}
	call := wholeCall.FindStringSubmatch(value)
	switch {
	case !strings.Contains(code, ")") && name != "user":
		return refuse("is not a whole call").Remedyf("end it with its arguments in parentheses, as in gs.daysAgoStart(7) or gs.endOfToday()")
	case call == nil:
	case takes == aNumber && !strings.ContainsAny(call[2], "0123456789"):
		return refuse("lacks its number").Remedyf("write it as in gs.%s(7)", name)
	case takes == aDayAndTime && twoStrings.MatchString(call[2]):
		return refuse("names no day and time").Remedyf("write it as in gs.dateGenerate('2026-07-01','17:00:00'), or with 'start' or 'end' for the time")
	case takes == aTrend:
		return refuse("names no part of a date").
			Remedyf("give a part (hour, dayofweek, week, month, quarter or year), its value, and EE, GT, GE, LT or LE, as in gs.datePart('dayofweek','monday','EE')")
	}
	return nil
}

// MeantFunction returns the documented function whose name is nearest to the one that a script calls on gs.
// It is empty if the script calls none, or a documented one.
func MeantFunction(script string) string {
	_, code, _ := strings.Cut(script, ":")
	function := functionName.FindStringSubmatch(code)
	if function == nil || functions[function[1]] != 0 {
		return ""
	}
	meant, _ := nearestFunction(function[1])
	return "gs." + meant
}

func nearestFunction(name string) (nearest string, typos int) {
	edits := func(known string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(known))
	}
	for _, known := range slices.Sorted(maps.Keys(functions)) {
		if n := edits(known); nearest == "" || n < typos {
			nearest, typos = known, n
		}
	}
	return nearest, typos
}
