package replay

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"verbot/aws"
	"verbot/git"
	"verbot/git/forge"
	"verbot/internal/trace"
	"verbot/k8s"
	"verbot/protocols"
	"verbot/protocols/packages"
)

// probes returns the request with a body of each kind that a decoder tells apart, the likeliest first, in place of
// the one that was not recorded. The request itself, which is Partial, stands for one that cannot be read.
// open says that no few bodies stand for all.
func (t *trial) probes(name string, req *protocols.Request, need protocols.BodyNeed) (probes []*protocols.Request, open bool) {
	asIs := []*protocols.Request{req}
	switch name {
	case k8s.Name:
		return t.kubeProbes(req, need), false
	case git.Name:
		return t.gitProbes(req, need), false
	case aws.Name:
		return t.awsProbes(req, need)
	case forge.Name:
		probes = asIs
		if need == protocols.WholeBody {
			probes = append(bodies(req, "application/json", "{}"), req)
			open = t.policy.Decode(name, probes[0])[0].Verb == "" // it is GraphQL
		}
		if t.mayOverride(req) {
			probes = append(probes, with(req, func(r *protocols.Request) { override(r, "") }))
		}
		return probes, open
	case packages.Name:
		crate := `{"name":"` + hole + `"}`
		crate = string(binary.LittleEndian.AppendUint32(nil, uint32(len(crate)))) + crate
		return append(bodies(req, "", "{}", `{"maintainers":[]}`, "remove_pkg", crate), req), need == protocols.WholeBody &&
			req.Method == http.MethodPost
	}
	return asIs, need != protocols.NoBody
}

func bodied(req *protocols.Request, body string) *protocols.Request {
	return with(req, func(r *protocols.Request) { r.Body, r.Partial = []byte(body), false })
}

// bodies returns the request with each body, and with their media type unless that is empty.
func bodies(req *protocols.Request, mediaType string, texts ...string) (probes []*protocols.Request) {
	for _, text := range texts {
		probe := bodied(req, text)
		probes = append(probes, probe)
		if mediaType != "" {
			probe.Header.Set("Content-Type", mediaType)
		}
	}
	return probes
}

func (t *trial) kubeProbes(req *protocols.Request, need protocols.BodyNeed) []*protocols.Request {
	const (
		dry     = `{"dryRun":["All"],"deleteOptions":{"dryRun":["All"]}}`
		running = `{"spec":{"replicas":1}}`
		stopped = `{"spec":{"replicas":0}}`
	)
	mediaType := "application/json"
	given := req.Header.Get("Content-Type")
	if strings.HasPrefix(strings.ToLower(given), "application/apply-patch") {
		mediaType = given
	}
	named := func(name string) string {
		quoted, _ := json.Marshal(name) // a string always can be
		return `{"metadata":{"name":` + string(quoted) + `}}`
	}
	switch removes := req.Method == http.MethodDelete || strings.HasSuffix(req.Path, "/eviction"); {
	case need == protocols.NoBody:
		return []*protocols.Request{req}
	case removes && slices.Contains(t.Record.Gist, trace.DryRun):
		return bodies(req, mediaType, dry)
	case removes && (slices.Contains(t.Record.Gist, trace.NoDryRun) || t.audited != nil):
		return bodies(req, mediaType, "{}")
	case removes:
		return bodies(req, mediaType, "{}", dry)
	case req.Method == http.MethodPost && t.audited != nil && t.audited.name != "":
		return bodies(req, mediaType, named(t.audited.name))
	case req.Method == http.MethodPost:
		return bodies(req, mediaType, "{}", named(hole))
	}
	return append(bodies(req, mediaType, running, stopped), req)
}

func (t *trial) gitProbes(req *protocols.Request, need protocols.BodyNeed) []*protocols.Request {
	gist := t.Record.Gist
	switch {
	case need == protocols.NoBody:
		return []*protocols.Request{req}
	case need == protocols.WholeBody: // Git LFS
		return append(bodies(req, "", `{"operation":"download"}`, `{"operation":"upload"}`, `{"force":true}`), req)
	case len(gist) > 0 && gist[0] == trace.Packets:
		return bodies(req, "", commands(gist[1:]...))
	}
	probes := bodies(req, "", commands(trace.MoveRef+"refs/"+hole), commands(trace.CreateRef+"refs/"+hole),
		commands(trace.DeleteRef+"refs/"+hole), commands())
	return append(probes, bodied(req, "none of git's"))
}

// commands returns the start of a push that does what a gist says.
func commands(gist ...string) string {
	var body strings.Builder
	for _, command := range gist {
		old, next := "1", "2"
		if strings.HasPrefix(command, trace.CreateRef) {
			old = "0"
		} else if strings.HasPrefix(command, trace.DeleteRef) {
			next = "0"
		}
		_, ref, _ := strings.Cut(command, " ")
		line := strings.Repeat(old, 40) + " " + strings.Repeat(next, 40) + " " + ref
		fmt.Fprintf(&body, "%04x%s", len(line)+4, line)
	}
	return body.String() + "0000"
}

func (t *trial) awsProbes(req *protocols.Request, need protocols.BodyNeed) (probes []*protocols.Request, open bool) {
	if need == protocols.NoBody {
		return []*protocols.Request{req}, false
	}
	gist := t.Record.Gist
	if len(gist) > 0 && strings.HasPrefix(gist[0], "Action=") && req.Header["X-Amz-Target"] == nil {
		return bodies(req, "", strings.Join(gist, "&")), false
	}
	probes = append(bodies(req, "", ""), req)
	// The body names the operation, or decides its effect.
	empty, unread := t.policy.Decode(aws.Name, probes[0])[0], t.policy.Decode(aws.Name, req)[0]
	return probes, empty.Verb == "" || unread.Verb == "" || empty.Effect != unread.Effect || unread.MayTouchAny && !empty.MayTouchAny
}
