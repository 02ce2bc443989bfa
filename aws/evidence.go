package aws

import (
	"bytes"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/sigv4"
)

var traceEvidence = protocols.Evidence{
	Params:  []string{"Action", "Version", "Operation", "operation", "x-id", "list-type", "select-type"},
	Headers: []string{"X-Amz-Target", "Smithy-Protocol", "X-Amz-Copy-Source", "X-Amz-Rename-Source"},
	PresenceHeaders: []string{
		"X-Minio-Force-Delete", "X-Amz-Meta-Snowball-Auto-Extract", "X-Amz-Object-Attributes", "X-Amz-Request-Route", "X-Amz-Account-Id",
	},
	RecordHead:    recordSignatureScope,
	SummarizeBody: summarizeForm,
	BinaryTypes:   []string{"cbor"},
}

func recordSignatureScope(r *protocols.Request, record protocols.HeadRecorder) {
	isSignature := func(value string) bool { return strings.HasPrefix(value, "AWS") }
	if !slices.ContainsFunc(r.Header["Authorization"], isSignature) && r.Query == "" {
		return
	}
	signature, err := sigv4.Parse(r.Header, r.Query)
	if err != nil {
		record.MarkIncomplete()
	} else if signature != nil {
		record.KeepSignatureScope(signature.Region + "/" + signature.Service)
	}
}

// summarizeForm returns "Action=NAME" and "Version=DATE" of a form in AWS's query protocol.
func summarizeForm(r *protocols.Request) []string {
	if r.Method != http.MethodPost || r.Partial || len(r.Body) > protocols.MaxSummarizedBody {
		return nil
	}
	if !bytes.HasPrefix(r.Body, []byte("Action=")) && !bytes.Contains(r.Body, []byte("&Action=")) {
		return nil
	}
	form, err := url.ParseQuery(string(r.Body))
	if err != nil {
		return nil
	}
	for name, values := range form {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "", "operation", "x-amz-target":
			return nil
		case "action", "version":
			if name != "Action" && name != "Version" || len(values) > 1 {
				return nil
			}
		}
	}
	action, version := form.Get("Action"), form.Get("Version")
	if !protocols.LooksLikeIdentifier(action) || len(version) > len("2006-01-02") || strings.Trim(version, "0123456789-") != "" {
		return nil
	}
	return []string{"Action=" + action, "Version=" + version}
}
