package ui

import (
	"context"
	"errors"
	"fmt"

	"verbot/internal/analysis/replay"
	"verbot/internal/trace"
)

// maxSearched is how many bytes of the traces are read in search of one record.
const maxSearched = 1 << 30

// A rowKey names a row of the timeline.
type rowKey struct{ Key string }

// An offered is the rule for a refused row, or the reason that there is none.
type offered struct {
	// Workspace is the one whose policy the rule is for, and Version is the version of that policy.
	Workspace string `json:"workspace"`
	Version   string `json:"version"`
	Rule      string `json:"rule,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

// offer makes the offer for a record by its workspace's policy as that is now.
func (s *Server) offer(ctx context.Context, row rowKey) (offered, error) {
	record, err := s.findRecord(ctx, row.Key)
	if err != nil {
		return offered{}, err
	}
	item := replay.FromRecord(record)
	if item == nil {
		return offered{Reason: "this record is about no request"}, nil
	}
	name := record.Workspace
	if _, err := s.workspace(name); err != nil {
		// A trace that the user has named may be from anywhere, and goes with the policy that the page was started for.
		if s.here.TracePath == "" {
			return offered{Reason: fmt.Sprintf("there is no workspace %q", name)}, nil
		}
		name = s.here.Name
	}
	d, _, err := s.open(name)
	if err != nil {
		return offered{}, err
	}
	o := replay.Offer(d.Policy.Judge(), item)
	if rule := o.DeniedBy; rule != nil {
		o.Reason = fmt.Sprintf("your deny at %s covers this: %s", rule.Source, rule.Text)
	}
	return offered{Workspace: name, Version: d.Version, Rule: o.Line, Reason: o.Reason}, nil
}

func (s *Server) findRecord(ctx context.Context, key string) (*trace.Record, error) {
	traces, err := s.allTraces()
	if err != nil {
		return nil, err
	}
	h := openHistory(traces, nil, maxSearched)
	defer h.close()
	for record, found := range h.records() {
		if found == key {
			return record, nil
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	return nil, errors.New("this record is no longer in the trace")
}
