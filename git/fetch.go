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
	// delimiterPacket is the packet that version 2 has between sections.
	delimiterPacket = "0001"
)

// A fetchClient fetches commits from the server that a push is going to. go-git's client supports neither protocol version 2
// nor SHA-256, and only version 2 serves a commit that no ref points to.
type fetchClient struct {
	request  *protocols.Request
	upstream protocols.Upstream
	graph    *commitGraph

	version2     bool
	capabilities []string
	tips         []objectID
}

// fetchMissing fetches the commits that the ancestry checks lack. It stops at the first update that is not a fast-forward.
func (s *fetchClient) fetchMissing(ctx context.Context, updates []refUpdate) error {
	graph := s.graph
	if graph.areFastForwards(updates) {
		return nil
	}
	if err := s.readAdvertisement(ctx); err != nil {
		return err
	}
	s.fetchDeltaBases(ctx, updates)
	s.fetchBatched(ctx, updates)
	for _, u := range updates {
		found, wants := graph.findAncestor(u)
		if !s.version2 && wants != nil {
			wants = s.tips
		}
		if found {
			continue
		}
		if wants == nil {
			return nil
		}
		// The response has the descendants of the old commit, and none of its ancestors.
		err := s.fetch(ctx, wants, []objectID{u.old}, func() bool { return graph.isFastForward(u) })
		if err != nil || !graph.isFastForward(u) {
			return err
		}
	}
	return nil
}

// fetchBatched fetches for many refs at once. The response omits whatever any of their old commits reaches, so an update whose
// ancestry runs through another ref's history still needs a fetch of its own.
func (s *fetchClient) fetchBatched(ctx context.Context, updates []refUpdate) {
	if !s.version2 {
		return
	}
	for some := range slices.Chunk(updates, maxWants) {
		var wants, haves []objectID
		for _, u := range some {
			if _, frontier := s.graph.findAncestor(u); frontier != nil {
				wants = append(wants, frontier...)
				haves = append(haves, u.old)
			}
		}
		slices.Sort(wants)
		if len(haves) > 1 {
			enough := func() bool { return s.graph.areFastForwards(some) }
			_ = s.fetch(ctx, slices.Compact(wants), haves, enough) // what stays missing proves nothing
		}
	}
}

// fetchDeltaBases handles a thin pack, which may hold a commit as a delta against one on the server. Only a delta's base shows
// whether it is a commit, so the bases are fetched in the pack's order until they turn out to be files.
func (s *fetchClient) fetchDeltaBases(ctx context.Context, updates []refUpdate) {
	graph, misses := s.graph, 0
	for _, base := range graph.pendingBases {
		if graph.pendingDeltas[base] == nil {
			continue
		}
		wants := []objectID{base}
		if !s.version2 {
			wants, misses = s.tips, maxMisses
		}
		_ = s.fetch(ctx, wants, nil, func() bool { return true }) // what stays missing proves nothing
		if graph.commits[base] == nil {
			misses++
		}
		if misses >= maxMisses || graph.areFastForwards(updates) {
			return
		}
	}
}

func (s *fetchClient) query(ctx context.Context, method, path, query string, body []byte) (io.ReadCloser, error) {
	header := http.Header{"Git-Protocol": {"version=2"}}
	if body != nil {
		header.Set("Content-Type", "application/x-"+uploadPack+"-request")
		if !s.version2 {
			header.Del("Git-Protocol")
		}
	}
	path = strings.TrimSuffix(s.request.Path, receivePack) + path
	resp, err := s.upstream.Query(ctx, &protocols.Request{
		To: s.request.To, Method: method, Path: path, Query: query, Header: header, Body: body,
	})
	if err != nil {
		return nil, fmt.Errorf("the server could not be asked for its commits: %w", err)
	}
	if resp.StatusCode != http.StatusOK {
		resp.Body.Close()
		return nil, fmt.Errorf("the server responded with %d when asked for its commits", resp.StatusCode)
	}
	return resp.Body, nil
}

var errBadResponse = errors.New("the server's response, when asked for its commits, could not be read")

// readAdvertisement reads the server's protocol version, its capabilities and, before version 2, its refs.
func (s *fetchClient) readAdvertisement(ctx context.Context) error {
	body, err := s.query(ctx, http.MethodGet, infoRefs, "service="+uploadPack, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	lines, err := readPktLines(body)
	if len(lines) > 0 && strings.HasPrefix(lines[0], "# service=") {
		lines, err = readPktLines(body)
	}
	if err != nil || len(lines) == 0 {
		return errBadResponse
	}
	s.version2 = strings.TrimSpace(lines[0]) == "version 2"
	for _, line := range lines {
		ref, capabilities, _ := strings.Cut(line, "\x00")
		name, _, _ := strings.Cut(ref, " ")
		tip, isID := parseObjectID(name)
		if s.version2 {
			capabilities = strings.TrimPrefix(line, "fetch=")
		} else if isID && !tip.isZero() && !strings.Contains(ref, "^{}") {
			s.tips = append(s.tips, tip)
		}
		s.capabilities = append(s.capabilities, strings.Fields(capabilities)...)
	}
	slices.Sort(s.tips)
	s.tips = slices.Compact(s.tips)
	return nil
}

// fetch adds the history of some commits, back to those that we claim to have. With none, version 2 adds just those.
func (s *fetchClient) fetch(ctx context.Context, wants, haves []objectID, enough func() bool) error {
	if s.version2 && len(wants) > maxWants {
		return fmt.Errorf("its pack joins the server's history in more than %d places", maxWants)
	}
	body, err := s.query(ctx, http.MethodPost, uploadPack, "", s.fetchRequestBody(wants, haves))
	if err != nil {
		return err
	}
	defer body.Close()
	response := bufio.NewReader(body)
	pack := response
	if s.version2 {
		pack = bufio.NewReader(sideband.NewDemuxer(sideband.Sideband64k, response))
	}
	if err := skipToPack(response); err != nil {
		return err
	}
	err = s.graph.readPack(pack, enough)
	if err != nil && !errors.Is(err, errGraphTooLarge) {
		return errBadResponse // the cause may quote the server
	}
	return err
}

// skipToPack reads a fetch response up to the start of its pack.
func skipToPack(response *bufio.Reader) error {
	lines := pktline.NewScanner(response)
	for {
		start, _ := response.Peek(4)
		switch {
		case string(start) == delimiterPacket:
			_, _ = response.Discard(4)
		case string(start) == "PACK":
			return nil
		case !lines.Scan():
			return errBadResponse
		case strings.TrimSpace(string(lines.Bytes())) == "packfile":
			return nil
		}
	}
}

// fetchRequestBody writes a request for commits, in the server's version of the protocol.
func (s *fetchClient) fetchRequestBody(wants, haves []objectID) []byte {
	var out bytes.Buffer
	encoder := pktline.NewEncoder(&out)
	writeLine := func(words ...string) { _ = encoder.EncodeString(strings.Join(words, " ") + "\n") } // a bytes.Buffer never fails
	lacks := func(capability string) bool { return !slices.Contains(s.capabilities, capability) }
	if s.version2 {
		writeLine("command=fetch")
		if !lacks("object-format=sha256") {
			writeLine("object-format=sha256")
		}
		out.WriteString(delimiterPacket)
		writeLine("no-progress")
		writeLine("ofs-delta")
	}
	for i, want := range wants {
		line := []string{"want", string(want)}
		if i == 0 && !s.version2 {
			line = append(line, slices.DeleteFunc([]string{"object-format=sha256", "ofs-delta", "filter"}, lacks)...)
		}
		writeLine(line...)
	}
	if !lacks("filter") {
		writeLine("filter tree:0") // commits alone
	}
	if !s.version2 {
		out.Write(pktline.FlushPkt)
	}
	for _, have := range haves {
		writeLine("have", string(have))
	}
	if haves == nil && s.version2 && !lacks("shallow") {
		writeLine("deepen 1")
	}
	writeLine("done")
	if s.version2 {
		out.Write(pktline.FlushPkt)
	}
	return out.Bytes()
}
