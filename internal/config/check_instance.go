package config

import (
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/nowstream/nowstream/internal/problem"
)

const (
	hostedDomain      = ".service-now.com"
	instanceAllowHTTP = "servicenow.allow_http"
)

var (
	bareInstance = regexp.MustCompile(`^[a-zA-Z0-9-]+/?$`)
	// pagePath matches what a browser's address bar or a REST explorer shows after an instance's host.
	pagePath = regexp.MustCompile(`^/(api|now|nav|sp|esc|kb|ui)(/|$)|\.do\b`)
	apiPath  = regexp.MustCompile(`^[a-zA-Z0-9._~/-]*$`)
)

func (s *ServiceNow) check(r report) {
	s.APIPath = "/" + strings.Trim(s.APIPath, "/")
	if !apiPath.MatchString(s.APIPath) {
		r.failf("servicenow.api_path", "servicenow.api_path is not a path").Remedyf("write only what follows the host, as in /gateway/api/now")
	}
	s.APIPath = strings.TrimSuffix(s.APIPath, "/")
	if s.URL != "" {
		s.checkAddress(r)
	}
	r.checkTokenURL("servicenow.token_url", s.TokenURL, s.AllowHTTP, instanceAllowHTTP)
	r.checkHeaderNames("servicenow.extra_headers", s.ExtraHeaders)
}

func (r report) checkHeaderNames(key string, headers map[string]Secret) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if !headerName.MatchString(name) {
			// A name is not shown: "Name: value" typed as one holds the secret.
			r.failf(key, "a name in %s cannot be an HTTP header's", key).Remedyf("use letters, digits and -")
		}
	}
}

// checkAddress reduces URL to its scheme and host, and names the instance after the host.
func (s *ServiceNow) checkAddress(r report) {
	const key = "servicenow.url"
	address := r.checkURL(key, withScheme(s.URL))
	if address == nil {
		return
	}
	host := strings.ToLower(address.Hostname())
	hosted := strings.HasSuffix(host, hostedDomain)
	r.checkEncrypted(key, address, s.AllowHTTP, instanceAllowHTTP)
	if path := strings.TrimRight(address.Path, "/"); !hosted && !pagePath.MatchString(path) && !strings.HasPrefix(s.APIPath, path) {
		r.failf(key, "%s has the path %s, which may be a gateway's", key, problem.Quote(path)).
			Remedyf("give only the host; behind a gateway, put the whole path of the API in servicenow.api_path")
	}
	s.URL = address.Scheme + "://" + strings.ToLower(address.Host)
	if address.Scheme == "https" {
		s.URL = strings.TrimSuffix(s.URL, ":443")
	}
	if s.InstanceName == "" {
		s.InstanceName, _, _ = strings.Cut(host, ".")
		s.guessedName = !hosted
	}
}

// withScheme completes an instance's bare name or host.
func withScheme(address string) string {
	if strings.Contains(address, ":/") { // with one slash, checkURL refuses it
		return address
	}
	if parsed, err := url.Parse("//" + address); err == nil && isLoopback(parsed.Hostname()) {
		return "http://" + address
	}
	if bareInstance.MatchString(address) {
		return "https://" + strings.TrimSuffix(address, "/") + hostedDomain
	}
	return "https://" + address
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// checkURL returns nil for a bad address, which it does not show, since it may hold a password.
func (r report) checkURL(key, text string) *url.URL {
	address, err := url.Parse(text)
	switch {
	case err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http":
		r.failf(key, "%s is not a web address", key).Remedyf("write it as https://host or https://host:port")
	case address.User != nil:
		r.failf(key, "%s holds a login", key).Remedyf("remove all up to the @, and give the login in its own settings")
	default:
		return address
	}
	return nil
}
