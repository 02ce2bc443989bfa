package mcp

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/internal/host/filelock"
	"verbot/internal/host/home"
)

// The limits on what one workspace can add.
const (
	maxTools      = 10_000
	maxServerName = 1024
)

// lockTimeout bounds the wait for another process, which may have been suspended while it held the lock.
const lockTimeout = 30 * time.Second

// A PinnedTool is a tool's record in the pin file.
type PinnedTool struct {
	Server string `json:"server"`
	Name   string `json:"tool"`
	Pinned Hints  `json:"pinned"`
	// Latest is set once the server has given other hints, and stays so even if it goes back.
	Latest     *Hints   `json:"latest,omitempty"`
	Workspaces []string `json:"workspaces"`
}

type pinKey struct{ server, tool string }

// A PinStore keeps the annotations that servers first gave their tools. It is one workspace's view of the user's file,
// which other processes change too.
type PinStore struct {
	path, workspace string
	warn            func(string)

	mu         sync.Mutex
	loadedFile os.FileInfo // the file that tools came from
	tools      map[pinKey]PinnedTool
	// unsaved are the tools whose latest listing could not be stored. Their pins do not count, since they may have changed.
	unsaved map[pinKey]bool
}

// OpenPinStore returns a store. warn is told of each change to a tool, and of what could not be stored.
func OpenPinStore(dirs home.Dirs, workspace string, warn func(string)) *PinStore {
	return &PinStore{path: filepath.Join(dirs.State, "mcp-pins.json"), workspace: workspace, warn: warn, unsaved: map[pinKey]bool{}}
}

func (s *PinStore) load() (map[pinKey]PinnedTool, error) {
	list, _, err := home.Load[[]PinnedTool](s.path)
	tools := make(map[pinKey]PinnedTool, len(list))
	for _, t := range list {
		tools[pinKey{t.Server, t.Name}] = t
	}
	return tools, err
}

func sortedPins(tools map[pinKey]PinnedTool) []PinnedTool {
	return slices.SortedFunc(maps.Values(tools), func(a, b PinnedTool) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Name, b.Name))
	})
}

// All returns the tools of every workspace, in order.
func (s *PinStore) All() ([]PinnedTool, error) {
	tools, err := s.load()
	return sortedPins(tools), err
}

// Pin returns what this workspace knows of a tool.
func (s *PinStore) Pin(server, tool string) Pin {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, err := os.Stat(s.path)
	if err != nil {
		return Pin{}
	}
	if s.loadedFile == nil || !os.SameFile(now, s.loadedFile) || !now.ModTime().Equal(s.loadedFile.ModTime()) ||
		now.Size() != s.loadedFile.Size() {
		s.tools, _ = s.load() // a damaged file pins nothing, and the next listing reports it
		s.loadedFile = now
	}
	t := s.tools[pinKey{server, tool}]
	if !slices.Contains(t.Workspaces, s.workspace) || s.unsaved[pinKey{server, tool}] {
		return Pin{}
	}
	return Pin{Hints: t.Pinned, Listed: true, Changed: t.Latest != nil}
}

// RecordTools pins the tools that are new, and marks those that have changed.
func (s *PinStore) RecordTools(server string, listed []Tool) {
	var changed []string
	full := false
	err := s.update(func(tools map[pinKey]PinnedTool) (dirty bool) {
		own := 0
		for _, t := range tools {
			if slices.Contains(t.Workspaces, s.workspace) {
				own++
			}
		}
		for _, l := range listed {
			t, seen := tools[pinKey{server, l.Name}]
			if !seen {
				t = PinnedTool{Server: server, Name: l.Name, Pinned: l.Hints}
			}
			joins := !slices.Contains(t.Workspaces, s.workspace)
			if joins && (own >= maxTools || len(server) > maxServerName) {
				full = true
				continue
			}
			if joins {
				t.Workspaces = append(t.Workspaces, s.workspace)
				dirty = true
				own++
			}
			differs := l.Hints != *cmp.Or(t.Latest, &t.Pinned)
			if differs {
				t.Latest, dirty = &l.Hints, true
			}
			tools[pinKey{server, l.Name}] = t
			if t.Latest != nil && (differs || joins) {
				changed = append(changed, l.Name)
			}
		}
		return dirty
	})
	s.recordSaveResult(server, listed, err == nil)
	if err != nil {
		s.warn(fmt.Sprintf("the tools of an MCP server could not be pinned, so their effects are unknown: %v", err))
		return
	}
	if full {
		s.warn(fmt.Sprintf("some MCP tools are not pinned, so their effects are unknown: the limits are %d tools for a workspace, "+
			"and %d bytes for a URL", maxTools, maxServerName))
	}
	if changed != nil {
		s.warn(fmt.Sprintf("the MCP server %s has changed the annotations of %s, whose effect is now unknown; "+
			"see verbot mcp list, and accept it with verbot mcp pin",
			server, strings.Join(changed[:min(len(changed), 10)], ", ")))
	}
}

func (s *PinStore) recordSaveResult(server string, listed []Tool, saved bool) {
	for _, l := range listed {
		suspend := !saved && s.Pin(server, l.Name).Listed // so that the set is no larger than the file
		s.mu.Lock()
		if saved {
			delete(s.unsaved, pinKey{server, l.Name})
		} else if suspend {
			s.unsaved[pinKey{server, l.Name}] = true
		}
		s.mu.Unlock()
	}
}

// Accept pins the latest hints of the changed tools that pick chooses, and returns those tools as they were.
func (s *PinStore) Accept(pick func(PinnedTool) bool) (accepted []PinnedTool, err error) {
	err = s.update(func(tools map[pinKey]PinnedTool) bool {
		for _, t := range sortedPins(tools) {
			if t.Latest != nil && pick(t) {
				accepted = append(accepted, t)
				t.Pinned, t.Latest = *t.Latest, nil
				tools[pinKey{t.Server, t.Name}] = t
			}
		}
		return accepted != nil
	})
	return accepted, err
}

// update changes the file under a lock that every process takes.
func (s *PinStore) update(change func(map[pinKey]PinnedTool) (dirty bool)) error {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	lock, err := filelock.Lock(ctx, s.path+".lock", nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	tools, err := s.load()
	if err != nil || !change(tools) {
		return err
	}
	err = home.Save(s.path, sortedPins(tools))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.loadedFile = nil
	return err
}
