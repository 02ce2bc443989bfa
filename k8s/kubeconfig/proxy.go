package kubeconfig

import (
	"fmt"
	"net/url"
	"slices"

	"verbot/protocols"
)

// checkProxy accepts the proxy-url that kubectl would. Its error does not quote the URL, which may hold a password.
func (c *Context) checkProxy() error {
	if c.Cluster.ProxyURL == "" {
		return nil
	}
	proxy, err := url.Parse(c.Cluster.ProxyURL)
	if err == nil {
		_, err = protocols.ParseEndpoint(proxy.Host, 80)
	}
	if err != nil || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, proxy.Scheme) {
		return fmt.Errorf("the proxy-url of context %q is not an http, https or socks5 URL with a valid host", c.Name)
	}
	return nil
}

// Proxy returns the cluster's proxy-url without its login, or "".
func (c *Context) Proxy() string {
	proxy, err := url.Parse(c.Cluster.ProxyURL)
	if err != nil || proxy.Host == "" {
		return ""
	}
	return proxy.Scheme + "://" + proxy.Host
}
