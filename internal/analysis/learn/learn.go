// Package learn writes the narrowest readable policy that allows a recording, and proves it by a replay.
// The guest chose every host, path and name in a recording, so none is written unless it reads back as itself.
package learn

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"verbot/firewall/judge"
	"verbot/internal/analysis/replay"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/protocols"
)

// placeholderCluster stands for the API server of an audit log, which names none.
var placeholderCluster = protocols.Endpoint{Host: "cluster.example", Port: 6443}

// A Learner turns recordings into policies.
type Learner struct {
	// Loader reads what is learnt, and finds the user's registries for presets.
	Loader policy.Loader
	// Cluster is the API server that an audit log is from, if that is known.
	Cluster protocols.Endpoint
}

// A Result is a policy, and what a replay of the recording makes of it.
type Result struct {
	Policy string
	// Passed is the replay of what went through, and Refused that of what the recording's rules refused.
	Passed, Refused replay.Report
	// Notes are about lines of the recording that could not be read.
	Notes    []string
	Warnings []*policy.Problem
}

// Learn reads a recording three times: for what each host speaks, for what was done there, and for the proof.
func (l Learner) Learn(ctx context.Context, path string) (*Result, error) {
	l.Loader.Base = "" // the machine's own rules are no part of the policy
	rec := &recording{path: path, cluster: cmp.Or(l.Cluster, placeholderCluster)}
	hosts := protocolDetector{}
	for item := range rec.items(ctx) {
		hosts.add(item)
	}
	if rec.err == nil && rec.length == 0 {
		return nil, fmt.Errorf("%s holds no request to learn from; record some with verbot run --trace FILE", path)
	}
	needs := newCollector(hosts)
	for item := range rec.items(ctx) {
		needs.add(item)
	}
	if rec.err != nil {
		return nil, rec.err
	}

	result := &Result{Policy: needs.write(&ruleSyntax{loader: l.Loader}), Notes: rec.notes}
	l.Loader.Text = result.Policy
	learnt, err := l.Loader.Load()
	if err != nil {
		return nil, fmt.Errorf("the learnt policy does not load, which is a bug in verbot: %s", err.Error()) // its position is in no file
	}
	result.Warnings = learnt.Warnings
	judge := judgeOf(learnt)
	for item := range rec.items(ctx) {
		switch dispositionOf(item.Record) {
		case passed:
			result.Passed.Add(item, replay.Judge(judge, item))
		case refused:
			result.Refused.Add(item, replay.Judge(judge, item))
		}
	}
	return result, rec.err
}

func judgeOf(p *policy.Policy) *judge.Judge {
	return &judge.Judge{Firewall: p.Firewall, Decoders: p.Decoders()}
}

// A recording can be read more than once. What is added to its file after the first time is left out.
type recording struct {
	path    string
	cluster protocols.Endpoint
	length  int
	notes   []string
	err     error
}

const maxNotes = 10

func (r *recording) items(ctx context.Context) iter.Seq[*replay.Item] {
	return func(yield func(*replay.Item) bool) {
		if r.err != nil {
			return
		}
		first, n := r.length == 0, 0
		for item, err := range replay.Read(ctx, r.path) {
			if trace.IsSkipped(err) {
				if first && len(r.notes) < maxNotes {
					r.notes = append(r.notes, err.Error())
				}
				continue
			} else if err != nil {
				r.err = err
				return
			}
			if item.Record.Host == "" {
				item.Place(r.cluster, "")
			}
			n++
			if first {
				r.length = n
			}
			if !yield(item) || !first && n == r.length {
				return
			}
		}
	}
}
