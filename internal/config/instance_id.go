package config

import (
	"net/url"
	"strings"
)

// InstanceID names the instance in cursors and headers. It stays the same when a gateway is put in front
// and instance_name says what lies behind.
func (s ServiceNow) InstanceID() string {
	address, err := url.Parse(s.URL)
	if err != nil {
		return s.URL
	}
	label, domain, _ := strings.Cut(address.Hostname(), ".")
	switch {
	case domain == "service-now.com":
		return label
	case s.InstanceName != "" && s.InstanceName != label:
		return s.InstanceName
	default:
		return address.Host
	}
}
