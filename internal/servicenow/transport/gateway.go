package transport

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

// gatewayError is a failure status that something in front of the instance gave. It says nothing about the
// login, the ACLs or the table, and so is no StatusError.
type gatewayError struct{ status int }

func (e *gatewayError) Error() string {
	return fmt.Sprintf("%d %s came from something other than the instance, such as a gateway or a proxy", e.status, http.StatusText(e.status))
}

// fromGateway tells a gateway's failure from the instance's own. It leaves the reply's body to be read again.
func (c *Client) fromGateway(call *call, reply *Reply) bool {
	status, page := reply.Status, IsPage(reply.Header)
	switch {
	case c.opts.Foreign, signedByInstance(reply.Header):
		return false
	case status == http.StatusInternalServerError:
		return page
	case status/100 != 4, status == http.StatusRequestTimeout:
		return false
	case status == http.StatusRequestEntityTooLarge, status == http.StatusRequestURITooLong, status == http.StatusRequestHeaderFieldsTooLarge:
		return false // whoever says so, no retry makes the request smaller
	case call.AnyStatus && status != http.StatusUnauthorized:
		return page // a scripted API's errors have any shape
	case call.token && c.otherProvider() && !c.auth.hasWorked():
		return false // a provider may refuse in any form, and the next attempt sends the secret the other way
	}
	content, _ := io.ReadAll(io.LimitReader(reply.Body, maxErrorBytes)) // what has arrived is judged
	reply.Body = bytes.NewReader(content)
	if call.token {
		return status > http.StatusForbidden || !isOAuthError(content)
	}
	return !isPlatformError(content)
}

// signedByInstance recognises a reply whose body a gateway may have replaced.
func signedByInstance(header http.Header) bool {
	return header.Get("X-Is-Logged-In") != "" || strings.Contains(strings.ToLower(header.Get("WWW-Authenticate")), `realm="service-now"`)
}

// isPlatformError looks for {"error": {"message": …, "detail": …}, "status": "failure"}. Gateways write error.message too.
func isPlatformError(content []byte) bool {
	var body struct {
		Error  struct{ Detail json.RawMessage }
		Status string
	}
	return json.Unmarshal(content, &body) == nil && (body.Status == "failure" || body.Error.Detail != nil)
}

func isOAuthError(content []byte) bool {
	var body struct{ Error string }
	return json.Unmarshal(content, &body) == nil && body.Error != ""
}

// gatewayFailure is an outage once the address has worked. Until then it is more likely a mistake in the settings.
func (c *Client) gatewayFailure(call *call, login *grant, status int) error {
	cause := &gatewayError{status}
	unauthorized := status == http.StatusUnauthorized
	// A password that has never worked is not sent again after any 401, which may be the instance's in disguise.
	if !c.auth.hasWorked() && (unauthorized || c.opts.Beside == nil || !c.opts.Beside.auth.hasWorked()) && status/100 == 4 {
		place, setting := c.cfg.URL+c.cfg.APIPath+" is no ServiceNow API", "servicenow.api_path"
		if call.token {
			place, setting = c.origin.Host+" gives no OAuth token", "servicenow.token_url"
		}
		return problem.Stopf("%s: %w", place, cause).
			Remedyf("check servicenow.url and %s, and that a gateway admits this host and gets any servicenow.extra_headers that it needs", setting)
	}
	if unauthorized && call.candidate == nil && c.usesOAuth() {
		c.invalidate(login) // the gateway may check tokens itself, and a new one counts as no failed login
	}
	return &retriableError{cause: cause}
}
