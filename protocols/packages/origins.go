package packages

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// An origin is the place that a path tells a mirror to fetch from. A Go module proxy asks the host at the start of a
// module's path, and apt-cacher-ng the host at the start of any path. That host reads the rest of the path.
type origin struct {
	host string
	// path starts with the host.
	path string
}

//go:embed gohosts.txt
var goHostsFile string

// wellKnownGoPaths are the prefixes of module paths that any guest may ask a proxy about.
var wellKnownGoPaths = func() (paths []string) {
	for line := range strings.Lines(goHostsFile) {
		entries, _, _ := strings.Cut(line, "#")
		paths = append(paths, strings.Fields(entries)...)
	}
	return paths
}()

// publicChecksumDatabases are those that the go command knows by name.
var publicChecksumDatabases = []string{"sum.golang.org", "sum.golang.google.cn"}

// GoPathPrefixes returns the path prefixes that are trusted because the project uses these modules: each one's host. If only
// part of a host is well known, the rest may serve third parties' content, so only the module's own path is trusted.
func GoPathPrefixes(modules []string) (prefixes []string) {
	for _, module := range modules {
		host, _, _ := strings.Cut(module, "/")
		isPartlyKnown := slices.ContainsFunc(wellKnownGoPaths, func(known string) bool { return strings.HasPrefix(known, host+"/") })
		if isPartlyKnown {
			prefixes = append(prefixes, module)
		} else {
			prefixes = append(prefixes, host)
		}
	}
	slices.Sort(prefixes)
	return slices.Compact(prefixes)
}

// isCoveredBy reports whether the origin is at or below a prefix. One above it is covered too: to find the module
// of a package, the go command asks about each prefix of its path.
func (o origin) isCoveredBy(prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		return hasPathPrefix(o.path, prefix) || hasPathPrefix(prefix, o.path)
	})
}

func hasPathPrefix(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// mirrorFetchActions returns an action for each host that a request would have the mirror contact, unless that host is trusted.
func (d *Decoder) mirrorFetchActions(c *registryRequest) (actions []protocols.Action) {
	// A server that decodes the path only once sees another host than Segments does.
	isAmbiguous := strings.Contains(c.Path, "%25")
	check := func(o origin, known ...[]string) {
		isTrusted := slices.ContainsFunc(known, o.isCoveredBy) || d.AllowsOrigin != nil && d.AllowsOrigin(o.host, o.path)
		if o.host == "" || isTrusted && !isAmbiguous {
			return
		}
		note := fmt.Sprintf("the mirror would send this path to %s, which is not well known, was not in the project's go.mod or go.sum "+
			"when the workspace started, and is allowed by no rule", o.host)
		actions = append(actions, protocols.Action{Verb: "fetch", Resource: o.host, Effect: verbs["fetch"], Note: note})
	}
	database, module := c.goOrigins()
	check(database, publicChecksumDatabases, d.ChecksumDatabases)
	// A write at a module's path publishes it, but a checksum database looks a module up whatever the method.
	if c.isRead() || slices.ContainsFunc(c.fullPath(), isLookup) {
		check(module, wellKnownGoPaths, d.GoPaths)
	}
	if hosts := aptCacheHosts(d.Roots[c.To.Canonical()]); hosts != nil {
		check(aptCacheOrigin(c.fullPath()), hosts)
	}
	return actions
}

// goOrigins returns the checksum database that a path asks a proxy to relay to, and the module that it asks about.
// Either may be zero. See https://go.dev/ref/mod#goproxy-protocol and https://go.dev/ref/mod#checksum-database.
func (c *registryRequest) goOrigins() (database, module origin) {
	path := c.originPath
	start := slices.IndexFunc(path, hasDot)
	if start > 0 && strings.EqualFold(path[start-1], "sumdb") {
		database = origin{path[start], path[start]}
		path = path[start+1:]
		start = slices.IndexFunc(path, hasDot)
	}
	if start < 0 {
		return database, origin{}
	}
	// A module's path starts with a host, and the proxy's own part before it has no dot.
	root, rest := path[:start], path[start:]
	end := slices.IndexFunc(rest, func(s string) bool { return strings.EqualFold(s, "@v") || strings.EqualFold(s, "@latest") })
	if end >= 0 {
		return database, originOf(rest[:end])
	}
	name, _, hasVersion := strings.Cut(strings.Join(rest, "/"), "@")
	if hasVersion && slices.ContainsFunc(root, isLookup) {
		return database, originOf(strings.Split(name, "/"))
	}
	return database, origin{}
}

func originOf(escaped []string) origin {
	path := moduleName(escaped)
	host, _, _ := strings.Cut(path, "/")
	return origin{host, path}
}

func isLookup(segment string) bool { return strings.EqualFold(segment, "lookup") }

func hasDot(segment string) bool { return strings.Contains(segment, ".") }

var hostSegment = protocols.LazyRegexp(`(?i)^([a-z0-9-]+\.)+[a-z]{2,}(:\d+)?$`)

// aptCacheHosts returns the hosts with which the roots of a mirror start, as in http://cache:3142/deb.example.com/debian.
// A mirror that is addressed so fetches from any host.
func aptCacheHosts(roots []string) (hosts []string) {
	for _, root := range roots {
		segments, _ := protocols.Segments(root)
		if o := aptCacheOrigin(segments); hostSegment().MatchString(o.host) {
			hosts = append(hosts, o.host)
		}
	}
	return hosts
}

// aptCacheOrigin reads a path of such a mirror's. A first segment with no dot is one of the mirror's own names.
func aptCacheOrigin(path []string) origin {
	isHTTPS := len(path) > 1 && strings.EqualFold(path[0], "https")
	if isHTTPS {
		path = path[1:]
	}
	if len(path) == 0 || !isHTTPS && !strings.ContainsAny(path[0], ".:") {
		return origin{}
	}
	return origin{path[0], strings.Join(path, "/")}
}
