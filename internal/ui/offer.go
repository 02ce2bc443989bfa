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

// A ruleOffer is the rule for a refused row, or the reason that there is none.
type ruleOffer struct {
	// Workspace is the one whose policy the rule is for, and Version is the version of that policy.
	Workspace string `json:"workspace"`
	Version   string `json:"version"`
	Rule      string `json:"rule,omitempty"`
	Reason    string `json:"reason,omitempty"`
}

// offer returns the rule that would allow a refused record, under its workspace's current policy.
func (s *Server) offer(ctx context.Context, row rowKey) (ruleOffer, error) {
	record, err := s.findRecord(ctx, row.Key)
	if err != nil {
		return ruleOffer{}, err
	}
	item := replay.FromRecord(record)
	if item == nil {
		return ruleOffer{Reason: "this record is about no request"}, nil
	}
	name := record.Workspace
	if _, err := s.workspace(name); err != nil {
		// A trace that the user has named may be from anywhere, and goes with the policy that the page was started for.
		if s.current.TracePath == "" {
			return ruleOffer{Reason: fmt.Sprintf("there is no workspace %q", name)}, nil
		}
		name = s.current.Name
	}
	d, _, err := s.openPolicy(name)
	if err != nil {
		return ruleOffer{}, err
	}
	o := replay.Offer(d.Policy.Judge(), item)
	if rule := o.DeniedBy; rule != nil {
		o.Reason = fmt.Sprintf("your deny at %s covers this: %s", rule.Source, rule.Text)
	}
	return ruleOffer{Workspace: name, Version: d.Version, Rule: o.Line, Reason: o.Reason}, nil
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
