package dockerconfig

import "encoding/json"

// Registries returns the hosts for which a file has a login or names a helper, and whether it could be read.
func Registries(content string) (hosts []string, ok bool) {
	var c config
	if json.Unmarshal([]byte(content), &c) != nil {
		return nil, false
	}
	for key, entry := range c.Auths {
		if c.CredsStore != "" || entry.Auth+entry.Password+entry.IdentityToken != "" {
			hosts = append(hosts, hostOf(key))
		}
	}
	for key, helper := range c.CredHelpers {
		if helper != "" {
			hosts = append(hosts, hostOf(key))
		}
	}
	return hosts, true
}
