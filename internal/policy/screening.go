package policy

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"verbot/protocols/packages"
	"verbot/protocols/packages/reputation"
	"verbot/swap"
	"verbot/swap/source"
)

func (p *parser) setPackageAge(_ statement, value word) (string, *Problem) {
	text := strings.ToLower(value.text)
	if text == "off" {
		return text, nil
	}
	age, ok := parseAge(text)
	if !ok {
		return "", problem(value.at, "%q is not an age such as 3d or 12h", value.text)
	}
	p.policy.packageAge = age
	return text, nil
}

// parseAge reads one of Go's durations, or a number of days or weeks.
func parseAge(text string) (time.Duration, bool) {
	for unit, length := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if number, ok := strings.CutSuffix(text, unit); ok {
			n, err := strconv.ParseFloat(number, 64)
			return time.Duration(n * float64(length)), err == nil && 0 <= n && n < 10_000
		}
	}
	age, err := time.ParseDuration(text)
	return age, err == nil && age >= 0
}

// setPackageCheck reads the service's name, and then each option.
func (p *parser) setPackageCheck(s statement, value word) (string, *Problem) {
	if value.at == s.words[2].at {
		service, err := oneOf(value, "osv", "socket", "off")
		if err == nil && service != "off" {
			p.policy.packageCheck = p.newChecker(service)
		}
		return service, err
	}
	key, text, _ := strings.Cut(value.text, "=")
	checker, option := p.policy.packageCheck, word{text, value.quoted, value.at}
	switch key = strings.ToLower(key); {
	case checker == nil:
	case key == "when-down":
		choice, err := oneOf(option, "refuse", "allow")
		checker.AllowWhenDown = choice == "allow"
		return key + "=" + choice, err
	case key == "unknown" && checker.Service == "socket":
		choice, err := oneOf(option, "refuse", "allow")
		checker.AllowUnknown = choice == "allow"
		return key + "=" + choice, err
	case key == "org" && checker.Service == "socket" && text != "":
		checker.Organization = text
		return key + "=" + quoteIfNeeded(text), nil
	case key == "key":
		var holder swap.Credential
		if err := p.parseSource(&holder, s, option); err != nil {
			return "", err
		}
		checker.Key = holder.Source
		return key + "=" + holder.Source.String(), nil
	case key == "url":
		u, err := url.Parse(text)
		to, valid := endpointOf(text)
		if addr, _ := to.Addr(); err != nil || !valid || u.Scheme != "https" && !addr.IsLoopback() {
			return "", problem(value.at, "url= takes an https URL with no login in it")
		}
		checker.URL = strings.TrimRight(text, "/")
		return key + "=" + checker.URL, nil
	}
	return "", problem(value.at, "write set package-check osv|socket [when-down=allow] [key=env:NAME] [url=URL]; socket also takes [org=SLUG] [unknown=allow]")
}

func (p *parser) newChecker(service string) *reputation.Checker {
	checker := &reputation.Checker{Service: service, URL: reputation.URLs[service], Client: sync.OnceValue(p.policy.ownClient)}
	if service != "socket" { // only Socket has a quota to spare
		return checker
	}
	project, policy := p.Project, p.policy
	checker.Expected = func(kind string) []packages.Release {
		// The guest can edit go.sum, and to scan a module, Socket has to have it fetched from the host in its path.
		return slices.DeleteFunc(reputation.LockedReleases(project, kind), func(r packages.Release) bool {
			return kind == "golang" && !slices.Contains(policy.projectGoModules(), r.Name)
		})
	}
	if p.Workspace != "" {
		checker.CacheFile = filepath.Join(p.Dirs.Workspaces(), p.Workspace, "package-check.json")
	}
	return checker
}

// socketKeys are the variables from which Socket's own tools take their key.
var socketKeys = []string{"SOCKET_SECURITY_API_KEY", "SOCKET_SECURITY_API_TOKEN", "SOCKET_CLI_API_TOKEN", "SOCKET_API_KEY", "SOCKET_API_TOKEN"}

// findCheckKey gives the reputation service the key of a credential for its host, or else Socket its usual variable.
func (p *Policy) findCheckKey() {
	checker := p.packageCheck
	if checker == nil || checker.Key != nil {
		return
	}
	to, _ := endpointOf(checker.URL)
	if i := slices.IndexFunc(p.Credentials, func(c swap.Credential) bool { return c.Kind == swap.Token && c.IsFor(to) }); i >= 0 {
		checker.Key = p.Credentials[i].Source
	} else if checker.Service == "socket" {
		set := slices.IndexFunc(socketKeys, func(name string) bool { return os.Getenv(name) != "" })
		checker.Key = source.Env(socketKeys[max(set, 0)]) // with none set, the error names the first
	}
}
