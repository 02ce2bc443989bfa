package agent

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/protocols/spec"
	"verbot/swap"
	"verbot/swap/secrets"
)

// A Server is an MCP server that the policy names.
type Server struct {
	Name, URL string
	// Header is to carry Value, which has the placeholder. Both are empty if the guest is to send nothing.
	Header, Value string
}

// transportKeys are the keys of either agent that say how a server is started, reached or logged in to.
var transportKeys = []string{
	"type", "command", "args", "env", "env_vars", "cwd", "url", "headers", "headersHelper", "oauth", "scopes", "oauth_resource",
	"http_headers", "env_http_headers", "http_headers_helper", "bearer_token", "bearer_token_env_var",
}

// dropServersWithSecrets leaves out those of the policy's servers that a guest may not be told of.
func (t *settingsCopier) dropServersWithSecrets() {
	t.Servers = slices.DeleteFunc(slices.Clone(t.Servers), func(s Server) bool {
		secret := secrets.Mask(t.Scrub(s.URL)) != s.URL
		if secret {
			t.warn("MCP server %s is left out of the workspace, since its url= holds what looks like a secret; give the token by from=",
				s.Name)
		}
		return secret
	})
}

// adaptServers returns the user's MCP servers adapted to a workspace, and the policy's servers that are not among them. describe
// writes one of the policy's in the agent's own format.
func (t *settingsCopier) adaptServers(label string, userSettings table, describe func(Server, table) table) (own, others table) {
	own = table{}
	others = table{}
	for _, s := range t.Servers {
		others[s.Name] = describe(s, nil)
	}
	for _, name := range slices.Sorted(maps.Keys(userSettings)) {
		entry := child(userSettings, name)
		address, _ := entry["url"].(string)
		i := slices.IndexFunc(t.Servers, func(s Server) bool { return s.Name == name || s.Name == credentialName(name) })
		if i < 0 {
			i = slices.IndexFunc(t.Servers, func(s Server) bool { return normalizeURL(s.URL) == normalizeURL(address) })
		}
		if i >= 0 {
			described := describe(t.Servers[i], entry)
			drop(entry, transportKeys...)
			t.removeSecrets(entry, name)
			maps.Copy(entry, described)
			own[name] = entry
			delete(others, t.Servers[i].Name)
		} else if removed := t.removeSecrets(entry, name); removed != nil {
			t.warn("%s: MCP server %s is left out of the workspace, since %s looks like a secret; add to the policy: %s",
				label, name, removed[0], credentialFor(name, address, removed[0]))
		} else if len(entry) > 0 {
			own[name] = entry
		}
	}
	return own, others
}

// normalizeURL returns a URL without the parts that do not tell servers apart.
func normalizeURL(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
	return u.Scheme + "://" + host + strings.TrimSuffix(u.EscapedPath(), "/")
}

var invalidInName = protocols.LazyRegexp(`[^a-z0-9_-]+`)

func credentialName(server string) string {
	return invalidInName().ReplaceAllString(strings.ToLower(server), "-")
}

// credentialFor returns the policy line that would make a left-out server available. key is where its secret was.
func credentialFor(server, address, key string) string {
	name := credentialName(server)
	slot := ""
	table, field, _ := strings.Cut(key, ".")
	if address == "" {
		if table == "env" {
			slot = " env=" + field
		}
		return fmt.Sprintf(`credential %s mcp command="COMMAND"%s from=keyring:%[1]s`, name, slot)
	}
	if strings.HasSuffix(table, "headers") && !strings.EqualFold(field, "Authorization") {
		slot = " header=" + field
	}
	address = normalizeURL(address)
	if secrets.LooksRandom(address) || secrets.Mask(address) != address {
		address = ""
	}
	return fmt.Sprintf("credential %s mcp url=%s%s from=keyring:%[1]s", name, cmp.Or(address, "URL"), slot)
}

// ServersOf returns a policy's MCP servers, each with what an agent is to send it.
func ServersOf(cfg *spec.Config, placeholders *swap.Set) (servers []Server) {
	for _, named := range mcp.ConfiguredServers(cfg) {
		server := Server{Name: named.Name, URL: named.URL}
		placeholder, _ := placeholders.Placeholder(named.Name)
		switch {
		case named.Env == "" || placeholder == "":
		case named.Header == "" || strings.EqualFold(named.Header, "Authorization"):
			server.Header, server.Value = "Authorization", "Bearer "+placeholder
		default:
			server.Header, server.Value = named.Header, placeholder
		}
		servers = append(servers, server)
	}
	return servers
}
