package check

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// noteProxies names each proxy that the environment puts in the way, since its failures look like the server's.
func (c *checker) noteProxies() {
	for _, server := range []struct{ subject, address string }{
		{"instance", c.cfg.ServiceNow.URL}, {"login", c.cfg.ServiceNow.TokenURL},
		{"registry", c.cfg.SchemaRegistry.URL}, {"registry", c.cfg.SchemaRegistry.TokenURL}, {"kafka", c.cfg.Kafka.SASL.TokenURL},
	} {
		address, err := url.Parse(server.address)
		if err != nil || address.Host == "" {
			continue
		}
		// The error would quote the variable, which may hold a password. The request itself reports it.
		if proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: address}); proxy != nil {
			c.add(Note, server.subject, fmt.Sprintf("requests to %s go through the proxy %s://%s, which %s_PROXY names; NO_PROXY lists the hosts to reach directly",
				address.Host, proxy.Scheme, proxy.Host, strings.ToUpper(address.Scheme)), "")
		}
	}
}
