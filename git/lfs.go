package git

import (
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// lfs classifies a request of Git LFS. An upload belongs to a push that comes later, and a lock is on no ref.
func (t target) lfs(r *protocols.Request) protocols.Action {
	path := strings.Join(t.rest, "/")
	body, err := protocols.ParseJSON(r.Body)
	isAll := func(member, want string) bool {
		values := body.Named(member)
		return err == nil && !r.Partial && values != nil &&
			!slices.ContainsFunc(values, func(v protocols.JSON) bool { return v.Text() != want })
	}
	objects, posts := strings.HasPrefix(path, "objects/"), r.Method == http.MethodPost
	switch {
	case r.IsGetOrHead() && (objects || path == "locks"):
		return t.fetch()
	case posts && path == "objects/batch" && isAll("operation", "download"), posts && path == "locks/verify":
		return t.fetch()
	case posts && path == "objects/batch" && isAll("operation", "upload"), r.Method == http.MethodPut && objects,
		posts && (path == "verify" || objects && strings.HasSuffix(path, "/verify")):
		return t.preparing("create", "update")
	case posts && path == "locks":
		return t.action("create")
	case posts && len(t.rest) == 3 && t.rest[0] == "locks" && t.rest[2] == "unlock":
		forced := slices.ContainsFunc(body.Named("force"), func(v protocols.JSON) bool { return string(v) != "false" })
		if forced || r.Query != "" || len(r.Body) > 0 && (err != nil || r.Partial) {
			return t.action("delete") // it may be someone else's
		}
		return t.action("update")
	}
	return t.unknown("it is no request of Git LFS that verbot can read")
}
