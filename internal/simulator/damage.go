package simulator

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"time"
)

const (
	quotaMessage  = "Transaction cancelled: maximum execution time exceeded"
	poisonMessage = "java.lang.NullPointerException"
	forever       = 100 * 365 * 24 * time.Hour
)

func (c *call) frontDoorFault() *reply {
	switch f := c.strike(Hibernating, NotRun, RateLimited, ServerError, GatewayError, Unauthorized); f.Kind {
	case Hibernating:
		return htmlReply(200, "Your instance is hibernating")
	case NotRun:
		return &reply{status: 202}
	case RateLimited:
		if f.Delay > 0 {
			return rateLimited(cmp.Or(c.behavior.RequestsPerHour, 1000), f.Delay)
		}
		return htmlReply(429, "Too Many Requests")
	case ServerError:
		return failure(cmp.Or(f.Status, 500), quotaMessage, "")
	case GatewayError:
		return gatewayReply(cmp.Or(f.Status, 502), f.Body)
	case Unauthorized:
		return notAuthenticated()
	}
	return nil
}

func gatewayReply(status int, body string) *reply {
	r := htmlReply(status, http.StatusText(status))
	if body != "" {
		r = newReply(status, jsonType, []byte(body))
	}
	r.header.Set("Server", "gateway")
	r.header[http.CanonicalHeaderKey("X-Transaction-ID")] = nil
	return r
}

func (c *call) damage(r *reply) *reply {
	if r.status != 200 || r.stream != nil {
		return r
	}
	kinds := []FaultKind{BrokenJSON, SlowReply}
	if !c.log.Batched {
		kinds = append(kinds, CutConnection, StalledBody)
	}
	if bytes.HasPrefix(r.body, []byte(listOpening)) && c.log.API != AggregateAPI {
		kinds = append(kinds, ErrorAfterHalf)
	}
	half := len(r.rowEnds) / 2
	switch f := c.strike(kinds...); f.Kind {
	case ErrorAfterHalf:
		end := len(listOpening)
		if half > 0 {
			end = r.rowEnds[half-1] + len(",")
		}
		r.body, c.log.Rows = appendCancellation(r.body[:end], quotaMessage), half
	case BrokenJSON:
		at := len("{")
		if len(r.rowEnds) > 0 {
			at = r.rowEnds[half] - len("}")
		}
		r.body = slices.Insert(r.body, at, ']')
	case CutConnection:
		r.cut = true
	case StalledBody:
		r.stall = cmp.Or(f.Delay, forever)
	case SlowReply:
		r.delay += f.Delay
	}
	return r
}

// appendCancellation ends a list whose next row was due: valid JSON, with a string in that row's place.
func appendCancellation(out []byte, message string) []byte {
	return appendError(append(out, `""],`...), message, message+". Check logs for error trace.")
}

// rowFaults returns a function that spoils the row rendered at out[start:], and reports false if it is poison.
func (c *call) rowFaults(w *renderer) func(out []byte, start int, r *record) ([]byte, bool) {
	candidates := c.candidates(PoisonID, PoisonRow, EmptyObject, InvalidUTF8)
	return func(out []byte, start int, r *record) ([]byte, bool) {
		for _, f := range candidates {
			if !listedOrAny(f.fault.IDs, r.id()) {
				continue
			}
			switch f.fault.Kind {
			case EmptyObject:
				if f.fires() {
					return append(out[:start], "{}"...), true
				}
			case InvalidUTF8:
				if at := w.textOffset(out[start:], f.fault.Columns); at > 0 && f.fires() {
					out = slices.Insert(out, start+at, 0xff, 0xc3)
				}
			default:
				if (f.fault.Kind == PoisonID || !w.onlyIDs()) && f.fires() {
					return out, false
				}
			}
		}
		return out, true
	}
}

// textOffset returns where in a rendered row the value of one of some columns starts, or 0.
func (w *renderer) textOffset(row []byte, columns []string) int {
	if len(columns) == 0 {
		columns = []string{"short_description", "name"}
		for _, f := range w.fields {
			if f.Type == "string" && len(f.Choices) == 0 {
				columns = append(columns, f.Name)
			}
		}
	}
	for _, name := range columns {
		key := `"` + name + `":`
		at := bytes.Index(row, []byte(key))
		if at < 0 {
			continue
		}
		at += len(key)
		if row[at] == '{' {
			member := `"display_value":`
			if w.raw {
				member = `"value":`
			}
			at += bytes.Index(row[at:], []byte(member)) + len(member)
		}
		return at + len(`"`)
	}
	return 0
}

func (b *binder) rangeFault(kind FaultKind, column string) bool {
	for _, f := range b.candidates(kind) {
		if !listedOrAny(f.fault.Columns, column) {
			continue
		}
		if _, drawn := b.rangeFaults[f]; !drawn {
			b.rangeFaults[f] = f.fires()
		}
		if b.rangeFaults[f] {
			return true
		}
	}
	return false
}

func (c *call) missingIndexDelay(s *selection) time.Duration {
	for _, f := range c.candidates(MissingIndex) {
		columns := f.fault.Columns
		if len(columns) == 0 {
			columns = []string{"sys_updated_on", "sys_created_on"}
		}
		if len(s.order) > 0 && slices.Contains(columns, s.order[0].Name) && f.fires() {
			return f.fault.Delay
		}
	}
	return 0
}
