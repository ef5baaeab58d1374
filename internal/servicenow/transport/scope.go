package transport

import (
	"net/http"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// scopeError is the instance's refusal of a whole API to an OAuth client. It is no StatusError, since callers
// take a 403 to be about one table or one file.
type scopeError struct{ text string }

func (e *scopeError) Error() string { return e.text }

// explainScope gives a refusal by scope its remedy, and returns any other as it is.
// Only the reply's wording tells it from a refusal by an ACL.
func explainScope(call *call, status *StatusError) error {
	said := strings.ToLower(status.Message + " " + status.Detail)
	if status.Status != http.StatusForbidden || !strings.Contains(said, "unscoped api") && !strings.Contains(said, "api access scope") {
		return status
	}
	return problem.Stopf("the OAuth client's scope does not cover %s: %w", call.name(), &scopeError{status.Error()}).
		Remedyf("in the client's Application Registry entry, add to Auth Scopes useraccount or a scope that covers this API, and name it in servicenow.scope; " +
			"or set Scope Restriction to Broadly scoped")
}
