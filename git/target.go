package git

import (
	"errors"
	"slices"
	"strings"

	"verbot/protocols"
)

// What a path can address in a repository.
const (
	advertisement = "info/refs"
	uploadPack    = "git-upload-pack"
	uploadArchive = "git-upload-archive"
	receivePack   = "git-receive-pack"
	lfs           = "info/lfs"
	dumb          = "a file"
)

// A target is what a request's path addresses.
type target struct {
	// repository is its path, without ".git".
	repository string
	// service is empty if the path is not git's.
	service string
	// rest is what follows LFS's own part of the path.
	rest []string
	// doubt says why the request is only a near miss.
	doubt error
}

var dumbFile = protocols.LazyRegexp(`^(HEAD|objects/(info/[\w-]+|[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx)))$`)

var forgeRoot = protocols.LazyRegexp(`(?i)^((git|gitea|gitlab|forgejo)/)?api/v[134](/|$)`)

// inAPI reports whether a path is below the root of a forge's REST API, where a name that ends in ".git" is a file's or a branch's.
func inAPI(r *protocols.Request, segments []string) bool {
	start := strings.Join(segments[:min(len(segments), 3)], "/")
	return forgeRoot().MatchString(start) ||
		strings.HasPrefix(r.To.Host, "api.") && strings.HasPrefix(start, "repos/") && len(segments) >= 3
}

func locate(r *protocols.Request) (t target) {
	segments, plain := protocols.Segments(r.Path)
	for i := 0; i < len(segments) && t.service == ""; i++ {
		rest := strings.Join(segments[i:min(i+4, len(segments))], "/")
		lower := strings.ToLower(rest)
		afterRepository := i > 0 && strings.HasSuffix(segments[i-1], ".git") && !inAPI(r, segments[:i-1])
		switch {
		case slices.Contains([]string{advertisement, uploadPack, uploadArchive, receivePack}, lower):
			t.service, plain = lower, plain && rest == lower
		case strings.HasPrefix(lower, lfs+"/"):
			t.service, t.rest, plain = lfs, segments[i+2:], plain && strings.HasPrefix(rest, lfs)
		case afterRepository && segments[i] == "gitlab-lfs":
			t.service, t.rest = lfs, segments[i+1:]
		case (afterRepository || strings.HasPrefix(r.Header.Get("User-Agent"), "git/")) && dumbFile().MatchString(rest):
			t.service = dumb
		case afterRepository: // such as a write by WebDAV
			t.service, plain = dumb, false
		default:
			continue
		}
		t.repository = strings.TrimSuffix(strings.Join(segments[:i], "/"), ".git")
	}
	if t.service == "" && strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "x-git-") {
		t.service, t.repository, plain = dumb, strings.Join(segments, "/"), false
	}
	switch {
	case t.service == dumb && !plain && isWebPage(r):
		return target{} // below a folder that happens to end in ".git"
	case !plain || strings.HasSuffix(r.Path, "/") || strings.Contains(strings.ToLower(r.Path), "%2f") ||
		strings.Contains(t.repository, ":"):
		t.doubt = protocols.ErrPath
	case forgeRoot().MatchString(t.repository) || strings.Contains(t.repository, "/-/"):
		t.doubt = errors.New("its path belongs to a forge's API or pages")
	case !slices.Contains([]string{"", "gzip", "x-gzip"}, strings.Join(r.Header["Content-Encoding"], ",")):
		t.doubt = errors.New("a server could read its body without unpacking it") // which gzip's first bytes rule out
	default:
		t.doubt = r.CheckMethod()
	}
	return t
}

func isWebPage(r *protocols.Request) bool {
	return r.IsGetOrHead() && !strings.Contains(r.Query, "service=") && !strings.Contains(r.Header.Get("Content-Type"), "x-git-")
}

// aliases returns the repositories that a forge counts this one as part of: a wiki's, and the first two segments.
func (t target) aliases() (names []string) {
	if main, isWiki := strings.CutSuffix(t.repository, ".wiki"); isWiki {
		names = append(names, main)
	}
	if parts := strings.SplitN(t.repository, "/", 3); len(parts) == 3 {
		names = append(names, parts[0]+"/"+strings.TrimSuffix(parts[1], ".git"))
	}
	if name, again := strings.CutSuffix(strings.ToLower(t.repository), ".git"); again {
		names = append(names, name)
	}
	return names
}
