package ui

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"verbot/internal/workspace"
	"verbot/internal/workspace/ask"
)

// workspaces returns those that exist, and the one that the page was started for.
func (s *Server) workspaces() ([]*workspace.Workspace, error) {
	known, err := s.current.Known()
	if !slices.ContainsFunc(known, func(w *workspace.Workspace) bool { return w.Name == s.current.Name }) {
		known = append(known, s.current)
	}
	return known, err
}

func (s *Server) workspace(name string) (*workspace.Workspace, error) {
	all, err := s.workspaces()
	if err != nil {
		return nil, err
	}
	for _, w := range all {
		if w.Name == name {
			return w, nil
		}
	}
	return nil, fmt.Errorf("there is no workspace %q", name)
}

type workspaceState struct {
	Name      string         `json:"name"`
	Status    string         `json:"status"`
	Project   string         `json:"project"`
	Questions []ask.Question `json:"questions,omitempty"`
	Grants    []ask.Grant    `json:"grants,omitempty"`
}

func (s *Server) state(context.Context, struct{}) ([]workspaceState, error) {
	all, err := s.workspaces()
	states := make([]workspaceState, len(all))
	var queries sync.WaitGroup
	for i, w := range all {
		queries.Go(func() {
			status, approvals := w.Status(2 * time.Second)
			if w == s.current && status == "stopped" {
				status = "unused"
			}
			states[i] = workspaceState{w.Name, status, w.Project.Root, approvals.Questions, approvals.Grants}
		})
	}
	queries.Wait()
	return states, err
}

// A controlRequest is what a button does to a running workspace.
type controlRequest struct {
	Workspace, Do, ID string
	For               ask.Lifetime
	Scope             ask.Scope
}

// control returns in words what it has done.
func (s *Server) control(_ context.Context, c controlRequest) (string, error) {
	w, err := s.workspace(c.Workspace)
	if err != nil {
		return "", err
	}
	switch c.Do {
	case "pause":
		return w.Pause()
	case "resume":
		return w.Resume()
	case "allow", "deny":
		return workspace.ApprovalQueues{w}.Answer(ask.Reply{
			ID: c.ID, Allow: c.Do == "allow", For: c.For, Scope: c.Scope, By: "in verbot ui",
		})
	case "revoke":
		return workspace.ApprovalQueues{w}.Revoke(c.ID)
	}
	return "", fmt.Errorf("%q is not pause, resume, allow, deny or revoke", c.Do)
}
