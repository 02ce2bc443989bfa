package policy

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"verbot/protocols"
)

func (p *parser) parseRoute(s statement) *Problem {
	if err := s.checkArgCount(2, 2, "route HOST[:PORT] ADDRESS:PORT"); err != nil {
		return err
	}
	from, err := protocols.ParseEndpoint(strings.TrimPrefix(s.words[1].text, "="), 0)
	if err != nil {
		return problemAt(s.words[1].at, "a route is for one exact host: %v", err)
	}
	to, err := protocols.ParseEndpoint(s.words[2].text, 0)
	if err != nil {
		return problemAt(s.words[2].at, "a route leads to ADDRESS:PORT: %v", err)
	}
	if to.Port == 0 {
		return problemAt(s.words[2].at, "the address needs a port, as in %s:8443", s.words[2].text)
	}
	name := strings.TrimSuffix(from.String(), ":0")
	if old, ok := p.policy.Routes[from.Canonical()]; ok && old != to {
		return problemAt(s.at(), "%s already has a route, to %s", name, old)
	}
	p.policy.Routes[from.Canonical()] = to
	p.addPrintedLine(s, fmt.Sprintf("route %s %s", name, to))
	return nil
}

func (p *parser) parsePublish(s statement) *Problem {
	if err := s.checkArgCount(1, 1, "publish PORT"); err != nil {
		return err
	}
	for _, item := range s.words[1].items() {
		port, err := strconv.ParseUint(item.text, 10, 16)
		if err != nil || port == 0 {
			return problemAt(item.at, "%q is not a port from 1 to 65535", item.text)
		}
		if !slices.Contains(p.policy.Publish, uint16(port)) {
			p.policy.Publish = append(p.policy.Publish, uint16(port))
			p.addPrintedLine(s, fmt.Sprintf("publish %d", port))
		}
	}
	return nil
}
