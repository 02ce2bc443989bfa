package aws

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"verbot/protocols"
)

// Refuse returns the error of the request's wire protocol. A refusal has the code that IAM would give, which no
// SDK tries again.
func (Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	c := newAPIRequest(r)
	code := "AccessDenied"
	errorType := "Sender"
	if why.IsUpstreamError() {
		code, errorType = "BadGateway", "Receiver"
	}
	var text strings.Builder
	_ = xml.EscapeText(&text, []byte(why.Message)) // a strings.Builder never fails
	inXML := func(format string) (int, []byte) {
		h.Set("Content-Type", "text/xml")
		return why.Status, fmt.Appendf([]byte(xml.Header), format, "<Code>"+code+"</Code><Message>"+text.String()+"</Message>")
	}
	// A request that shows no service and no wire is likeliest to be S3's.
	showsNothing := c.services == nil && c.wire != queryWire && c.wire != cborWire && r.Header["X-Amz-Target"] == nil &&
		!strings.Contains(c.mediaType, "json")
	switch {
	case c.wire == ec2Wire:
		code = strings.Replace(code, "AccessDenied", "UnauthorizedOperation", 1)
		return inXML("<Response><Errors><Error>%s</Error></Errors><RequestID>verbot</RequestID></Response>")
	case c.isS3(), showsNothing:
		return inXML("<Error>%s<RequestId>verbot</RequestId></Error>")
	case c.wire == queryWire || c.wire == restXML:
		return inXML("<ErrorResponse><Error><Type>" + errorType + "</Type>%s</Error><RequestId>verbot</RequestId></ErrorResponse>")
	}
	if r.Header["X-Amzn-Query-Mode"] != nil {
		h.Set("X-Amzn-Query-Error", code+";"+errorType)
	}
	fields := map[string]string{"__type": code + "Exception", "message": why.Message, "Message": why.Message}
	kind, marshal := "application/json", json.Marshal
	switch {
	case c.wire == cborWire:
		kind, marshal = "application/cbor", cbor.Marshal
		h.Set("Smithy-Protocol", "rpc-v2-cbor")
	case c.mediaType == "application/x-amz-cbor-1.1":
		kind, marshal = c.mediaType, cbor.Marshal
	case c.mediaType == "application/x-amz-json-1.0", c.mediaType == "application/x-amz-json-1.1":
		kind = c.mediaType
	}
	h.Set("Content-Type", kind)
	h.Set("X-Amzn-Errortype", fields["__type"])
	body, _ := marshal(fields) // it holds only strings
	return why.Status, body
}
