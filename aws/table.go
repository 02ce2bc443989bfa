package aws

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// operationTable has every operation of every service. Its first lines give the format.
//
//go:embed operations.txt
var operationTable string

// A service is one section of the table.
type service struct {
	name, signingName string
	hosts             []string
	wires             []wireProtocol
	// target and version are what JSON and query requests say of the service.
	target, version string
	// isUnlisted marks a service that the table lacks.
	isUnlisted bool

	tableSection string
	operations   func() operationIndex
}

type operationIndex struct {
	byName map[string]*operation
	routed []*operation // in the table's order
}

type operation struct {
	service *service
	name    string
	// effects has two where a write also returns a secret.
	effects []protocols.Effect
	// nameMember is the request member that names the resource, if the URI does not.
	nameMember string
	route      route
	// isLegacyRoute marks a route that only older SDKs send.
	isLegacyRoute bool
}

func (o *operation) verb() string { return o.service.signingName + ":" + o.name }

type catalog struct {
	all           []*service
	bySigningName map[string][]*service // in lower case
	byHost        map[string][]*service
}

// services reads only the first line of each section. A service's operations are read when it is first used.
var services = sync.OnceValue(func() *catalog {
	c := &catalog{bySigningName: map[string][]*service{}, byHost: map[string][]*service{}}
	for _, section := range slices.Concat(sections(operationTable), sections(inferenceTable)) {
		head, text, _ := strings.Cut(section, "\n")
		f := strings.Fields(head)
		s := &service{name: f[0], signingName: f[1], hosts: strings.Split(f[2], ","), tableSection: text}
		for name := range strings.SplitSeq(f[3], ",") {
			s.wires = append(s.wires, wireProtocol(name))
		}
		s.target, s.version, _ = strings.Cut(f[4], ",")
		s.operations = sync.OnceValue(s.parseOperations)
		c.all = append(c.all, s)
		key := strings.ToLower(s.signingName)
		c.bySigningName[key] = append(c.bySigningName[key], s)
		for _, host := range s.hosts {
			c.byHost[host] = append(c.byHost[host], s)
		}
	}
	return c
})

func sections(text string) []string { return strings.Split(text, "\n\nservice ")[1:] }

var effectsByLetter = map[rune]protocols.Effect{
	'r': protocols.Read, 'w': protocols.Write, 'd': protocols.Destructive, 's': protocols.Secret,
}

func (s *service) parseOperations() operationIndex {
	ops := operationIndex{byName: map[string]*operation{}}
	for f := range protocols.Rows(s.tableSection) {
		op := &operation{service: s, name: f[0]}
		for _, letter := range f[1] {
			op.effects = append(op.effects, effectsByLetter[letter])
		}
		if naming, ok := strings.CutPrefix(f[len(f)-1], "="); ok {
			op.nameMember = naming
			f = f[:len(f)-1]
		}
		op.isLegacyRoute = len(f) > 2 && f[2] == "was"
		if op.isLegacyRoute {
			f = slices.Delete(f, 2, 3)
		} else {
			ops.byName[op.name] = op
		}
		if len(f) > 2 {
			op.route = parseRoute(f[2], f[3], f[4:])
			ops.routed = append(ops.routed, op)
		}
	}
	return ops
}

func (s *service) speaks(wires ...wireProtocol) bool {
	return slices.ContainsFunc(s.wires, func(w wireProtocol) bool { return slices.Contains(wires, w) })
}

// verbs returns the service's verbs without loading it.
func (s *service) verbs() (verbs []string) {
	for line := range strings.Lines(s.tableSection) {
		name, _, _ := strings.Cut(line, " ")
		verbs = append(verbs, s.signingName+":"+name)
	}
	return verbs
}
