package policy

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"verbot/firewall"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
	"verbot/swap/source"
)

// A setting is a key of the set statement. parse reads one value, and returns it as Print shows it.
type setting struct {
	usage string
	count valueCount
	parse func(p *parser, s statement, value word) (string, *Problem)
}

// A valueCount is how many values a setting takes.
type valueCount uint8

const (
	oneValue   valueCount = iota
	manyValues            // and the statement may be repeated
)

var settings = map[string]setting{
	"upstream-ca":     {"FILE", manyValues, setUpstreamCA},
	"env":             {"NAME...", manyValues, setEnv},
	"model-host":      {"HOST...", manyValues, setModelHost},
	"legacy-tls":      {"HOST[:PORT]...", manyValues, setLegacyTLS},
	"parent-proxy":    {"URL", oneValue, setParentProxy},
	"trace":           {"off|activity|full", oneValue, setTrace},
	"trace-size":      {"128MiB", oneValue, setTraceSize},
	"tripwire":        {"pause|refuse", oneValue, setTripwire},
	"ask-timeout":     {"2m", oneValue, setAskTimeout},
	"injection":       {"off|log|ask|block", oneValue, setInjection},
	"injection-model": {"DIR", oneValue, setInjectionModel},
	"isolation":       {"namespaces|vm", oneValue, setIsolation},
	"cpus":            {"4", oneValue, setCPUs},
	"memory":          {"4GiB", oneValue, setMemory},
	"accel":           {"auto|kvm|tcg", oneValue, setAccel},
	"image-packages":  {"PACKAGE...", manyValues, setImagePackage},
}

func (p *parser) parseSet(s statement) *Problem {
	if err := s.checkArgCount(1, len(s.words), "set KEY VALUE"); err != nil {
		return err
	}
	key := strings.ToLower(s.words[1].text)
	def, known := settings[key]
	if !known {
		return p.parseProtocolSetting(s, key)
	}
	most := len(s.words)
	if def.count == oneValue {
		most = 2
		if err := p.once("set "+key, s.at()); err != nil {
			return err
		}
	}
	if err := s.checkArgCount(2, most, "set "+key+" "+def.usage); err != nil {
		return err
	}
	shown := []string{"set", key}
	for _, w := range s.words[2:] {
		values := []word{w}
		if def.count == manyValues && !w.quoted && !strings.Contains(w.text, ":") {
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
	p.addPrintedLine(s, strings.Join(shown, " "))
	return nil
}

// protocolSetting returns the setting of a key and its protocol, or nil.
func protocolSetting(list spec.List, key string) (*spec.Setting, *spec.Protocol) {
	for _, protocol := range list {
		for _, setting := range protocol.Settings {
			if setting.Key == key {
				return &setting, protocol
			}
		}
	}
	return nil, nil
}

func (p *parser) parseProtocolSetting(s statement, key string) *Problem {
	setting, _ := protocolSetting(p.Protocols, key)
	if setting == nil {
		keys := slices.Collect(maps.Keys(settings))
		for _, protocol := range p.Protocols {
			for _, setting := range protocol.Settings {
				keys = append(keys, setting.Key)
			}
		}
		slices.Sort(keys)
		key, _, _ = strings.Cut(key, "=")
		return problemAt(s.words[1].at, "write set KEY VALUE, with a known key%s", text.Expected(key, keys...))
	}
	most := 2
	if setting.TakesOptions {
		most = len(s.words)
	}
	if err := cmp.Or(p.once("set "+key, s.at()), s.checkArgCount(2, most, "set "+key+" "+setting.Form)); err != nil {
		return err
	}
	var words []string
	for _, w := range s.words[2:] {
		words = append(words, w.text)
	}
	view := &protocolStatement{parser: p, statement: s}
	shown, err := setting.Parse(p.policy.Config, view, words)
	if err != nil {
		return view.toProblem(err)
	}
	for i := range shown {
		shown[i] = quoteIfNeeded(shown[i])
	}
	p.addPrintedLine(s, "set "+key+" "+strings.Join(shown, " "))
	return nil
}

func oneOf(value word, choices ...string) (string, *Problem) {
	choice, err := spec.OneOf(value.text, choices...)
	if err != nil {
		return "", problemAt(value.at, "%v", err)
	}
	return choice, nil
}

func setUpstreamCA(p *parser, s statement, value word) (string, *Problem) {
	path := s.absolutePath(value.text)
	content, err := p.files.readText(path)
	if err != nil {
		return "", problemAt(value.at, "%s cannot be read as PEM: %v", path, err)
	}
	before := len(p.policy.UpstreamCAs)
	for block, rest := pem.Decode([]byte(content)); block != nil; block, rest = pem.Decode(rest) {
		if ca, err := x509.ParseCertificate(block.Bytes); err == nil {
			p.policy.UpstreamCAs = append(p.policy.UpstreamCAs, ca)
		}
	}
	if len(p.policy.UpstreamCAs) == before {
		return "", problemAt(value.at, "%s holds no PEM certificate", path)
	}
	return path, nil
}

func setEnv(p *parser, _ statement, value word) (string, *Problem) {
	if !source.IsVariable(value.text) {
		return "", problemAt(value.at, "set env takes the names of variables, whose values come from verbot's own environment")
	}
	p.policy.PassEnv = append(p.policy.PassEnv, value.text)
	return value.text, nil
}

func setModelHost(p *parser, _ statement, value word) (string, *Problem) {
	host, ports, err := p.ruleParser.parseHost(value)
	p.policy.modelHosts = append(p.policy.modelHosts, firewall.Rule{Host: host, Ports: ports})
	return strings.ToLower(value.text), err
}

func setLegacyTLS(p *parser, _ statement, value word) (string, *Problem) {
	to, err := protocols.ParseEndpoint(strings.TrimPrefix(value.text, "="), 0)
	if err != nil {
		return "", problemAt(value.at, "set legacy-tls takes exact hosts, each with an optional port: %v", err)
	}
	p.policy.legacyTLS = append(p.policy.legacyTLS, to.Canonical())
	return strings.TrimSuffix(to.String(), ":0"), nil
}

func setParentProxy(p *parser, _ statement, value word) (string, *Problem) {
	if value.is("off") {
		p.policy.ParentProxy = swap.NewSecret("off")
		return "off", nil
	}
	u, err := url.Parse(value.text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
		return "", problemAt(value.at, `the parent proxy is "off" or an http, https or socks5 URL, such as http://proxy.example.com:3128`)
	}
	p.policy.ParentProxy = swap.NewSecret(value.text)
	if u.User != nil {
		u.User = url.User("xxxxx")
	}
	return u.String(), nil
}

func setTrace(p *parser, _ statement, value word) (string, *Problem) {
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

func setTraceSize(p *parser, _ statement, value word) (string, *Problem) {
	p.policy.TraceSize = parseSize(value.text)
	if p.policy.TraceSize < 64<<10 {
		return "", problemAt(value.at, "%q is not a size of at least 64KiB, such as 128MiB", value.text)
	}
	return value.text, nil
}

func setTripwire(p *parser, _ statement, value word) (string, *Problem) {
	action, err := oneOf(value, "pause", "refuse")
	p.policy.TripwireRefuses = action == "refuse"
	return action, err
}

func setAskTimeout(p *parser, _ statement, value word) (string, *Problem) {
	var err error
	p.policy.AskTimeout, err = time.ParseDuration(strings.ToLower(value.text))
	if err != nil || p.policy.AskTimeout <= 0 {
		return "", problemAt(value.at, "%q is not a duration such as 30s or 2m", value.text)
	}
	return p.policy.AskTimeout.String(), nil
}
