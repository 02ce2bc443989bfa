package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"verbot/internal/host/hostpath"
)

// ErrNoTool says that the tool which would know is not installed.
var ErrNoTool = exec.ErrNotFound

func (f Finder) runTool(env []string, name string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	// npm would otherwise ask its registry whether there is a newer npm.
	out, err := f.Runner.Output(ctx, append(env, "npm_config_update_notifier=false"), name, args...)
	if err != nil && !errors.Is(err, ErrNoTool) {
		err = fmt.Errorf("%s %s: %w", name, strings.Join(args, " "), err)
	}
	return out, err
}

func (f Finder) npmInputs() cacheInputs {
	npm := f.Runner.LookPath("npm")
	node := f.Runner.LookPath("node")
	files := []string{npm, node, inHome(".npmrc"), "/etc/npmrc"}
	for _, name := range []string{"NPM_CONFIG_USERCONFIG", "NPM_CONFIG_GLOBALCONFIG"} {
		files = append(files, os.Getenv(name), os.Getenv(strings.ToLower(name)))
	}
	for _, tool := range []string{npm, hostpath.Real(node)} {
		files = append(files, filepath.Join(tool, "../../etc/npmrc"))
	}
	return cacheInputs{[]string{"NPM_CONFIG_", "HOME="}, files}
}

func (f Finder) npmSettings() (Settings, error) {
	// To learn npm's own default, ask it with no configuration at all.
	unset := []string{"NPM_CONFIG_REGISTRY", "npm_config_registry"}
	builtIn := make(chan []byte, 1)
	go func() {
		out, _ := f.runTool(unset, "npm", "config", "get", "registry", "--userconfig=/nonexistent/user",
			"--globalconfig=/nonexistent/global")
		builtIn <- out
	}()
	out, err := f.runTool(nil, "npm", "config", "list", "--json")
	var config map[string]json.RawMessage
	if err == nil {
		err = json.Unmarshal(out, &config)
	}
	if err != nil {
		return Settings{}, err
	}
	var s Settings
	var npmrc strings.Builder
	for _, key := range slices.Sorted(maps.Keys(config)) {
		var address string
		isScoped := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
		if key != "registry" && !isScoped || json.Unmarshal(config[key], &address) != nil {
			continue
		}
		address = s.addURL(address)
		if address == "" {
			continue
		}
		fmt.Fprintf(&npmrc, "%s=%s\n", key, address)
		if key == "registry" {
			s.Public = strings.TrimSuffix(address, "/") == strings.TrimSuffix(string(<-builtIn), "/")
			if !s.Public {
				s.Env = []string{
					"YARN_REGISTRY=" + address, "YARN_NPM_REGISTRY_SERVER=" + address,
					"COREPACK_NPM_REGISTRY=" + strings.TrimSuffix(address, "/"),
				}
			}
		}
	}
	// As the global file, so that the project's own .npmrc still wins.
	s.Env = append(s.Env, "NPM_CONFIG_GLOBALCONFIG=/run/verbot/npmrc")
	s.Files = map[string]string{"/run/verbot/npmrc": npmrc.String()}
	return s, nil
}

func (f Finder) goInputs() cacheInputs {
	config, _ := os.UserConfigDir() // with none, there is no such file
	return cacheInputs{
		[]string{"GOPROXY=", "GOSUMDB=", "GOPRIVATE=", "GONO", "GOENV=", "GOROOT=", "HOME="},
		[]string{f.Runner.LookPath("go"), cmp.Or(os.Getenv("GOENV"), filepath.Join(config, "go", "env"))},
	}
}

func (f Finder) goSettings() (Settings, error) {
	passed := []string{"GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}
	out, err := f.runTool([]string{"GOTOOLCHAIN=local"}, "go", append([]string{"env", "-json", "GOROOT", "GOPROXY"}, passed...)...)
	var env map[string]string
	if err == nil {
		err = json.Unmarshal(out, &env)
	}
	if err != nil {
		return Settings{}, err
	}
	var s Settings
	proxies := env["GOPROXY"]
	builtIn, _ := os.ReadFile(filepath.Join(env["GOROOT"], "go.env")) // without it, no proxy counts as the public one
	for _, entry := range strings.FieldsFunc(proxies, func(r rune) bool { return r == ',' || r == '|' }) {
		address := entry
		if !strings.Contains(entry, "://") && strings.Contains(entry, ".") {
			address = "https://" + entry
		}
		address = s.addURL(address)
		if address != "" {
			proxies = strings.Replace(proxies, entry, address, 1)
			s.Public = s.Public || strings.Contains(string(builtIn), "GOPROXY="+address+",")
		} else if strings.Contains(entry, "@") && !strings.HasPrefix(entry, "file:") { // it must not reach the guest as it is
			return Settings{}, errors.New("GOPROXY has a login in what is not a URL; percent-encode the signs in its password")
		}
	}
	// GOSUMDB is NAME[+KEY] [URL].
	if sumdb := strings.Fields(env["GOSUMDB"]); len(sumdb) > 1 {
		env["GOSUMDB"] = sumdb[0] + " " + s.addURL(sumdb[1])
	} else if len(sumdb) == 1 && sumdb[0] != "off" {
		name, _, _ := strings.Cut(sumdb[0], "+")
		s.addURL("https://" + name)
	}
	s.Env = []string{"GOPROXY=" + proxies}
	for _, name := range passed {
		if env[name] != "" {
			s.Env = append(s.Env, name+"="+env[name])
		}
	}
	return s, nil
}

func (f Finder) aptInputs() cacheInputs {
	lists, _ := filepath.Glob("/etc/apt/sources.list.d/*") // the pattern is valid
	return cacheInputs{
		[]string{"APT_CONFIG="}, append(lists, f.Runner.LookPath("apt-get"), "/etc/apt/sources.list", os.Getenv("APT_CONFIG")),
	}
}

func (f Finder) aptSettings() (Settings, error) {
	out, err := f.runTool(nil, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
	var s Settings
	for _, address := range strings.Fields(string(out)) {
		s.addURL(address)
	}
	return s, err
}
