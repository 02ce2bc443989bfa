package k8s

import (
	"bytes"
	"net/http"
	"strings"

	"verbot/protocols"
)

// The summaries of a delete's options. Traces store them.
const (
	summaryDryRun   = "dryRun=All"
	summaryNoDryRun = "dryRun="
)

var traceEvidence = protocols.Evidence{
	Params:        []string{"watch", "dryRun"},
	RecordHead:    recordImpersonation,
	SummarizeBody: summarizeDeleteOptions,
	BinaryTypes:   []string{"kubernetes.protobuf", "cbor"},
}

func recordImpersonation(r *protocols.Request, record protocols.HeadRecorder) {
	for name, values := range r.Header {
		if strings.HasPrefix(name, "Impersonate-") {
			record.KeepHeader(name, values...)
		} else if strings.HasPrefix(name, "Impersonate_") {
			record.MarkIncomplete()
		}
	}
}

// summarizeDeleteOptions says whether a delete or an eviction asks for a dry run.
func summarizeDeleteOptions(r *protocols.Request) []string {
	removes := r.Method == http.MethodDelete && strings.Contains(r.Path, "/api") || strings.HasSuffix(r.Path, "/eviction")
	if !removes || r.Partial || len(r.Body) > protocols.MaxSummarizedBody {
		return nil
	}
	if !bytes.Contains(r.Body, []byte("All")) && !bytes.ContainsAny(r.Body, `\!`) { // JSON or YAML could spell the word with those
		return []string{summaryNoDryRun}
	}
	options, err := protocols.ParseJSON(r.Body)
	if r.Method != http.MethodDelete {
		options = options.Get("deleteOptions")
	}
	if err == nil && r.Header.Get("Content-Type") == "application/json" && string(options.Get("dryRun")) == `["All"]` {
		return []string{summaryDryRun}
	}
	return nil
}
