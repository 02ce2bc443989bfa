// Package discovery is what verbot init gives a protocol for finding what the user has that an agent could use.
// A guest may have written the project's files, so they yield only rules about a host, never a credential,
// and none that is ticked unless a preset has chosen the host.
package discovery

import (
	"fmt"
	"slices"
	"strings"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/text"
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

// The cautions that several protocols have.
const (
	projectsHost  = "the project names this host, and a guest can write there"
	GuestWritable = "a guest can write to these settings, which say where a login goes and what program makes it"
)

// A Finder collects offers, and notes on what had to be left out.
type Finder struct {
	// Home is the user's, and StateDir is verbot's.
	Home, StateDir string
	// Project is the project's root, and GitDir the folder with its repository's config. Both are empty if there is none.
	Project, GitDir string
	// Host avoids the folders that a guest can write to.
	Host hostcmd.Runner
	// Check returns why some lines do not load as a policy with no warning, or "".
	Check func(lines []string) (problem string)
	// Quote returns any text as one word of a policy.
	Quote func(string) string

	Offers []Offer
	Notes  []string
	// credentials are the names that have been given out.
	credentials []string
}

// Offer adds an offer, provided that its lines load with no warning.
func (f *Finder) Offer(o Offer) {
	if slices.ContainsFunc(f.Offers, func(other Offer) bool { return slices.Equal(other.Lines, o.Lines) }) {
		return
	}
	if slices.ContainsFunc(o.Lines, func(line string) bool { return text.Printable(line) != line }) {
		f.Note("%s is left out, since it has characters that a policy cannot hold", o.ID)
		return
	}
	if problem := f.Check(o.Lines); problem != "" {
		f.Note("%s is left out: %s", o.ID, problem)
		return
	}
	o.ID = unique(strings.ReplaceAll(text.Printable(o.ID), ",", "-"), f.HasOffer)
	o.About = text.Printable(o.About)
	o.Ticked = o.Ticked && o.Caution == ""
	f.Offers = append(f.Offers, o)
}

// HasOffer reports whether an ID is taken.
func (f *Finder) HasOffer(id string) bool {
	return slices.ContainsFunc(f.Offers, func(o Offer) bool { return o.ID == id })
}

// OfferFromProject adds a rule about a host that a file of the project's names.
func (f *Finder) OfferFromProject(id, about string, lines ...string) {
	const most = 30
	fromProject := slices.DeleteFunc(slices.Clone(f.Offers), func(o Offer) bool { return o.Caution != projectsHost })
	if len(fromProject) >= most {
		f.Note("the project names more than %d hosts; the rest are left out", most)
	} else if !slices.ContainsFunc(f.Offers, func(o Offer) bool { return slices.Contains(o.Lines, lines[0]) }) {
		f.Offer(Offer{ID: id, About: about, Caution: projectsHost, Lines: lines})
	}
}

// Note tells the user of something that is left out.
func (f *Finder) Note(format string, args ...any) {
	const most = 40
	switch note := text.Truncate(text.Printable(fmt.Sprintf(format, args...)), 400); {
	case slices.Contains(f.Notes, note), len(f.Notes) > most:
	case len(f.Notes) == most:
		f.Notes = append(f.Notes, "further notes are left out")
	default:
		f.Notes = append(f.Notes, note)
	}
}
