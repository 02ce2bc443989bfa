package git

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"verbot/protocols"
)

const (
	maxWants  = 1000 // commits of one fetch
	maxMisses = 3    // bases that turn out to be files, before the rest are taken for files too
	// sectionEnd is the packet that version 2 has between sections.
	sectionEnd = "0001"
)

// A server is the other end of a push, from which commits are fetched. go-git's client speaks neither
// version 2 nor SHA-256, and only version 2 gives a commit that no ref points to.
type server struct {
	request *protocols.Request
	means   protocols.Upstream
	history *history

	version2     bool
	capabilities []string
	tips         []id
}

// complete fetches what the proofs lack. It stops at the first update that is no fast-forward.
func (s *server) complete(ctx context.Context, updates []refUpdate) error {
	h := s.history
	if h.provesAll(updates) {
		return nil
	}
	if err := s.greet(ctx); err != nil {
		return err
	}
	s.fetchBases(ctx, updates)
	s.fetchTogether(ctx, updates)
	for _, u := range updates {
		found, wants := h.walk(u)
		if !s.version2 && wants != nil {
			wants = s.tips
		}
		if found {
			continue
		} else if wants == nil {
			return nil
		}
		// The answer has what descends from the old commit, and nothing that it descends from.
		err := s.fetch(ctx, wants, []id{u.old}, func() bool { return h.proves(u) })
		if err != nil || !h.proves(u) {
			return err
		}
	}
	return nil
}

// fetchTogether asks for many refs at once. The answer leaves out what any of their old commits reaches,
// so a proof that runs through another ref's past still needs a fetch of its own.
func (s *server) fetchTogether(ctx context.Context, updates []refUpdate) {
	if !s.version2 {
		return
	}
	for some := range slices.Chunk(updates, maxWants) {
		var wants, haves []id
		for _, u := range some {
			if _, frontier := s.history.walk(u); frontier != nil {
				wants, haves = append(wants, frontier...), append(haves, u.old)
			}
		}
		slices.Sort(wants)
		if len(haves) > 1 {
			_ = s.fetch(ctx, slices.Compact(wants), haves, func() bool {
				return s.history.provesAll(some)
			}) // what stays missing proves nothing
		}
	}
}

// fetchBases is for a thin pack, which may hold a commit as a delta against one of the server's. Which deltas
// are commits shows only in their bases, so it asks for those in the pack's order until it meets files.
func (s *server) fetchBases(ctx context.Context, updates []refUpdate) {
	h, misses := s.history, 0
	for _, base := range h.bases {
		if h.waiting[base] == nil {
			continue
		}
		wants := []id{base}
		if !s.version2 {
			wants, misses = s.tips, maxMisses
		}
		_ = s.fetch(ctx, wants, nil, func() bool { return true }) // what stays missing proves nothing
		if h.commits[base] == nil {
			misses++
		}
		if misses >= maxMisses || h.provesAll(updates) {
			return
		}
	}
}

func (s *server) ask(ctx context.Context, method, path, query string, body []byte) (io.ReadCloser, error) {
	header := http.Header{"Git-Protocol": {"version=2"}}
	if body != nil {
		header.Set("Content-Type", "application/x-"+uploadPack+"-request")
		if !s.version2 {
			header.Del("Git-Protocol")
		}
	}
	path = strings.TrimSuffix(s.request.Path, receivePack) + path
	resp, err := s.means.Query(ctx, &protocols.Request{
		To: s.request.To, Method: method, Path: path, Query: query, Header: header, Body: body,
	})
	if err != nil {
		return nil, fmt.Errorf("the server could not be asked for its commits: %w", err)
	} else if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, fmt.Errorf("the server answered %d when asked for its commits", resp.StatusCode)
	}
	return resp.Body, nil
}

var errAnswer = errors.New("the server's answer, when asked for its commits, could not be read")

// greet learns what the server can do.
func (s *server) greet(ctx context.Context) error {
	body, err := s.ask(ctx, http.MethodGet, advertisement, "service="+uploadPack, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	lines, err := packets(body)
	if len(lines) > 0 && strings.HasPrefix(lines[0], "# service=") {
		lines, err = packets(body)
	}
	if err != nil || len(lines) == 0 {
		return errAnswer
	}
	s.version2 = strings.TrimSpace(lines[0]) == "version 2"
	for _, line := range lines {
		ref, capabilities, _ := strings.Cut(line, "\x00")
		if name, _, _ := strings.Cut(ref, " "); s.version2 {
			capabilities = strings.TrimPrefix(line, "fetch=")
		} else if tip, ok := parseID(name); ok && !tip.isZero() && !strings.Contains(ref, "^{}") {
			s.tips = append(s.tips, tip)
		}
		s.capabilities = append(s.capabilities, strings.Fields(capabilities)...)
	}
	slices.Sort(s.tips)
	s.tips = slices.Compact(s.tips)
	return nil
}

// fetch adds the history of some commits, back to those that we claim to have. With none, version 2 adds just those.
func (s *server) fetch(ctx context.Context, wants, haves []id, enough func() bool) error {
	if s.version2 && len(wants) > maxWants {
		return fmt.Errorf("its pack joins the server's history in more than %d places", maxWants)
	}
	body, err := s.ask(ctx, http.MethodPost, uploadPack, "", s.question(wants, haves))
	if err != nil {
		return err
	}
	defer body.Close()
	answer := bufio.NewReader(body)
	pack := answer
	if s.version2 {
		pack = bufio.NewReader(sideband.NewDemuxer(sideband.Sideband64k, answer))
	}
	for line := pktline.NewScanner(answer); ; {
		switch start, _ := answer.Peek(4); {
		case string(start) == sectionEnd:
			_, _ = answer.Discard(4)
			continue
		case string(start) == "PACK":
		case !line.Scan():
			return errAnswer
		case strings.TrimSpace(string(line.Bytes())) != "packfile":
			continue
		}
		if err := s.history.read(pack, enough); errors.Is(err, errHistory) {
			return err
		} else if err != nil {
			return errAnswer // its own words may be the server's
		}
		return nil
	}
}

// question writes a request for commits, in the server's version of the protocol.
func (s *server) question(wants, haves []id) []byte {
	var out bytes.Buffer
	encoder := pktline.NewEncoder(&out)
	say := func(words ...string) { _ = encoder.EncodeString(strings.Join(words, " ") + "\n") } // a buffer takes all
	lacks := func(capability string) bool { return !slices.Contains(s.capabilities, capability) }
	if s.version2 {
		say("command=fetch")
		if !lacks("object-format=sha256") {
			say("object-format=sha256")
		}
		out.WriteString(sectionEnd)
		say("no-progress")
		say("ofs-delta")
	}
	for i, want := range wants {
		line := []string{"want", string(want)}
		if i == 0 && !s.version2 {
			line = append(line, slices.DeleteFunc([]string{"object-format=sha256", "ofs-delta", "filter"}, lacks)...)
		}
		say(line...)
	}
	if !lacks("filter") {
		say("filter tree:0") // commits alone
	}
	if !s.version2 {
		out.Write(pktline.FlushPkt)
	}
	for _, have := range haves {
		say("have", string(have))
	}
	if haves == nil && s.version2 && !lacks("shallow") {
		say("deepen 1")
	}
	say("done")
	if s.version2 {
		out.Write(pktline.FlushPkt)
	}
	return out.Bytes()
}
