package contract

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nowstream/nowstream/internal/servicenow/transport"
)

// sampleSize bounds the rows that the checks look at, so that they are cheap on a table of any size.
const sampleSize = 12

// errUndecided means that the instance holds nothing to try an assumption on.
var errUndecided = errors.New("it cannot be told")

// instance is one attempt's view of the instance. After a failed request it sends nothing more, and gives empty replies.
type instance struct {
	ctx      context.Context
	client   *transport.Client
	apiPath  string
	noDomain bool
	table    string
	// rows are some of the table's, each with sys_id and sys_updated_on.
	rows []row
	err  error
}

type row map[string]string

type reply struct {
	status int
	header http.Header
	body   []byte
}

// try reads a fresh sample and checks one assumption.
func (in instance) try(a assumption) error {
	for _, r := range in.list(in.table, "", "fields=sys_id,sys_updated_on", "limit=100") {
		if r["sys_id"] != "" && r["sys_updated_on"] != "" && len(in.rows) < sampleSize {
			in.rows = append(in.rows, r)
		}
	}
	if in.err == nil && len(in.rows) < 4 {
		return fmt.Errorf("%s shows fewer than 4 rows with sys_id and sys_updated_on; name another table in %s", in.table, tableVariable)
	}
	var verdict error
	if in.err == nil {
		verdict = a.check(&in)
	}
	if in.err != nil {
		return in.err
	}
	return verdict
}

func (in *instance) send(request transport.Request) (r reply) {
	if in.err == nil {
		request.AnyStatus = true
		in.err = in.client.Do(in.ctx, request, func(answer *transport.Reply) (err error) {
			r.status, r.header = answer.Status, answer.Header
			r.body, err = io.ReadAll(answer.Body)
			return err
		})
	}
	return r
}

// parameters takes options as "limit=1", without their sysparm_.
func (in *instance) parameters(query string, options ...string) url.Values {
	values := url.Values{"sysparm_query": {query}}
	if in.noDomain {
		values.Set("sysparm_query_no_domain", "true")
	}
	for _, option := range options {
		name, value, _ := strings.Cut(option, "=")
		values.Set("sysparm_"+name, value)
	}
	return values
}

// request asks for a list as the connector does, unless the options say otherwise.
func (in *instance) request(table, query string, options ...string) transport.Request {
	usual := []string{"fields=sys_id", "limit=" + strconv.Itoa(2*sampleSize), "no_count=true", "exclude_reference_link=true", "suppress_pagination_header=true"}
	return transport.Request{Path: "/v2/table/" + url.PathEscape(table), Query: in.parameters(query, append(usual, options...)...)}
}

func (in *instance) get(table, query string, options ...string) reply {
	return in.send(in.request(table, query, options...))
}

// decode reads a reply that must be a success.
func decode[T any](in *instance, r reply) (value T) {
	if in.err == nil && r.status != http.StatusOK {
		var body struct{ Error struct{ Message string } }
		_ = json.Unmarshal(r.body, &body) // a body of another shape leaves only the status
		in.err = fmt.Errorf("the instance answered %d %.200q", r.status, body.Error.Message)
	}
	if in.err == nil {
		if err := json.Unmarshal(r.body, &value); err != nil {
			in.err = fmt.Errorf("the reply has another shape: %w", err)
		}
	}
	return value
}

func result[T any](in *instance, r reply) T { return decode[struct{ Result T }](in, r).Result }

func (in *instance) list(table, query string, options ...string) []row {
	return result[[]row](in, in.get(table, query, options...))
}

// ids returns the ids of the table's rows that match, in the instance's order.
func (in *instance) ids(query string, options ...string) []string {
	return idsOf(in.list(in.table, query, options...))
}

func idsOf(rows []row) (ids []string) {
	for _, r := range rows {
		ids = append(ids, r["sys_id"])
	}
	return ids
}

// sample is the condition that matches in.rows.
func (in *instance) sample() string { return "sys_idIN" + strings.Join(idsOf(in.rows), ",") }

// first is the condition that matches the first of in.rows.
func (in *instance) first() string { return "sys_id=" + in.rows[0]["sys_id"] }

// whole returns every column of the first row.
func (in *instance) whole() row {
	all := row{}
	for _, r := range in.list(in.table, in.first(), "fields=") {
		maps.Copy(all, r)
	}
	return all
}

// matches demands that a query gives exactly these rows, in any order.
func (in *instance) matches(query string, ids ...string) error {
	return same(query, slices.Sorted(slices.Values(in.ids(query))), slices.Sorted(slices.Values(ids)))
}

func same(what string, got, want []string) error {
	return demand(slices.Equal(got, want), "%.300q gave %.40q, and should give %.40q", what, got, want)
}

func demand(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
