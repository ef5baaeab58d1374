// Package page holds the status page. Its files are served as they are written, and name only relative
// addresses, so that the page also works under a proxy's path prefix.
package page

import (
	"embed"
	"net/http"
	"path"
)

//go:embed assets
var assets embed.FS

// policy lets the page load nothing from elsewhere, and makes the browser refuse to turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Index names the page's own file.
const Index = "status.html"

// Serve writes one of the page's files, and reports false if there is none of that name.
func Serve(w http.ResponseWriter, name string) bool {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		return false
	}
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Content-Type", contentTypes[path.Ext(name)])
	_, _ = w.Write(content) // A reader that left needs no answer.
	return true
}

// The host's table of types is not used, since a browser refuses a script of the wrong type.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
}
