package packages

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"verbot/protocols"
	"verbot/protocols/packages/reputation"
	"verbot/protocols/spec"
	"verbot/swap"
	"verbot/swap/source"
)

// parseMinAge reads set package-age.
func parseMinAge(cfg *spec.Config, _ spec.Statement, words []string) ([]string, error) {
	value := strings.ToLower(words[0])
	age, ok := parseAge(value)
	if !ok && value != "off" {
		return nil, spec.ErrorAt(words[0], "%q is not an age such as 3d or 12h", words[0])
	}
	optionsOf(cfg).minAge = age
	return []string{value}, nil
}

// parseAge reads one of Go's durations, or a number of days or weeks.
func parseAge(value string) (time.Duration, bool) {
	for unit, length := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if number, ok := strings.CutSuffix(value, unit); ok {
			n, err := strconv.ParseFloat(number, 64)
			return time.Duration(n * float64(length)), err == nil && 0 <= n && n < 10_000
		}
	}
	age, err := time.ParseDuration(value)
	return age, err == nil && age >= 0
}

// parseCheck reads set package-check: the service's name, and then its options.
func parseCheck(cfg *spec.Config, s spec.Statement, words []string) ([]string, error) {
	service, err := spec.OneOf(words[0], "osv", "socket", "off")
	if err != nil {
		return nil, &spec.WordError{Word: words[0], Err: err}
	}
	var checker *reputation.Checker
	if service != "off" {
		checker = newChecker(cfg, service)
	}
	shown := []string{service}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		key = strings.ToLower(key)
		value, err = parseCheckOption(s, checker, key, value)
		if err != nil {
			return nil, &spec.WordError{Word: word, Err: err}
		}
		shown = append(shown, key+"="+value)
	}
	if checker != nil {
		to, _ := protocols.EndpointOfURL(checker.URL) // it is valid
		cfg.OwnRequests = true
		cfg.OwnEndpoints = append(cfg.OwnEndpoints, to)
	}
	optionsOf(cfg).checker = checker
	return shown, nil
}

// parseCheckOption returns the value as it will apply. The checker is nil if the check is off.
func parseCheckOption(s spec.Statement, checker *reputation.Checker, key, value string) (_ string, err error) {
	switch {
	case checker == nil:
	case key == "when-down":
		value, err = spec.OneOf(value, "refuse", "allow")
		checker.AllowWhenDown = value == "allow"
		return value, err
	case key == "unknown" && checker.Service == "socket":
		value, err = spec.OneOf(value, "refuse", "allow")
		checker.AllowUnknown = value == "allow"
		return value, err
	case key == "org" && checker.Service == "socket" && value != "":
		checker.Organization = value
		return value, nil
	case key == "key":
		checker.Key, err = s.Source(value)
		if err != nil {
			return "", err
		}
		return checker.Key.String(), nil
	case key == "url":
		to, valid := protocols.EndpointOfURL(value)
		addr, _ := to.Addr()
		if !valid || !strings.HasPrefix(strings.ToLower(value), "https:") && !addr.IsLoopback() {
			return "", errors.New("url= takes an https URL with no login in it")
		}
		checker.URL = strings.TrimRight(value, "/")
		return checker.URL, nil
	}
	return "", errors.New("write set package-check osv|socket [when-down=allow] [key=env:NAME] [url=URL]; " +
		"socket also takes [org=SLUG] [unknown=allow]")
}

func newChecker(cfg *spec.Config, service string) *reputation.Checker {
	checker := &reputation.Checker{Service: service, URL: reputation.URLs[service], Client: sync.OnceValue(cfg.Client)}
	if service != "socket" { // only Socket has a quota, which prefetching and caching save
		return checker
	}
	checker.Expected = func(kind string) []reputation.Release {
		// The guest can edit go.sum, and to scan a module, Socket has to have it fetched from the host in its path.
		return slices.DeleteFunc(reputation.LockedReleases(cfg.Project, kind), func(r reputation.Release) bool {
			return kind == "golang" && !slices.Contains(projectGoModules(cfg), r.Name)
		})
	}
	if cfg.Workspace != "" {
		checker.CacheFile = filepath.Join(cfg.Dirs.Workspaces(), cfg.Workspace, "package-check.json")
	}
	return checker
}

// socketKeys are the variables from which Socket's own tools take their key.
var socketKeys = []string{
	"SOCKET_SECURITY_API_KEY", "SOCKET_SECURITY_API_TOKEN", "SOCKET_CLI_API_TOKEN", "SOCKET_API_KEY", "SOCKET_API_TOKEN",
}

// findCheckKey gives a service that has no key= that of a credential for its host, or else Socket its usual variable.
func findCheckKey(cfg *spec.Config, checker *reputation.Checker) {
	if checker.Key != nil {
		return
	}
	to, _ := protocols.EndpointOfURL(checker.URL)
	i := slices.IndexFunc(cfg.Credentials, func(c swap.Credential) bool { return c.Kind == swap.Token && c.IsFor(to) })
	if i >= 0 {
		checker.Key = cfg.Credentials[i].Source
	} else if checker.Service == "socket" {
		set := slices.IndexFunc(socketKeys, func(name string) bool { return os.Getenv(name) != "" })
		checker.Key = source.Env(socketKeys[max(set, 0)]) // with none set, the error names the first
	}
}
