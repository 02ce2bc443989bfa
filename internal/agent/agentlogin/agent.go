// Package agentlogin reads and renews the logins that Claude Code, Codex and Gemini CLI keep on the host,
// in the agents' own places and formats, and writes a guest's copy of them with placeholders.
// It assumes that the host's own agent uses the same login at the same time.
package agentlogin

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"

	"verbot/protocols"
	"verbot/swap"
)

// An Agent is a program that signs in by OAuth.
type Agent struct {
	// Name is that of its command.
	Name     string
	TokenURL string
	// Hosts take its tokens. Without the first, the login is of no use.
	Hosts []Host
	// SignIn and SignOut are the arguments of its own commands for that. They are nil if it has none.
	SignIn, SignOut []string
	// Folder is in the home folder, unless FolderVariable names another, and File is in that.
	Folder, FolderVariable, File string
	// HomeVariable is for an agent that has no FolderVariable. It names what the agent takes for the home folder.
	HomeVariable string
	// SelectLogin, if set, is the variable without which the agent does not use its login. It is left out where
	// the guest has one of OtherLogins.
	SelectLogin string
	OtherLogins []string
	// SharesHosts says that other programs get their tokens at the same endpoint, and use them at the same hosts.
	SharesHosts bool
	// Covers, if set, says for which requests its tokens may be used, and CoversText says so in words.
	Covers     func(*protocols.Request) bool
	CoversText string

	read func(document) (swap.TokenSet, error)
	// write puts new tokens into a document, and leaves all else.
	write func(document, swap.TokenSet)
	// keychain says that macOS has the document there.
	keychain bool
	// refreshLock and writeLock are the folders that the agent makes while it refreshes, and while it saves.
	refreshLock, writeLock string
}

// A Host takes an agent's tokens, or the keys in some variables instead.
type Host struct {
	Name         string
	KeyVariables []string
}

// Names lists the agents.
func Names() []string { return []string{claude.Name, codex.Name, gemini.Name} }

// Named returns an agent, or nil.
func Named(name string) *Agent {
	return map[string]*Agent{claude.Name: &claude, codex.Name: &codex, gemini.Name: &gemini}[name]
}

// HostFolder returns the agent's folder on the host.
func (a *Agent) HostFolder() string {
	// With no home or no working directory, the folder is just not found.
	user, _ := os.UserHomeDir()
	if home := os.Getenv(a.HomeVariable); home != "" {
		user, _ = filepath.Abs(home)
	}
	dir, _ := filepath.Abs(cmp.Or(os.Getenv(a.FolderVariable), filepath.Join("/", user, a.Folder)))
	return dir
}

// HostFile returns the file that has its login on the host.
func (a *Agent) HostFile() string { return filepath.Join(a.HostFolder(), a.File) }

// GuestFile returns the agent's file for a guest. Nothing is in it but the tokens that are given, and their notes.
func (a *Agent) GuestFile(placeholders swap.TokenSet) []byte {
	d := document{}
	a.write(d, placeholders)
	return d.encode()
}

// A document is a JSON object, of which the members that verbot does not know stay as they are.
type document map[string]json.RawMessage

// child returns a copy of the object in a member, which is empty if there is none.
func (d document) child(name string) document {
	var c document
	if json.Unmarshal(d[name], &c) != nil || c == nil {
		return document{}
	}
	return c
}

// put sets a member, unless the value is its type's zero.
func put[T comparable](d document, name string, value T) {
	if value != *new(T) {
		d[name], _ = json.Marshal(value) // it is a string or a number
	}
}

// setFromNotes fills each of the named members that the document lacks from the token set's notes.
func (d document) setFromNotes(t swap.TokenSet, names ...string) {
	for _, name := range names {
		if d[name] == nil {
			put(d, name, t.Notes[name])
		}
	}
}

func (d document) encode() []byte {
	data, _ := json.Marshal(d) // its members have been parsed
	return data
}
