package git

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"verbot/internal/host/gitconfig"
	"verbot/internal/host/text"
	"verbot/protocols/spec"
	"verbot/swap"
)

// TokenKind is how a git credential is sent: as a token, wherever the guest puts its placeholder.
var TokenKind = &swap.Kind{MayBeInParameters: true, ForCodeHost: true}

// credential is a token that the guest's git sends as the password of Basic authentication.
var credential = spec.CredentialKind{
	Name:    "git",
	Kind:    TokenKind,
	Options: []string{"hosts", "from", "env", "user", "shape", "ttl", "ask", "optional", "lazy"},
	Parse:   parseCredential,
}

func parseCredential(_ *spec.Config, s spec.Statement, c *swap.Credential) error {
	c.User = cmp.Or(c.User, "x-access-token") // a forge looks only at the token
	if strings.ContainsAny(c.User, ":\n") {
		return errors.New("a user's name cannot hold a colon")
	}
	if err := spec.CheckSingleSecret(s, c); err != nil {
		return err
	}
	spec.UseSourceVariable(s, c)
	return nil
}

// clientSettings returns a configuration file with each credential's login.
func clientSettings(client *spec.Client) []spec.ClientSetting {
	var values [][2]string
	for _, c := range client.Credentials {
		placeholder, _ := client.Placeholders.Placeholder(c.Name)
		if c.Kind == TokenKind && placeholder != "" {
			values = append(values, credentialConfig(c, placeholder)...)
		}
	}
	switch {
	case client.IsGuest(): // even an empty file, which clears the logins of an earlier policy
		return []spec.ClientSetting{{Path: gitconfig.Logins, Content: gitconfig.Format(values)}}
	case values == nil:
		return nil
	}
	// The user's own helper would respond first, with the real token.
	values = slices.Insert(values, 0, [2]string{"credential.helper", ""})
	return []spec.ClientSetting{{
		Suffix: ".gitconfig", Content: gitconfig.Format(values),
		Variable: "GIT_CONFIG_VALUE_0", Env: []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=include.path"},
	}}
}

// stopLFSRetries is shell code that ends git-lfs's retries, which after a 401 continue for as long as a helper supplies a
// credential. The helper's "erase" leaves a marker for that one process, its grandparent. The next "get" removes the marker and
// tells git to give up.
const stopLFSRetries = `{ read -r _ _ _ p _ </proc/$PPID/stat && read -r c </proc/$p/comm && [ "$c" = git-lfs ] &&` +
	` m=${TMPDIR:-/tmp}/verbot-lfs-401.$p && case $1 in erase) mkdir "$m";; get) rmdir "$m" && echo quit=1 && return;; esac; } 2>/dev/null`

// credentialConfig returns the settings by which git logs in to a credential's hosts with its placeholder, and
// takes their SSH remotes over HTTPS.
func credentialConfig(c swap.Credential, placeholder string) (settings [][2]string) {
	var patterns []string
	for _, h := range c.Hosts {
		names := []string{strings.TrimSuffix(h.String(), ":443")}
		for _, pair := range [][2]string{{"localhost", "127.0.0.1"}, {"127.0.0.1", "localhost"}} {
			port, ok := strings.CutPrefix(names[0], pair[0])
			if ok && (port == "" || port[0] == ':') {
				names = append(names, pair[1]+port)
			}
		}
		for _, name := range names {
			literal := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(name)
			patterns = append(patterns, "host="+literal, "host="+literal+":*")
			if strings.HasPrefix(name, "*") || strings.HasPrefix(name, "[") {
				continue // git rewrites a URL by its start
			}
			host, _, _ := strings.Cut(name, ":")
			for _, ssh := range []string{"git@%s:", "ssh://git@%s/", "ssh://git@%s:22/", "git+ssh://git@%s/", "ssh://%s/"} {
				settings = append(settings, [2]string{"url.https://" + name + "/.insteadOf", fmt.Sprintf(ssh, host)})
			}
		}
	}
	// A helper of its own, since git's patterns have no wildcard for a port.
	helper := fmt.Sprintf(`!f() { while read -r line; do case "$line" in %s) %s; `+
		`[ "$1" != get ] || printf 'username=%%s\npassword=%%s\n' %s %s;; esac; done; }; f`,
		strings.Join(patterns, "|"), stopLFSRetries, text.ShellQuote(c.User), text.ShellQuote(placeholder))
	return append(settings, [2]string{"credential.helper", helper})
}
