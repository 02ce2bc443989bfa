package git

import (
	"bufio"
	"bytes"
	"net/http"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"

	"verbot/protocols"
)

// Refuse returns plain text, which git shows, or LFS's error. For a push it returns a report on each ref with
// the status 200, since by then git hides the body of an error.
func (Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	t := parseTarget(r)
	text := why.Text()
	if t.service == lfs {
		status, body := protocols.RefuseInJSON(why, h, map[string]string{"message": why.Message})
		h.Set("Content-Type", "application/vnd.git-lfs+json")
		return status, body
	}
	p, _ := readPush(bufio.NewReader(bytes.NewReader(r.Body)))
	if t.service != receivePack || why.IsUpstreamError() || !p.hasCapability("report-status") && !p.hasCapability("report-status-v2") {
		return why.Status, []byte(text)
	}
	status := packp.ReportStatus{UnpackStatus: "ok"}
	reason := text[:min(strings.IndexByte(text, '\n'), 1000)]
	oneRef := why.Action != nil && why.Action.Parent != ""
	for _, a := range why.Actions {
		if a.Protocol != Name || a.Parent == "" {
			continue
		}
		line := &packp.CommandStatus{ReferenceName: referenceName(a), Status: reason}
		if oneRef && a.Resource != why.Action.Resource {
			line.Status = "verbot: not sent, since another ref of this push was refused"
		}
		status.CommandStatuses = append(status.CommandStatuses, line)
	}
	var report, out bytes.Buffer
	if status.CommandStatuses == nil || status.Encode(&report) != nil {
		return why.Status, []byte(text)
	}
	h.Set("Content-Type", "application/x-"+receivePack+"-result")
	if !p.hasCapability("side-band-64k") {
		return http.StatusOK, report.Bytes()
	}
	bands := sideband.NewMuxer(sideband.Sideband, &out)
	_, _ = bands.WriteChannel(sideband.ProgressMessage, []byte(text)) // a bytes.Buffer never fails
	_, _ = bands.Write(report.Bytes())
	return http.StatusOK, append(out.Bytes(), pktline.FlushPkt...)
}

func referenceName(a protocols.Action) plumbing.ReferenceName {
	return plumbing.ReferenceName(strings.TrimPrefix(a.Resource, a.Parent+":"))
}
