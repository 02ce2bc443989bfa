package packages

import (
	"encoding/binary"
	"net/http"

	"verbot/protocols"
	"verbot/protocols/spec"
)

var replayHints = spec.Replay{ClaimsAll: true, SampleBodies: sampleBodies}

func sampleBodies(_ spec.Replayer, req *protocols.Request, need protocols.BodyNeed) (samples []*protocols.Request, openEnded bool) {
	const metadata = `{"name":"` + spec.Unrecorded + `"}`
	crate := string(binary.LittleEndian.AppendUint32(nil, uint32(len(metadata)))) + metadata
	samples = append(spec.WithBodies(req, "", "{}", `{"maintainers":[]}`, "remove_pkg", crate), req)
	return samples, need == protocols.WholeBody && req.Method == http.MethodPost
}
