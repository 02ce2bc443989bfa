package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/swap/secrets"
)

var (
	// variableTables hold variables or parameters. Any of them may be a secret, so a value that looks random is left out.
	variableTables = []string{"env", "set", "query_params"}
	// Of the headers in headerTables, all but plainHeaders are taken for secrets.
	headerTables = []string{"headers", "http_headers"}
	plainHeaders = protocols.LazyRegexp(`(?i)^(accept.*|content-type|user-agent|.*-version|.*-beta|x-mcp-(toolsets|tools|readonly))$`)
)

var (
	variableReference = protocols.LazyRegexp(`\$\{\w+\}|\$[A-Z_]+\b`)
	// harmlessText is what may stand beside a reference or a placeholder, or be the value of a switch with "auth" in its name.
	harmlessText = protocols.LazyRegexp(`(?i)^\s*(bearer|basic|token|true|false|0|1)?\s*$`)
)

// removeSecrets takes the secrets out of settings, and returns the keys that had one. A secret that verbot holds
// becomes its placeholder, and any other is left out.
func (t *settingsCopier) removeSecrets(settings table, parent string) (removed []string) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if masked := secrets.Mask(t.Scrub(key)); masked != key {
			delete(settings, key)
			removed = append(removed, masked)
			continue
		}
		value, inside, ok := t.removeSecretsFromValue(parent, key, settings[key])
		if ok {
			settings[key] = value
		} else {
			delete(settings, key)
			removed = append(removed, key)
		}
		for _, name := range inside {
			removed = append(removed, strings.TrimSuffix(key+"."+name, "."))
		}
	}
	return slices.Compact(removed)
}

// removeSecretsFromValue returns a value without its secrets, the keys that had them, and whether anything is left.
func (t *settingsCopier) removeSecretsFromValue(parent, key string, value any) (cleaned any, removed []string, ok bool) {
	switch value := value.(type) {
	case table:
		return value, t.removeSecrets(value, key), true
	case []any:
		if slices.Contains(commandLineKeys, key) {
			return value, nil, !t.commandHasSecret(value)
		}
		kept := []any{}
		for _, item := range value {
			if item, inside, ok := t.removeSecretsFromValue(parent, key, item); ok && inside == nil {
				kept = append(kept, item)
			} else {
				removed = []string{""} // half a hook would be a broken one
			}
		}
		return kept, removed, true
	case string:
		value = t.Scrub(value)
		return value, nil, !t.isSecret(parent, key, value)
	case bool, nil:
		return value, nil, true
	}
	return value, nil, !t.isSecret(parent, key, fmt.Sprint(value))
}

func (t *settingsCopier) isSecret(parent, key, value string) bool {
	for _, placeholder := range t.Placeholders {
		value = strings.ReplaceAll(value, placeholder, "${placeholder}")
	}
	switch {
	case harmlessText().MatchString(variableReference().ReplaceAllString(value, "")):
		return false
	case secrets.Mask(value) != value, secrets.InCommand(value):
		return true
	case slices.Contains(headerTables, parent):
		return !plainHeaders().MatchString(key)
	case slices.Contains(variableTables, parent), strings.HasSuffix(strings.ToLower(key), "url"):
		return secrets.Named(key) || secrets.LooksRandom(value)
	case key == "command":
		return secrets.LooksRandom(value)
	}
	return secrets.Named(key) && key != "env_key" && parent != "env_http_headers" // those name variables
}

// commandHasSecret reports whether a command's arguments hold a secret, as in --token VALUE, NAME=VALUE or "Header: VALUE".
func (t *settingsCopier) commandHasSecret(args []any) bool {
	flag := ""
	for _, arg := range args {
		word := fmt.Sprint(arg)
		name, value := flag, word
		if i := strings.IndexAny(word, "=:"); i > 0 && secrets.Named(word[:i]) {
			name, value = word[:i], word[i+1:]
		}
		flag = ""
		if strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			name, flag = "", word
		}
		if t.Scrub(word) != word || t.isSecret("env", name, value) {
			return true
		}
	}
	return false
}

// removeSecretsAndWarn is removeSecrets with a warning for each key. MCP servers are handled apart, by adaptServers.
func (t *settingsCopier) removeSecretsAndWarn(label string, settings table) {
	for _, key := range t.removeSecrets(settings, "") {
		advice := ""
		if variable, ok := strings.CutPrefix(key, "env."); ok {
			advice = fmt.Sprintf("; for a placeholder in its place, add to the policy: "+
				"credential NAME token hosts=HOST env=%s from=keyring:NAME", variable)
		}
		t.warn("%s: what looks like a secret in %s is left out of the workspace%s", label, key, advice)
	}
}

// hostOnlyVariables refer to the host's network and folders, and would be wrong in a guest.
var hostOnlyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "CLAUDE_CONFIG_DIR", "CODEX_HOME"}

// dropVariables removes from a table of variables those that are verbot's to set.
func (t *settingsCopier) dropVariables(env table) {
	maps.DeleteFunc(env, func(name string, _ any) bool {
		_, set := t.Env[name]
		return set || slices.Contains(hostOnlyVariables, strings.ToUpper(name))
	})
}
