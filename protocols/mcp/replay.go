package mcp

import (
	"fmt"
	"net/http"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var replayHints = spec.Replay{ClaimsByBody: true, LearnsFromServer: true, VaryDecoded: varyDecoded, VaryRecorded: varyRecorded}

func varyDecoded(r spec.Replayer, a protocols.Action, req *protocols.Request) []protocols.Action {
	all := []protocols.Action{a}
	switch {
	case a.EquivalentVerb == "tools/call" && a.Effect == protocols.Unknown:
		r.Uncertain("what the server says of the tool was not recorded")
		for _, effect := range []protocols.Effect{protocols.Read, protocols.Write, protocols.Destructive} {
			a.Effect = effect
			all = append(all, a)
		}
	case a.Verb == "" && req.Method == http.MethodDelete && !req.Partial:
		r.Uncertain("it may end a session whose start was not followed")
		a.Verb, a.Effect = "session/close", protocols.Read
		a.Discovery = true
		all = append(all, a)
	}
	return all
}

// varyRecorded asks the decoder again whether a read is part of the handshake, which depends on the policy.
func varyRecorded(r spec.Replayer, recorded protocols.Action, req *protocols.Request) []protocols.Action {
	if recorded.Effect != protocols.Read || recorded.EquivalentVerb != "" {
		return nil
	}
	method := recorded.Verb
	if strings.HasPrefix(method, "session/") {
		method = "ping" // which is part of the handshake, as they are
	}
	decoded := r.Decode(&protocols.Request{
		To: req.To, Method: http.MethodPost, Path: req.Path, Body: fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q}`, method),
	})
	now := recorded
	now.Discovery = len(decoded) == 1 && decoded[0].Discovery
	if recorded.Discovery && !now.Discovery {
		r.Uncertain("it may belong to a session that was open")
		return []protocols.Action{now, recorded}
	}
	return []protocols.Action{now}
}
