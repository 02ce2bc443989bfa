package aws

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"verbot/internal/protocols"
)

// Refuse returns the error of the request's wire protocol. A refusal has the code that IAM would give, which no
// SDK tries again.
func (Decoder) Refuse(r *protocols.Request, why protocols.Refusal, h http.Header) (int, []byte) {
	return why.Status, errorBody(r, why.Status, why.Message, h)
}

func errorBody(r *protocols.Request, status int, message string, h http.Header) []byte {
	c, code, fault := newCall(r), "AccessDenied", "Sender"
	if status != http.StatusForbidden {
		code, fault = "BadGateway", "Receiver"
	}
	var text strings.Builder
	_ = xml.EscapeText(&text, []byte(message)) // a builder takes all
	inXML := func(format string) []byte {
		h.Set("Content-Type", "text/xml")
		return fmt.Appendf([]byte(xml.Header), format, "<Code>"+code+"</Code><Message>"+text.String()+"</Message>")
	}
	switch {
	case c.wire == ec2Wire:
		code = strings.Replace(code, "AccessDenied", "UnauthorizedOperation", 1)
		return inXML("<Response><Errors><Error>%s</Error></Errors><RequestID>verbot</RequestID></Response>")
	case c.isS3(), c.services == nil && c.wire != queryWire && r.Header["X-Amz-Target"] == nil && !strings.Contains(c.mediaType, "json") && c.wire != cborWire:
		return inXML("<Error>%s<RequestId>verbot</RequestId></Error>")
	case c.wire == queryWire || c.wire == restXML:
		return inXML("<ErrorResponse><Error><Type>" + fault + "</Type>%s</Error><RequestId>verbot</RequestId></ErrorResponse>")
	}
	if r.Header["X-Amzn-Query-Mode"] != nil {
		h.Set("X-Amzn-Query-Error", code+";"+fault)
	}
	fields := map[string]string{"__type": code + "Exception", "message": message, "Message": message}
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
	return body
}
