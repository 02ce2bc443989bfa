package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"verbot/protocols"
)

// inspectTimeout bounds the time to check one push, once its pack has been stored.
const inspectTimeout = 5 * time.Minute

// inspectSlots limits how many commit graphs are in memory at once.
var inspectSlots = semaphore.NewWeighted(4)

// assumeFastForward and assumeForced replace the ancestry check, to get the policy's verdict on its best and its worst outcome.
func assumeFastForward(refUpdate) bool { return true }
func assumeForced(refUpdate) bool      { return false }

// Inspect proves a push's fast-forwards from its whole pack, and from the server where that does not reach far enough.
func (Decoder) Inspect(ctx context.Context, r *protocols.Request, upstream protocols.Upstream) ([]protocols.Action, error) {
	t := parseTarget(r)
	// Do not store the body if the push would be refused even as a fast-forward.
	p, err := readPush(bufio.NewReader(bytes.NewReader(r.Body)))
	if err == nil {
		if best := t.pushActions(p, assumeFastForward); upstream.Denies(best) {
			return best, nil // so that the refusal names the real cause
		}
	} else if upstream.Denies([]protocols.Action{t.pushHandshakeAction()}) {
		return nil, nil
	}
	stored, err := upstream.Body()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
	defer cancel()
	pack := bufio.NewReaderSize(contextReader{ctx, stored}, 64<<10)
	p, err = readPush(pack)
	if err != nil || p.updates == nil {
		return nil, nil // which leaves it unknown
	}
	// Calling Allows also permits the queries to the server that use the push's credential.
	best := t.pushActions(p, assumeFastForward)
	if !upstream.Allows(best) && upstream.Denies(best) {
		return best, nil
	}
	// Only the refs that may not be forced need a proof.
	needProof := slices.DeleteFunc(slices.Clone(p.updates), func(u refUpdate) bool {
		return !u.needsAncestry() || upstream.Allows([]protocols.Action{t.classifyUpdate(u, assumeForced)})
	})
	release, err := protocols.Acquire(ctx, inspectSlots, 1)
	if err != nil {
		return nil, nil // which leaves it a force push
	}
	defer release()
	graph := newCommitGraph(p, maxGraphMemory)
	if needProof != nil {
		err = graph.readPack(pack, func() bool { return graph.areFastForwards(needProof) })
	}
	if err == nil ||
		errors.Is(err, errMalformedPack) { // git sends no pack if the server has every object, and the server refuses a broken one
		client := &fetchClient{request: r, upstream: upstream, graph: graph}
		err = client.fetchMissing(ctx, needProof)
	}
	actions := t.pushActions(p, graph.isFastForward)
	if graph.steps > graph.limit {
		err = errTooManySteps
	}
	for i, u := range p.updates {
		a := &actions[i]
		if a.Assumed && slices.Contains(needProof, u) {
			a.Assumed = err != nil
			if a.Assumed {
				a.Note += ", since " + err.Error()
			} else {
				a.Note = "the new commit does not descend from the old one"
			}
			break // the updates after this one have not been checked
		}
	}
	return actions, nil
}

// A contextReader reads until its context ends.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, errors.New("the check did not finish in time")
	}
	return r.Reader.Read(p)
}
