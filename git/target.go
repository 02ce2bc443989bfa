package git

import (
	"errors"
	"slices"
	"strings"

	"verbot/protocols"
)

// What a path can address in a repository.
const (
	infoRefs      = "info/refs"
	uploadPack    = "git-upload-pack"
	uploadArchive = "git-upload-archive"
	receivePack   = "git-receive-pack"
	lfs           = "info/lfs"
	dumbProtocol  = "a file"
)

// A target is what a request's path addresses.
type target struct {
	// repository is its path, without ".git".
	repository string
	// service is empty if the path is not git's.
	service string
	// lfsPath is what follows LFS's own part of the path.
	lfsPath []string
	// ambiguity is set if the request only resembles one of git's, and says how.
	ambiguity error
}

var dumbFile = protocols.LazyRegexp(`^(HEAD|objects/(info/[\w-]+|[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]+\.(pack|idx)))$`)

var forgeAPIRoot = protocols.LazyRegexp(`(?i)^((git|gitea|gitlab|forgejo)/)?api/v[134](/|$)`)

// isInForgeAPI reports whether a path is below the root of a forge's REST API, where a name that ends in ".git" is a file's or a branch's.
func isInForgeAPI(r *protocols.Request, segments []string) bool {
	start := strings.Join(segments[:min(len(segments), 3)], "/")
	return forgeAPIRoot().MatchString(start) ||
		strings.HasPrefix(r.To.Host, "api.") && strings.HasPrefix(start, "repos/") && len(segments) >= 3
}

func parseTarget(r *protocols.Request) (t target) {
	segments, unambiguous := protocols.Segments(r.Path)
	for i := 0; i < len(segments) && t.service == ""; i++ {
		rest := strings.Join(segments[i:min(i+4, len(segments))], "/")
		lower := strings.ToLower(rest)
		afterRepository := i > 0 && strings.HasSuffix(segments[i-1], ".git") && !isInForgeAPI(r, segments[:i-1])
		switch {
		case slices.Contains([]string{infoRefs, uploadPack, uploadArchive, receivePack}, lower):
			t.service = lower
			unambiguous = unambiguous && rest == lower
		case strings.HasPrefix(lower, lfs+"/"):
			t.service = lfs
			t.lfsPath = segments[i+2:]
			unambiguous = unambiguous && strings.HasPrefix(rest, lfs)
		case afterRepository && segments[i] == "gitlab-lfs":
			t.service, t.lfsPath = lfs, segments[i+1:]
		case (afterRepository || strings.HasPrefix(r.Header.Get("User-Agent"), "git/")) && dumbFile().MatchString(rest):
			t.service = dumbProtocol
		case afterRepository: // such as a write by WebDAV
			t.service, unambiguous = dumbProtocol, false
		default:
			continue
		}
		t.repository = strings.TrimSuffix(strings.Join(segments[:i], "/"), ".git")
	}
	if t.service == "" && strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "x-git-") {
		t.service = dumbProtocol
		t.repository = strings.Join(segments, "/")
		unambiguous = false
	}
	switch {
	case t.service == dumbProtocol && !unambiguous && isWebPage(r):
		return target{} // below a folder that happens to end in ".git"
	case !unambiguous || strings.HasSuffix(r.Path, "/") || strings.Contains(strings.ToLower(r.Path), "%2f") ||
		strings.Contains(t.repository, ":"):
		t.ambiguity = protocols.ErrPath
	case forgeAPIRoot().MatchString(t.repository) || strings.Contains(t.repository, "/-/"):
		t.ambiguity = errors.New("its path belongs to a forge's API or pages")
	case !slices.Contains([]string{"", "gzip", "x-gzip"}, strings.Join(r.Header["Content-Encoding"], ",")):
		t.ambiguity = errors.New("a server could read its body without decompressing it") // with gzip, the magic bytes rule that out
	default:
		t.ambiguity = r.CheckMethod()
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
