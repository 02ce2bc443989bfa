package git

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

// lfsAction classifies a Git LFS request. An upload belongs to a push that comes later, and a lock belongs to no ref.
func (t target) lfsAction(r *protocols.Request) protocols.Action {
	path := strings.Join(t.lfsPath, "/")
	body, err := protocols.ParseJSON(r.Body)
	isAll := func(member, want string) bool {
		values := body.Named(member)
		return err == nil && !r.Partial && values != nil &&
			!slices.ContainsFunc(values, func(v protocols.JSON) bool { return v.Text() != want })
	}
	objects := strings.HasPrefix(path, "objects/")
	posts := r.Method == http.MethodPost
	switch {
	case r.IsGetOrHead() && (objects || path == "locks"):
		return t.fetchAction()
	case posts && path == "objects/batch" && isAll("operation", "download"), posts && path == "locks/verify":
		return t.fetchAction()
	case posts && path == "objects/batch" && isAll("operation", "upload"), r.Method == http.MethodPut && objects,
		posts && (path == "verify" || objects && strings.HasSuffix(path, "/verify")):
		return t.preparePushAction("create", "update")
	case posts && path == "locks":
		return t.action("create")
	case posts && len(t.lfsPath) == 3 && t.lfsPath[0] == "locks" && t.lfsPath[2] == "unlock":
		forced := slices.ContainsFunc(body.Named("force"), func(v protocols.JSON) bool { return string(v) != "false" })
		if forced || r.Query != "" || len(r.Body) > 0 && (err != nil || r.Partial) {
			return t.action("delete") // it may be someone else's
		}
		return t.action("update")
	}
	return t.unknownAction("it is no request of Git LFS that verbot can read")
}

// lfsTransferMethods has, for each operation of a batch, the method of each action that the server may ask for.
var lfsTransferMethods = map[string]map[string]string{
	"download": {"download": http.MethodGet},
	"upload":   {"upload": http.MethodPut, "verify": http.MethodPost},
}

// Delegations returns a function that finds the transfers in the response to a Git LFS batch request.
func (Decoder) Delegations(r *protocols.Request) func(body []byte) []protocols.Request {
	t := parseTarget(r)
	if t.service != lfs || r.Method != http.MethodPost || !slices.Equal(t.lfsPath, []string{"objects", "batch"}) {
		return nil
	}
	request, err := protocols.ParseJSON(r.Body)
	if err != nil {
		return nil
	}
	methods := lfsTransferMethods[request.Get("operation").Text()]
	return func(body []byte) []protocols.Request { return parseLFSTransfers(body, methods) }
}

// An lfsTransfer is an action of a batch response.
type lfsTransfer struct {
	Href   string
	Header map[string]string
}

func parseLFSTransfers(body []byte, methods map[string]string) (requests []protocols.Request) {
	var batch struct {
		Objects []struct{ Actions map[string]lfsTransfer }
	}
	if json.Unmarshal(body, &batch) != nil {
		return nil // git-lfs cannot read it either
	}
	for _, object := range batch.Objects {
		for name, action := range object.Actions {
			if r, ok := action.request(methods[name]); ok {
				requests = append(requests, r)
			}
		}
	}
	return requests
}

func (t lfsTransfer) request(method string) (r protocols.Request, ok bool) {
	target, err := url.Parse(t.Href)
	if err != nil || method == "" {
		return r, false
	}
	to, err := protocols.EndpointOf(target)
	if err != nil {
		return r, false
	}
	r = protocols.Request{To: to, Method: method, Path: target.EscapedPath(), Query: target.RawQuery, Header: http.Header{}}
	for name, value := range t.Header {
		r.Header.Set(name, value)
	}
	return r, true
}
