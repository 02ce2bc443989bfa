// Package setup finds what the user has that an agent could use, and words a first policy for it, all read-only.
// It contacts nobody and copies no secret. A guest may have written the project's files, so they yield only
// rules about a host, never a credential, and none that is ticked unless a preset has chosen the host.
package setup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/project"
	"verbot/internal/host/text"
	"verbot/internal/policy"
)

// An Offer is one thing that the agent could be given. Its text is safe to print.
type Offer struct {
	// ID is KIND or KIND:NAME.
	ID     string `json:"id"`
	About  string `json:"about"`
	Ticked bool   `json:"ticked"`
	// Caution is what to know before ticking it. Such an offer is ticked only by its own name.
	Caution string `json:"caution,omitempty"`
	// Next is what the user has to do before it works.
	Next  string   `json:"next,omitempty"`
	Lines []string `json:"lines"`
}

// A survey is the state of one Look.
type survey struct {
	loader  policy.Loader
	project project.Project
	home    string
	host    hostcmd.Runner

	offers []Offer
	notes  []string
	// credentials are the names that have been given out.
	credentials []string
}

// Look returns the offers in the order that their rules need, and notes on what it had to leave out.
func Look(loader policy.Loader, proj project.Project, userHome string) (offers []Offer, notes []string) {
	s := &survey{loader: loader, home: userHome, host: *loader.Host()}
	s.loader.Base = ""
	if loader.Project != "" {
		s.project, s.host.Avoid = proj, append(s.host.Avoid, proj.Folders()...)
	}
	s.agents()
	s.clusters()
	s.githubLogins()
	s.remotes()
	s.registryLogins()
	s.databases()
	s.mcpServers()
	s.npmRegistries()
	s.lockFiles()
	s.awsProfiles() // last, since its preset would take in the registries and clusters that AWS hosts
	return s.offers, s.notes
}

// offer adds an offer, provided that its lines load with no warning.
func (s *survey) offer(o Offer) {
	if slices.ContainsFunc(s.offers, func(other Offer) bool { return slices.Equal(other.Lines, o.Lines) }) {
		return
	}
	if slices.ContainsFunc(o.Lines, func(line string) bool { return text.Printable(line) != line }) {
		s.note("%s is left out, since it has characters that a policy cannot hold", o.ID)
		return
	}
	loader := s.loader
	loader.Text = strings.Join(o.Lines, "\n")
	p, err := loader.Load()
	if err == nil && len(p.Warnings) > 0 {
		err = p.Warnings[0]
	}
	if problem, ok := errors.AsType[*policy.Problem](err); ok { // which every error of Load's is
		s.note("%s is left out: %s", o.ID, problem.Message())
		return
	}
	o.ID = unique(strings.ReplaceAll(text.Printable(o.ID), ",", "-"), func(id string) bool {
		return slices.ContainsFunc(s.offers, func(other Offer) bool { return other.ID == id })
	})
	o.About, o.Ticked = text.Printable(o.About), o.Ticked && o.Caution == ""
	s.offers = append(s.offers, o)
}

// offerFromProject adds a rule about a host that a file of the project's names.
func (s *survey) offerFromProject(id, about string, lines ...string) {
	const most = 30
	fromProject := slices.DeleteFunc(slices.Clone(s.offers), func(o Offer) bool { return o.Caution != projectsHost })
	if len(fromProject) >= most {
		s.note("the project names more than %d hosts; the rest are left out", most)
	} else if !slices.ContainsFunc(s.offers, func(o Offer) bool { return slices.Contains(o.Lines, lines[0]) }) {
		s.offer(Offer{ID: id, About: about, Caution: projectsHost, Lines: lines})
	}
}

const (
	projectsHost = "the project names this host, and a guest can write there"
	guestsFile   = "a guest can write to these settings, which say where a login goes and what program makes it"
)

func (s *survey) note(format string, args ...any) {
	const most = 40
	switch note := text.Clip(text.Printable(fmt.Sprintf(format, args...)), 400); {
	case slices.Contains(s.notes, note), len(s.notes) > most:
	case len(s.notes) == most:
		s.notes = append(s.notes, "further notes are left out")
	default:
		s.notes = append(s.notes, note)
	}
}

// Only ticks the offers that are named, and no other. A kind stands for all of its offers that have no caution.
func Only(offers []Offer, names []string) error {
	for i := range offers {
		offers[i].Ticked = false
	}
	for _, name := range names {
		found := false
		for i, o := range offers {
			if o.ID == name || o.Caution == "" && strings.HasPrefix(o.ID, name+":") {
				offers[i].Ticked, found = true, true
			}
		}
		if !found {
			return fmt.Errorf("%q is not on offer, or needs its full name; verbot init --list shows the names", name)
		}
	}
	return nil
}
