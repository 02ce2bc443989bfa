// Package agent brings the user's own settings for a coding agent into a workspace's home, without their secrets.
// Whatever it reads from that home may have been written by a hostile guest.
package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// A Home is a workspace's. Its names are relative.
type Home interface {
	// ReadHome follows no link. Its error is fs.ErrNotExist only if nothing is in the way of a new file.
	ReadHome(name string) ([]byte, error)
	WriteHome(name string, content []byte) error
	RemoveHome(name string) error
}

// A Host is what the user's side knows.
type Host struct {
	// Home is the user's, and Project is the folder that the guest works in.
	Home, Project string
	Getenv        func(string) string
	// GuestWritten are the folders in which a guest may have planted a link. Nothing is read from Private.
	GuestWritten, Private []string
	// Shows reports whether the guest sees the host's own file at a path.
	Shows func(path string) bool

	Servers []Server
	// Env has the variables that verbot sets in the guest, and Placeholders has each credential's.
	Env          map[string]string
	Placeholders []string
	// Scrub replaces each secret that verbot holds by its placeholder.
	Scrub func(string) string
}

// An agent says where one program keeps its settings.
type agent struct {
	// folder is in the home, unless variable names another.
	folder, variable string
	// files are patterns for the files and folders that are copied, and documents are merged.
	files     []string
	documents []document
	env       []string
}

var agents = map[string]agent{"claude": claude, "codex": codex}

// Env returns the variables that an agent gets in a workspace.
func Env(name string) []string { return agents[name].env }

// A record is what a home has been given, by which the agent's own changes are told from the user's.
// It lies in the agent's folder, and is lost with that.
type record struct {
	V         int               `json:"v"`
	Files     map[string]copied `json:"files"`
	Documents map[string]string `json:"documents"`
}

const (
	recordName    = ".verbot.json"
	recordVersion = 1
)

// A transfer is the state of one Bring.
type transfer struct {
	Host
	agent
	to       Home
	given    record
	warnings []string
	// seen has the files that the user has, and size is their sum.
	seen map[string]bool
	size int64
}

// Bring brings a home up to date with the user's settings for an agent. What cannot be brought stops nothing else,
// and gets a warning.
func (h Host) Bring(name string, to Home) (warnings []string) {
	t := &transfer{Host: h, agent: agents[name], to: to, seen: map[string]bool{}}
	at := t.folder + "/" + recordName
	if h.Shows(filepath.Join(h.Home, at)) {
		return nil // the user has shared the real folder
	}
	before, err := to.ReadHome(at)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []string{fmt.Sprintf("your settings for %s are not brought along: in the workspace, %v; remove it there", name, err)}
	}
	t.given = readRecord(before)
	t.copyFiles()
	t.checkServers()
	for _, d := range t.documents {
		if err := t.mergeDocument(d); err != nil {
			t.warn("the workspace's ~/%s stays as it is: %v", d.name, err)
		}
	}
	after, _ := json.Marshal(t.given) // it has only strings
	if !slices.Equal(before, after) {
		if err := to.WriteHome(at, after); err != nil {
			t.warn("~/%s could not be written in the workspace's home: %v", at, err)
		}
	}
	const most = 12
	if more := len(t.warnings) - most; more > 0 {
		return append(t.warnings[:most], fmt.Sprintf("there are %d more warnings about your settings for %s", more, name))
	}
	return t.warnings
}

// readRecord takes a damaged record for none. All that the home has then counts as the agent's own.
func readRecord(data []byte) record {
	var r record
	if json.Unmarshal(data, &r) != nil || r.V != recordVersion || r.Files == nil || r.Documents == nil {
		return record{recordVersion, map[string]copied{}, map[string]string{}}
	}
	return r
}

func (t *transfer) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(t.warnings, warning) {
		t.warnings = append(t.warnings, warning)
	}
}

// source returns where the user keeps what a workspace has under a name.
func (t *transfer) source(name string) string {
	rest, inFolder := strings.CutPrefix(name, t.folder+"/")
	dir := t.Getenv(t.variable)
	if filepath.IsAbs(dir) && (inFolder || !strings.Contains(name, "/")) {
		return filepath.Join(dir, rest)
	}
	return filepath.Join(t.Home, name)
}

// label names one of the user's files in a warning.
func (t *transfer) label(name string) string {
	if rest, ok := strings.CutPrefix(t.source(name), t.Home+"/"); ok {
		return "~/" + rest
	}
	return t.source(name)
}
