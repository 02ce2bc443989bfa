// Package setup finds what the user has that an agent could use, and words a first policy for it, all read-only.
// It contacts nobody and copies no secret. Each protocol finds its own services.
package setup

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"verbot/internal/host/project"
	"verbot/internal/policy"
	"verbot/protocols/discovery"
	"verbot/protocols/spec"
)

// Discover returns the offers in the order that their rules need, and notes on what it had to leave out.
func Discover(loader policy.Loader, proj project.Project, userHome string) (offers []discovery.Offer, notes []string) {
	f := &discovery.Finder{Home: userHome, StateDir: loader.Dirs.State, Host: *loader.Runner(), Quote: policy.Quote}
	f.Check = func(lines []string) string { return problemWith(loader, lines) }
	if loader.Project != "" {
		f.Project, f.GitDir = proj.Root, proj.CommonDir
		f.Host.Avoid = append(f.Host.Avoid, proj.Folders()...)
	}
	byOrder := func(a, b *spec.Protocol) int { return a.Discovery.Order - b.Discovery.Order }
	for _, p := range slices.SortedStableFunc(slices.Values(loader.Protocols), byOrder) {
		if p.Discovery.Find != nil {
			p.Discovery.Find(f)
		}
	}
	noteUnknownDatabases(f, loader.Protocols)
	return f.Offers, f.Notes
}

// problemWith returns the first error or warning of some lines as a policy of their own, or "".
func problemWith(loader policy.Loader, lines []string) string {
	loader.Base = ""
	loader.Text = strings.Join(lines, "\n")
	p, err := loader.Load()
	if err == nil && len(p.Warnings) > 0 {
		err = p.Warnings[0]
	}
	if problem, ok := errors.AsType[*policy.Problem](err); ok { // which every error of Load's is
		return problem.Message()
	}
	return ""
}

var databaseSchemes = []string{"mysql", "mariadb", "mongodb", "mongodb+srv", "redis", "rediss", "sqlserver"}

// noteUnknownDatabases names the variables with the URL of a database whose protocol verbot does not read.
func noteUnknownDatabases(f *discovery.Finder, known spec.List) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(entry, "=")
		scheme, _, isURL := strings.Cut(strings.TrimSpace(value), "://")
		if isURL && slices.Contains(databaseSchemes, scheme) && known.ForScheme(scheme) == nil {
			f.Note("$%s is left out, since verbot cannot keep %s read-only", name, scheme)
		}
	}
}

// Only ticks the offers that are named, and no other. A kind stands for all of its offers that have no caution.
func Only(offers []discovery.Offer, names []string) error {
	for i := range offers {
		offers[i].Ticked = false
	}
	for _, name := range names {
		found := false
		for i, o := range offers {
			if o.ID == name || o.Caution == "" && strings.HasPrefix(o.ID, name+":") {
				offers[i].Ticked = true
				found = true
			}
		}
		if !found {
			return fmt.Errorf("%q is not on offer, or needs its full name; verbot init --list shows the names", name)
		}
	}
	return nil
}
