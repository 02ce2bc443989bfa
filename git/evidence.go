package git

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"

	"verbot/protocols"
)

// The summary of a body is summaryPackets, and then, for a push, each of its commands with its ref. Traces store them.
const (
	summaryPackets = "packets"
	summaryCreate  = "create "
	summaryMove    = "move " // by force or not
	summaryDelete  = "delete "
)

const (
	maxSummarizedRefs    = 256
	maxSummarizedCommand = 1024 // bytes
)

var traceEvidence = protocols.Evidence{Params: []string{"service"}, RecordHead: recordClient, SummarizeBody: summarizePackets}

func recordClient(r *protocols.Request, record protocols.HeadRecorder) {
	if strings.HasPrefix(r.Header.Get("User-Agent"), "git/") {
		record.KeepHeader("User-Agent", "git/")
	}
	if !strings.Contains(r.Query, "=") {
		return
	}
	// git takes its one parameter in one spelling, and a record does not keep the spelling.
	query, _ := url.ParseQuery(r.Query) // the proxy marks a malformed one itself
	if len(query) == 1 && strings.Contains(query.Get("service"), "git-") && query.Encode() != r.Query {
		record.MarkIncomplete()
	}
}

func summarizePackets(r *protocols.Request) []string {
	if strings.HasSuffix(r.Path, "/git-receive-pack") {
		return summarizePush(r.Body)
	}
	if !strings.HasSuffix(r.Path, "/git-upload-pack") {
		return nil
	}
	if _, ok := firstPacketSize(r.Body); !ok {
		return nil
	}
	return []string{summaryPackets}
}

func firstPacketSize(body []byte) (size int, ok bool) {
	if len(body) < 4 {
		return 0, false
	}
	n, err := strconv.ParseUint(string(body[:4]), 16, 16)
	return int(n), err == nil
}

func summarizePush(body []byte) []string {
	summary := []string{summaryPackets}
	idSize := 0
	isID := func(s string) bool {
		return len(s) == idSize && (idSize == 40 || idSize == 64) && strings.Trim(s, "0123456789abcdef") == ""
	}
	for len(summary) <= maxSummarizedRefs {
		size, ok := firstPacketSize(body)
		if ok && size == 0 && (len(body) == 4 || bytes.HasPrefix(body[4:], []byte("PACK"))) {
			return summary
		}
		if size <= 4 || size > len(body) || size > maxSummarizedCommand {
			return nil
		}
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(string(body[4:size]), "\n"), "\x00")
		body = body[size:]
		if strings.HasPrefix(command, "shallow ") && capabilities == "" {
			continue
		}
		fields := strings.Split(command, " ")
		if len(fields) != 3 || strings.Contains(capabilities, "push-options") {
			return nil
		}
		oldID, newID, ref := fields[0], fields[1], fields[2]
		if idSize == 0 {
			idSize = len(oldID)
		}
		switch {
		case !isID(oldID) || !isID(newID):
			return nil
		case strings.Trim(newID, "0") == "":
			summary = append(summary, summaryDelete+ref)
		case strings.Trim(oldID, "0") == "":
			summary = append(summary, summaryCreate+ref)
		case oldID == newID:
			return nil
		default:
			summary = append(summary, summaryMove+ref)
		}
	}
	return nil
}
