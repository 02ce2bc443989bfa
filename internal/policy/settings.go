package policy

import (
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/swap"
)

// A setting reads one value, and returns it as it will apply.
type setting struct {
	form  string
	count count
	parse func(p *parser, s statement, value word) (string, *Problem)
}

// A count is how many values a setting takes.
type count uint8

const (
	one         count = iota
	many              // and it may be repeated
	withOptions       // one, and then KEY=VALUE words
)

var settings = map[string]setting{
	"upstream-ca":     {"FILE", many, (*parser).setUpstreamCA},
	"env":             {"NAME...", many, (*parser).setEnv},
	"model-host":      {"HOST...", many, (*parser).setModelHost},
	"legacy-tls":      {"HOST[:PORT]...", many, (*parser).setLegacyTLS},
	"parent-proxy":    {"URL", one, (*parser).setParentProxy},
	"trace":           {"off|activity|full", one, (*parser).setTrace},
	"trace-size":      {"128MiB", one, (*parser).setTraceSize},
	"tripwire":        {"pause|refuse", one, (*parser).setTripwire},
	"ask-timeout":     {"2m", one, (*parser).setAskTimeout},
	"package-age":     {"3d", one, (*parser).setPackageAge},
	"package-check":   {"osv|socket", withOptions, (*parser).setPackageCheck},
	"injection":       {"off|log|ask|block", one, (*parser).setInjection},
	"injection-model": {"DIR", one, (*parser).setInjectionModel},
	"isolation":       {"namespaces|vm", one, (*parser).setIsolation},
	"cpus":            {"4", one, (*parser).setCPUs},
	"memory":          {"4GiB", one, (*parser).setMemory},
	"accel":           {"auto|kvm|tcg", one, (*parser).setAccel},
	"image-packages":  {"PACKAGE...", many, (*parser).setImagePackage},
}

func (p *parser) set(s statement) *Problem {
	if err := s.needs(1, len(s.words), "set KEY VALUE"); err != nil {
		return err
	}
	key := strings.ToLower(s.words[1].text)
	def, known := settings[key]
	if !known {
		key, _, _ = strings.Cut(key, "=")
		return problem(s.words[1].at, "write set KEY VALUE, with a known key%s", expected(key, slices.Sorted(maps.Keys(settings))...))
	}
	most := len(s.words)
	if def.count == one {
		most = 2
	}
	if def.count != many {
		if err := p.once("set "+key, s.at()); err != nil {
			return err
		}
	}
	if err := s.needs(2, most, "set "+key+" "+def.form); err != nil {
		return err
	}
	shown := []string{"set", key}
	for _, w := range s.words[2:] {
		values := []word{w}
		if def.count == many && !w.quoted && !strings.Contains(w.text, ":") {
			values = w.items()
		}
		for _, value := range values {
			text, err := def.parse(p, s, value)
			if err != nil {
				return err
			}
			shown = append(shown, quoteIfNeeded(text))
		}
	}
	p.emit(s, strings.Join(shown, " "))
	return nil
}

func oneOf(value word, choices ...string) (string, *Problem) {
	if choice := strings.ToLower(value.text); slices.Contains(choices, choice) {
		return choice, nil
	}
	return "", problem(value.at, "%q is not a value of this setting%s", value.text, expected(value.text, choices...))
}

func (p *parser) setUpstreamCA(s statement, value word) (string, *Problem) {
	path := s.absolute(value.text)
	content, err := p.read(path)
	if err != nil {
		return "", problem(value.at, "%s cannot be read as PEM: %v", path, err)
	}
	before := len(p.policy.UpstreamCAs)
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil {
			p.policy.UpstreamCAs = append(p.policy.UpstreamCAs, ca)
		}
	}
	if len(p.policy.UpstreamCAs) == before {
		return "", problem(value.at, "%s holds no PEM certificate", path)
	}
	return path, nil
}

func (p *parser) setEnv(_ statement, value word) (string, *Problem) {
	if !isVariable(value.text) {
		return "", problem(value.at, "set env takes the names of variables, whose values come from verbot's own environment")
	}
	p.policy.PassEnv = append(p.policy.PassEnv, value.text)
	return value.text, nil
}

func (p *parser) setModelHost(_ statement, value word) (string, *Problem) {
	host, ports, err := parseHost(value)
	p.policy.modelHosts = append(p.policy.modelHosts, firewall.Rule{Host: host, Ports: ports})
	return strings.ToLower(value.text), err
}

func (p *parser) setLegacyTLS(_ statement, value word) (string, *Problem) {
	to, err := protocols.ParseEndpoint(strings.TrimPrefix(value.text, "="), 0)
	if err != nil {
		return "", problem(value.at, "set legacy-tls takes exact hosts, each with an optional port: %v", err)
	}
	p.policy.legacyTLS = append(p.policy.legacyTLS, to.Canonical())
	return strings.TrimSuffix(to.String(), ":0"), nil
}

func (p *parser) setParentProxy(_ statement, value word) (string, *Problem) {
	if value.is("off") {
		p.policy.ParentProxy = swap.NewSecret("off")
		return "off", nil
	}
	u, err := url.Parse(value.text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
		return "", problem(value.at, `the parent proxy is "off" or an http, https or socks5 URL, such as http://proxy.example.com:3128`)
	}
	p.policy.ParentProxy = swap.NewSecret(value.text)
	if u.User != nil {
		u.User = url.User("xxxxx")
	}
	return u.String(), nil
}

func (p *parser) setTrace(_ statement, value word) (string, *Problem) {
	level, err := oneOf(value, "off", "activity", "full")
	p.policy.TraceOff, p.policy.TraceFull = level == "off", level == "full"
	return level, err
}

// parseSize returns 0 for what is not a number with a unit.
func parseSize(text string) int64 {
	number := strings.TrimRight(strings.ToLower(text), "kmgib")
	n, err := strconv.ParseInt(number, 10, 32)
	if err != nil {
		return 0
	}
	return n * map[string]int64{"k": 1 << 10, "m": 1 << 20, "g": 1 << 30}[strings.TrimRight(strings.ToLower(text[len(number):]), "ib")]
}

func (p *parser) setTraceSize(_ statement, value word) (string, *Problem) {
	if p.policy.TraceSize = parseSize(value.text); p.policy.TraceSize < 64<<10 {
		return "", problem(value.at, "%q is not a size of at least 64KiB, such as 128MiB", value.text)
	}
	return value.text, nil
}

func (p *parser) setTripwire(_ statement, value word) (string, *Problem) {
	action, err := oneOf(value, "pause", "refuse")
	p.policy.TripwireRefuses = action == "refuse"
	return action, err
}

func (p *parser) setAskTimeout(_ statement, value word) (string, *Problem) {
	var err error
	if p.policy.AskTimeout, err = time.ParseDuration(strings.ToLower(value.text)); err != nil || p.policy.AskTimeout <= 0 {
		return "", problem(value.at, "%q is not a duration such as 30s or 2m", value.text)
	}
	return p.policy.AskTimeout.String(), nil
}
