// Package agent copies the user's own settings for a coding agent into a workspace's home, without their secrets. Whatever it reads
// from that home may have been written by a hostile guest.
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

// A Home is a workspace's home folder. Its names are relative.
type Home interface {
	// ReadHome follows no link. Its error is fs.ErrNotExist only if nothing is in the way of a new file.
	ReadHome(name string) ([]byte, error)
	WriteHome(name string, content []byte) error
	RemoveHome(name string) error
}

// A Host describes the user's machine and the workspace, for copying settings from one to the other.
type Host struct {
	// Home is the user's, and Project is the folder that the guest works in.
	Home, Project string
	Getenv        func(string) string
	// GuestWritable are the folders in which a guest may have planted a link. Nothing is read from Private.
	GuestWritable, Private []string
	// Exposes reports whether the guest sees the host's own file at a path.
	Exposes func(path string) bool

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

// A copyRecord says what was last copied into a home, which tells the agent's own changes from the user's. It is stored in the
// agent's folder, so deleting that resets both.
type copyRecord struct {
	V         int                   `json:"v"`
	Files     map[string]copiedFile `json:"files"`
	Documents map[string]string     `json:"documents"`
}

const (
	recordName    = ".verbot.json"
	recordVersion = 1
)

// A settingsCopier is the state of one CopySettings.
type settingsCopier struct {
	Host
	agent
	guestHome Home
	record    copyRecord
	warnings  []string
	// seen has the user's files found so far, and size is their total size.
	seen map[string]bool
	size int64
}

// CopySettings updates a home with the user's settings for an agent. Anything that cannot be copied gets a warning, and does not
// stop the rest.
func (h Host) CopySettings(name string, to Home) (warnings []string) {
	t := &settingsCopier{Host: h, agent: agents[name], guestHome: to, seen: map[string]bool{}}
	recordPath := t.folder + "/" + recordName
	if h.Exposes(filepath.Join(h.Home, recordPath)) {
		return nil // the user has shared the real folder
	}
	before, err := to.ReadHome(recordPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return []string{fmt.Sprintf("your settings for %s are not brought along: in the workspace, %v; remove it there", name, err)}
	}
	t.record = readRecord(before)
	t.copyFiles()
	t.dropServersWithSecrets()
	for _, d := range t.documents {
		if err := t.mergeDocument(d); err != nil {
			t.warn("the workspace's ~/%s stays as it is: %v", d.name, err)
		}
	}
	after, _ := json.Marshal(t.record) // it has only strings
	if !slices.Equal(before, after) {
		if err := to.WriteHome(recordPath, after); err != nil {
			t.warn("~/%s could not be written in the workspace's home: %v", recordPath, err)
		}
	}
	const maxWarnings = 12
	if more := len(t.warnings) - maxWarnings; more > 0 {
		return append(t.warnings[:maxWarnings], fmt.Sprintf("there are %d more warnings about your settings for %s", more, name))
	}
	return t.warnings
}

// readRecord treats a damaged record as empty. All that the home has then counts as the agent's own.
func readRecord(data []byte) copyRecord {
	var r copyRecord
	if json.Unmarshal(data, &r) != nil || r.V != recordVersion || r.Files == nil || r.Documents == nil {
		return copyRecord{recordVersion, map[string]copiedFile{}, map[string]string{}}
	}
	return r
}

func (t *settingsCopier) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(t.warnings, warning) {
		t.warnings = append(t.warnings, warning)
	}
}

// hostPath returns where the user keeps the file that has this name in a workspace's home.
func (t *settingsCopier) hostPath(name string) string {
	rest, inFolder := strings.CutPrefix(name, t.folder+"/")
	dir := t.Getenv(t.variable)
	if filepath.IsAbs(dir) && (inFolder || !strings.Contains(name, "/")) {
		return filepath.Join(dir, rest)
	}
	return filepath.Join(t.Home, name)
}

// label names one of the user's files in a warning.
func (t *settingsCopier) label(name string) string {
	if rest, ok := strings.CutPrefix(t.hostPath(name), t.Home+"/"); ok {
		return "~/" + rest
	}
	return t.hostPath(name)
}
