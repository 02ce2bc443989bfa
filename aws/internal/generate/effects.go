package main

import (
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"

	"verbot/protocols"
)

//go:embed overrides.txt
var overridesText string

// An override is one word of a line of overrides.txt.
type override struct {
	kind, service, value string
	used                 bool
}

type overrides struct {
	byKind map[string][]*override
	failed bool
}

func readOverrides() *overrides {
	o := &overrides{byKind: map[string][]*override{}}
	for words := range protocols.Rows(overridesText) {
		for i := 1; i < len(words); i++ {
			if kind := words[0]; kind == "named" {
				o.byKind[kind] = append(o.byKind[kind], &override{kind: kind, service: words[i], value: "*"})
			} else if i > 1 {
				o.byKind[kind] = append(o.byKind[kind], &override{kind: kind, service: words[1], value: words[i]})
			}
		}
	}
	return o
}

func matches(glob, name string) bool {
	ok, _ := path.Match(strings.ToLower(glob), strings.ToLower(name)) // a bad glob matches nothing, which check reports
	return ok
}

// values returns the words of a kind's lines about a service.
func (o *overrides) values(kind, service string) (values []string) {
	for _, item := range o.byKind[kind] {
		if matches(item.service, service) {
			item.used = true
			values = append(values, item.value)
		}
	}
	return values
}

// has reports whether a line of a kind is about a service and one of some names.
func (o *overrides) has(kind, service string, names ...string) (found bool) {
	for _, item := range o.byKind[kind] {
		if matches(item.service, service) && slices.ContainsFunc(names, func(name string) bool { return matches(item.value, name) }) {
			item.used, found = true, true
		}
	}
	return found
}

func (o *overrides) check() error {
	var errs []error
	if o.failed {
		errs = append(errs, errors.New("some operations need a line in overrides.txt"))
	}
	for _, items := range o.byKind {
		for _, item := range items {
			if !item.used {
				errs = append(errs, fmt.Errorf("overrides.txt: %s %s %s matches nothing", item.kind, item.service, item.value))
			}
		}
	}
	return errors.Join(errs...)
}

var (
	firstWord = regexp.MustCompile(`^(?:Batch|Admin|Bulk)?([A-Z][a-z]+)`)
	// readPrefixes apply only where IAM gives no access level, and removePrefixes only to writes.
	readPrefixes   = []string{"Get", "List", "Describe", "Head", "Search"}
	removePrefixes = []string{
		"Delete", "Terminate", "Remove", "Purge", "Deregister", "Unregister", "Deprovision", "Release", "Revoke", "Detach",
		"Disassociate", "Dissociate", "Unsubscribe", "Undeploy", "Unpeer", "Redact", "Discard",
	}
	// revealPrefixes start operations that only return their secret, though IAM may call them writes.
	revealPrefixes = []string{"Get", "Assume", "Decrypt", "Derive", "Download", "Export", "Generate", "Retrieve"}
)

// effects returns the letters of an operation's effects, the one to show first.
func (o *overrides) effects(m *model, op *operation, level string) (string, error) {
	word := firstWord.FindStringSubmatch(op.Name + "Xx")[1]
	effect := ""
	for _, name := range []string{"read", "write", "destructive", "unknown"} {
		if o.has(name, m.name, op.Name) {
			effect = name[:1]
		}
	}
	switch {
	case effect != "":
	case level == "" && !o.has("named", m.name, op.Name):
		return "u", fmt.Errorf("%s %s has no IAM level", m.name, op.Name)
	case level == "Read", level == "List", level == "" && slices.Contains(readPrefixes, word):
		effect = "r"
	case slices.Contains(removePrefixes, word),
		op.HTTP.Method == http.MethodDelete && !slices.Contains([]string{"Untag", "Cancel", "Stop"}, word):
		effect = "d"
	default:
		effect = "w"
	}
	secret := o.has("returns", m.name, m.stringMembers(op.Output.Shape, map[string]bool{})...)
	secret = o.has("secret", m.name, op.Name) || secret
	switch {
	case !secret || o.has("plain", m.name, op.Name):
		return effect, nil
	case effect == "r", effect == "w" && slices.Contains(revealPrefixes, word):
		return "s", nil
	case effect == "w":
		return "sw", nil
	}
	return effect + "s", nil
}
