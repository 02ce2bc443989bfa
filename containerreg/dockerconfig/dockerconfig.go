// Package dockerconfig reads a registry's credential from where Docker, Podman and skopeo keep it on the host.
package dockerconfig

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/hostcmd"
	"verbot/protocols"
	"verbot/swap"
	"verbot/swap/source"
)

// DockerHubHosts lists the hosts of Docker Hub. Docker stores its credential under yet another name, hubAuthKey.
var DockerHubHosts = []string{"docker.io", "index.docker.io", "registry-1.docker.io", "auth.docker.io"}

const hubAuthKey = "https://index.docker.io/v1/"

// A Source is the source of one registry's credential. It is a registryauth.BoundSource.
type Source struct {
	// Registries has that registry, and then the hosts that may be its token service.
	Registries []string
	// Runner runs a credential helper.
	Runner *hostcmd.Runner
}

// Files returns the files that may hold credentials, in order of precedence.
func Files() []string {
	home, _ := os.UserHomeDir()
	files := []string{os.Getenv("REGISTRY_AUTH_FILE"), filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), home+"/.docker"), "config.json")}
	for _, dir := range []string{os.Getenv("XDG_RUNTIME_DIR"), cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config")} {
		if dir != "" {
			files = append(files, dir+"/containers/auth.json")
		}
	}
	files = slices.DeleteFunc(files, func(path string) bool { return path == "" })
	for i := range files {
		files[i], _ = filepath.Abs(files[i]) // if this fails, so does reading it
	}
	return files
}

type authConfig struct {
	Auths       map[string]struct{ Auth, Username, Password, IdentityToken string }
	CredHelpers map[string]string
	CredsStore  string
}

// parseAuthKey returns the host that a key of the file stands for, and Podman's namespace. It may be written as a URL.
func parseAuthKey(key string) (host, namespace string) {
	if _, rest, isURL := strings.Cut(key, "://"); isURL {
		key = rest
	}
	host, namespace, _ = strings.Cut(strings.ToLower(key), "/")
	namespace = strings.Trim(namespace, "/")
	if namespace == "v1" || namespace == "v2" {
		namespace = ""
	}
	host = strings.TrimSuffix(host, ":443")
	switch {
	case slices.Contains(DockerHubHosts, host):
		host = DockerHubHosts[0]
	case strings.HasPrefix(host+":", "localhost:"):
		host = "127.0.0.1" + strings.TrimPrefix(host, "localhost")
	}
	return host, namespace
}

func hostOf(key string) string {
	host, _ := parseAuthKey(key)
	return host
}

// IsFor reports whether an endpoint is the login's registry. As in Docker, a name with no port means the default one.
func (l Source) IsFor(to protocols.Endpoint) bool {
	own := hostOf(l.Registries[0])
	return hostOf(to.String()) == own || to.Port == 80 && hostOf(strings.TrimSuffix(to.String(), ":80")) == own
}

func hasSecret(v swap.Value) bool { return v.Secret.Reveal() != "" }

func credentialsDiffer(a, b swap.Value) bool {
	return a.User != b.User || a.Secret.Reveal() != b.Secret.Reveal()
}

func (l Source) Read(ctx context.Context) (swap.Value, error) {
	own, err := l.readFromFiles(ctx, l.Registries[0])
	if err != nil {
		return swap.Value{}, err
	}
	for _, host := range l.Registries[1:] {
		if hostOf(host) == hostOf(l.Registries[0]) {
			continue
		}
		other, err := l.readFromFiles(ctx, host)
		if err != nil {
			return swap.Value{}, err
		}
		if hasSecret(other) && credentialsDiffer(own, other) {
			return swap.Value{}, fmt.Errorf("%s has a login of its own, which is not that of %s; "+
				"write one credential per registry, with the registry first in hosts=", host, l.Registries[0])
		}
	}
	if !hasSecret(own) {
		return swap.Value{}, fmt.Errorf("Docker's login for %s is %w", l.Registries[0], swap.ErrAbsent) //nolint:staticcheck // it is a name
	}
	return own, nil
}

// readFromFiles returns a registry's login from the first file that has one.
func (l Source) readFromFiles(ctx context.Context, registry string) (swap.Value, error) {
	for _, path := range Files() {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			continue
		}
		content, err := source.File{Path: path, Host: l.Runner}.Read(ctx)
		if err != nil {
			return swap.Value{}, err
		}
		var c authConfig
		if json.Unmarshal([]byte(content.Secret.Reveal()), &c) != nil {
			return swap.Value{}, fmt.Errorf("%s is not the JSON that Docker writes", path)
		}
		v, err := l.findInConfig(ctx, c, registry)
		if err != nil || hasSecret(v) {
			return v, err
		}
	}
	return swap.Value{}, nil
}

// keysFor returns the keys that stand for a whole registry, or else those of its namespaces.
func keysFor[V any](entries map[string]V, registry string) []string {
	var whole, parts []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		host, namespace := parseAuthKey(key)
		if host == hostOf(registry) && namespace == "" {
			whole = append(whole, key)
		} else if host == hostOf(registry) {
			parts = append(parts, key)
		}
	}
	if whole != nil {
		return whole
	}
	return parts
}

// findInConfig follows Docker's order: the registry's own helper, the default helper, and only without either the file itself.
func (l Source) findInConfig(ctx context.Context, c authConfig, registry string) (found swap.Value, err error) {
	name := registry
	helper := c.CredsStore
	keys := keysFor(c.Auths, registry)
	if keys != nil {
		name = keys[0]
	} else if hostOf(registry) == DockerHubHosts[0] {
		name = hubAuthKey
	}
	if own := keysFor(c.CredHelpers, registry); own != nil {
		name, helper = own[0], c.CredHelpers[own[0]] // an empty one stands for the file
	}
	if helper != "" {
		return l.runHelper(ctx, helper, name)
	}
	for _, key := range keys {
		entry := c.Auths[key]
		pair, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(entry.Auth, "="))
		if err != nil {
			return swap.Value{}, fmt.Errorf("the login for %s is not in base64; log in again", key)
		}
		user, password, _ := strings.Cut(string(pair), ":")
		v := swap.Value{
			User: cmp.Or(user, entry.Username), Secret: swap.NewSecret(cmp.Or(entry.IdentityToken, password, entry.Password)),
			IsRefreshToken: entry.IdentityToken != "",
		}
		_, namespace := parseAuthKey(key)
		if !hasSecret(found) {
			found = v
		} else if namespace != "" && hasSecret(v) && credentialsDiffer(found, v) {
			return swap.Value{}, fmt.Errorf("the namespaces of %s have different logins; choose one with user= and from=", registry)
		}
	}
	return found, nil
}

func (l Source) runHelper(ctx context.Context, helper, registry string) (swap.Value, error) {
	program := "docker-credential-" + filepath.Base(helper)
	cmd, err := l.Runner.Command(ctx, nil, program, "get")
	if err != nil {
		return swap.Value{}, err
	}
	cmd.Stdin = strings.NewReader(registry)
	var login struct{ Username, Secret string }
	out, err := cmd.Output()
	switch {
	case err != nil && strings.Contains(string(out), "credentials not found"):
		return swap.Value{}, nil
	case err != nil:
		return swap.Value{}, fmt.Errorf("%s: %w", program, err)
	case json.Unmarshal(out, &login) != nil:
		return swap.Value{}, fmt.Errorf("%s printed no login", program)
	}
	return swap.Value{User: login.Username, Secret: swap.NewSecret(login.Secret), IsRefreshToken: login.Username == "<token>"}, nil
}

func (l Source) Advice() string {
	return "on the host, run docker login " + l.Registries[0] +
		"; each registry needs its own credential, with its name and port first in hosts="
}

func (l Source) String() string { return "docker:" + strings.Join(l.Registries, ",") }

// Registries returns the hosts for which a file has a login or names a helper, and whether it could be read.
func Registries(content string) (hosts []string, ok bool) {
	var c authConfig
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
