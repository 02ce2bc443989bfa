package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"verbot/protocols"
)

// patience bounds the work of proving one push, once its pack has been stored.
const patience = 5 * time.Minute

// proofs has a turn for each history that may be in memory at once.
var proofs = make(protocols.Turns, 4)

// allForward and noneForward stand in for a proof, to ask the policy about its best and its worst outcome.
func allForward(refUpdate) bool  { return true }
func noneForward(refUpdate) bool { return false }

// Inspect proves a push's fast-forwards from its whole pack, and from the server where that does not reach far enough.
func (Decoder) Inspect(ctx context.Context, r *protocols.Request, m protocols.Upstream) ([]protocols.Action, error) {
	t := locate(r)
	// Nothing is stored where no proof could help.
	p, err := readPush(bufio.NewReader(bytes.NewReader(r.Body)))
	if err == nil {
		if best := t.actions(p, allForward); m.Denies(best) {
			return best, nil // which names what is in the way
		}
	} else if m.Denies([]protocols.Action{t.prelude()}) {
		return nil, nil
	}
	stored, err := m.Body()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pack := bufio.NewReaderSize(readerUntil{ctx, stored}, 64<<10)
	p, err = readPush(pack)
	if err != nil || p.updates == nil {
		return nil, nil // which leaves it unknown
	}
	// Allows is also what lets the server be asked with the push's login.
	if best := t.actions(p, allForward); !m.Allows(best) && m.Denies(best) {
		return best, nil
	}
	// Only the refs that may not be forced need a proof.
	guarded := slices.DeleteFunc(slices.Clone(p.updates), func(u refUpdate) bool {
		return !u.needsAncestry() || m.Allows([]protocols.Action{t.classify(u, noneForward)})
	})
	end, err := proofs.Take(ctx)
	if err != nil {
		return nil, nil // which leaves it a force push
	}
	defer end()
	h := newHistory(p, maxHistory)
	if guarded != nil {
		err = h.read(pack, func() bool { return h.provesAll(guarded) })
	}
	if err == nil || errors.Is(err, errPack) { // git sends none where the server has all, and the server refuses a broken one
		err = (&server{request: r, means: m, history: h}).complete(ctx, guarded)
	}
	actions := t.actions(p, h.proves)
	if h.steps > h.limit {
		err = errSteps
	}
	for i, u := range p.updates {
		if a := &actions[i]; a.Assumed && slices.Contains(guarded, u) {
			a.Assumed = err != nil
			if a.Assumed {
				a.Note += ", since " + err.Error()
			} else {
				a.Note = "the new commit does not descend from the old one"
			}
			break // no later one has been looked into
		}
	}
	return actions, nil
}

// A readerUntil reads until its context ends.
type readerUntil struct {
	ctx context.Context
	io.Reader
}

func (r readerUntil) Read(p []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, errors.New("the check did not finish in time")
	}
	return r.Reader.Read(p)
}
