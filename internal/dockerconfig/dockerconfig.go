// Package dockerconfig reads a registry's login where Docker, Podman and skopeo keep it on the host.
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

	"verbot/internal/hostcmd"
	"verbot/internal/source"
	"verbot/swap"
)

// Hub are the hosts of Docker Hub. Its login is kept under another name still.
var Hub = []string{"docker.io", "index.docker.io", "registry-1.docker.io", "auth.docker.io"}

const hubKey = "https://index.docker.io/v1/"

// A Login is that of the first of some registries that has one. It is a swap.Source.
type Login struct {
	Registries []string
	// Host runs a credential helper.
	Host *hostcmd.Runner
}

// Files returns the files that may hold logins, in the order in which they count.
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

type config struct {
	Auths       map[string]struct{ Auth, Username, Password, IdentityToken string }
	CredHelpers map[string]string
	CredsStore  string
}

// hostOf returns the host that a key of the file stands for. It may be written as a URL.
func hostOf(key string) string {
	_, rest, isURL := strings.Cut(key, "://")
	if isURL {
		key, _, _ = strings.Cut(rest, "/")
	}
	if key = strings.Replace(strings.TrimSuffix(strings.ToLower(key), ":443"), "localhost", "127.0.0.1", 1); slices.Contains(Hub, key) {
		return Hub[0]
	}
	return key
}

func (l Login) Read(ctx context.Context) (swap.Value, error) {
	for _, path := range Files() {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
			continue
		}
		content, err := source.File{Path: path, Host: l.Host}.Read(ctx)
		if err != nil {
			return swap.Value{}, err
		}
		var c config
		if json.Unmarshal([]byte(content.Secret.Reveal()), &c) != nil {
			return swap.Value{}, fmt.Errorf("%s is not the JSON that Docker writes", path)
		}
		for _, registry := range l.Registries {
			if v, err := l.find(ctx, c, registry); err != nil || v.Secret.Reveal() != "" {
				return v, err
			}
		}
	}
	return swap.Value{}, fmt.Errorf("Docker's login for %s is %w", l.Registries[0], swap.ErrAbsent) //nolint:staticcheck // it is a name
}

func (l Login) find(ctx context.Context, c config, registry string) (swap.Value, error) {
	// A host with no port stands for any.
	isFor := func(key string) bool {
		return hostOf(key) == hostOf(registry) || strings.HasPrefix(hostOf(key), hostOf(registry)+":")
	}
	name, helper := registry, c.CredsStore
	if hostOf(registry) == Hub[0] {
		name = hubKey
	}
	for _, key := range slices.Sorted(maps.Keys(c.CredHelpers)) {
		if isFor(key) {
			return l.askHelper(ctx, c.CredHelpers[key], key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.Auths)) {
		if !isFor(key) {
			continue
		}
		entry := c.Auths[key]
		pair, _ := base64.StdEncoding.DecodeString(entry.Auth) // one that is malformed holds no login
		user, password, _ := strings.Cut(string(pair), ":")
		if secret := cmp.Or(entry.IdentityToken, password, entry.Password); secret != "" {
			return swap.Value{User: cmp.Or(user, entry.Username), Secret: swap.NewSecret(secret), IsRefreshToken: entry.IdentityToken != ""}, nil
		}
		name = key
	}
	if helper == "" {
		return swap.Value{}, nil
	}
	return l.askHelper(ctx, helper, name)
}

func (l Login) askHelper(ctx context.Context, helper, registry string) (swap.Value, error) {
	program := "docker-credential-" + filepath.Base(helper)
	cmd, err := l.Host.Command(ctx, nil, program, "get")
	if err != nil {
		return swap.Value{}, err
	}
	cmd.Stdin = strings.NewReader(registry)
	var login struct{ Username, Secret string }
	switch out, err := cmd.Output(); {
	case err != nil && strings.Contains(string(out), "credentials not found"):
		return swap.Value{}, nil
	case err != nil:
		return swap.Value{}, fmt.Errorf("%s: %w", program, err)
	case json.Unmarshal(out, &login) != nil:
		return swap.Value{}, fmt.Errorf("%s printed no login", program)
	}
	return swap.Value{User: login.Username, Secret: swap.NewSecret(login.Secret), IsRefreshToken: login.Username == "<token>"}, nil
}

func (l Login) Advice() string { return "on the host, run docker login " + l.Registries[0] }

func (l Login) String() string { return "docker:" + strings.Join(l.Registries, ",") }
