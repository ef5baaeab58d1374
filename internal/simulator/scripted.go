package simulator

import (
	"context"
	"net/http"
)

// Mount serves a Scripted REST or SOAP handler behind the login, under an http.ServeMux pattern such as
// "GET /api/x_acme/orders". UserOf tells it who is calling. It may call back into the instance.
func (in *Instance) Mount(pattern string, handler http.Handler) { in.mounted.Handle(pattern, handler) }

func (c *call) serveMounted() *reply {
	if _, pattern := c.in.mounted.Handler(c.request); pattern == "" {
		return noResource()
	}
	r := c.request.WithContext(context.WithValue(c.request.Context(), userKey{}, c.user.Name))
	return &reply{status: 200, stream: func(w http.ResponseWriter) { c.in.mounted.ServeHTTP(w, r) }}
}
