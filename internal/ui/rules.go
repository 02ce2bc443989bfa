package ui

import (
	"context"
	"slices"
	"time"

	"verbot/internal/analysis/replay"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/workspace"
)

// maxReplayed is how many of the latest requests an edit is tried on.
const maxReplayed = 5000

// A policyChange is an edit to the version of a workspace's policy that the page has shown.
type policyChange struct {
	Workspace, Version string
	Edit               policy.Edit
}

// openPolicy reads a workspace's policy, and returns the workspaces whose latest run has used it, with that one first.
func (s *Server) openPolicy(name string) (*policy.Document, []*workspace.Workspace, error) {
	w, err := s.workspace(name)
	if err != nil {
		return nil, nil, err
	}
	loader := w.Loader()
	if name == s.current.Name && s.current.PolicyPath != "" {
		loader.Path = s.current.PolicyPath
	}
	d, err := loader.Open()
	if err != nil {
		return nil, nil, err
	}
	all, err := s.workspaces()
	users := []*workspace.Workspace{w}
	for _, other := range all {
		if other.Name != name && other.PolicyPath == d.Path {
			users = append(users, other)
		}
	}
	return d, users, err
}

type rulesResponse struct {
	policy.Outline
	Path    string `json:"path"`
	Builtin bool   `json:"builtin"`
	Version string `json:"version"`
	Hash    string `json:"hash"`
	// Users are the workspaces whose latest run has used this policy.
	Users     []string `json:"users"`
	Untrusted string   `json:"untrusted,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
}

func (s *Server) rules(_ context.Context, c policyChange) (rulesResponse, error) {
	d, users, err := s.openPolicy(c.Workspace)
	if err != nil {
		return rulesResponse{}, err
	}
	r := rulesResponse{
		Outline: d.Outline(), Path: d.Path, Builtin: d.Policy.Path == "", Version: d.Version, Hash: d.Policy.Hash,
		Warnings: warnings(d.Policy),
	}
	for _, w := range users {
		if w.PolicyPath == d.Policy.Path && w != s.current {
			r.Users = append(r.Users, w.Name)
		}
	}
	if d.TrustErr != nil {
		r.Untrusted = d.TrustErr.Error()
	}
	return r, nil
}

func warnings(p *policy.Policy) (texts []string) {
	for _, w := range p.Warnings {
		texts = append(texts, w.Error())
	}
	return texts
}

func (c policyChange) draft(d *policy.Document) (*policy.Draft, error) {
	if d.Version != c.Version {
		return nil, policy.ErrChanged
	}
	return d.Draft(c.Edit)
}

type previewResponse struct {
	Diff     string   `json:"diff"`
	Warnings []string `json:"warnings,omitempty"`
	// Total counts the requests that were replayed, which go back to Since.
	Total     int            `json:"total"`
	Since     time.Time      `json:"since,omitzero"`
	Changed   int            `json:"changed"`
	Undecided int            `json:"undecided"`
	Groups    []replay.Group `json:"groups"`
}

// preview replays the recent trace under the policy as it is and as it would be, so that it shows what this edit
// does, and not what earlier ones have done.
func (s *Server) preview(ctx context.Context, c policyChange) (previewResponse, error) {
	d, users, err := s.openPolicy(c.Workspace)
	if err != nil {
		return previewResponse{}, err
	}
	draft, err := c.draft(d)
	if err != nil {
		return previewResponse{}, err
	}
	if c.Workspace == s.current.Name {
		users = append(users, s.current)
	}
	var traces []string
	for _, w := range users {
		traces = append(traces, tracesOf(w)...)
	}
	slices.Sort(traces)
	h := openHistory(slices.Compact(traces), nil, pageBytes)
	defer h.close()

	p := previewResponse{Diff: draft.Diff(), Warnings: warnings(draft.Policy)}
	now := d.Policy.Judge()
	next := draft.Policy.Judge()
	var report replay.Report
	for r := range h.records() {
		if r.Kind == trace.Intent {
			r.Kind = trace.Request
		}
		if item := replay.FromRecord(r); item != nil {
			o := replay.Judge(next, item)
			o.Was = replay.Judge(now, item).Verdict
			o.Changed, p.Since = o.Was != o.Verdict && o.Verdict != replay.Undecided, r.Time
			report.Add(item, o)
		}
		if report.Total == maxReplayed || ctx.Err() != nil {
			break
		}
	}
	p.Total = report.Total
	p.Changed = report.Changed
	p.Undecided = report.Undecided
	p.Groups = report.Groups()
	return p, ctx.Err()
}

// save returns the file's path. A running workspace sees the change as it sees an editor's.
func (s *Server) save(_ context.Context, c policyChange) (string, error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	d, _, err := s.openPolicy(c.Workspace)
	if err != nil {
		return "", err
	}
	draft, err := c.draft(d)
	if err != nil {
		return "", err
	}
	return d.Path, draft.Save()
}
