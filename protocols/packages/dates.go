package packages

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/protocols"
)

const (
	simpleJSON = "application/vnd.pypi.simple.v1+json"
	// A version list that verbot fetches may have maxListSize bytes, and needs one of largeListSlots if it has more than
	// smallListSize.
	maxListSize, smallListSize = 128 << 20, 1 << 20
	// maxDates bounds what is remembered. An install of a thousand packages lists some 200,000 versions.
	maxDates = 500_000
)

// A dateCache has the publication times from the version lists that the proxy has seen.
type dateCache struct {
	mu sync.Mutex
	// npm is keyed by the location of a package's version list, and the version.
	npm    map[string]time.Time
	python map[pythonFile]time.Time
	// links maps a file's location, which may be on another host, to the index that lists it.
	links map[location]location
	// indexes are the folders at which Python's indexes have been seen.
	indexes []location
}

type pythonFile struct {
	index location
	name  string
}

type location struct {
	endpoint protocols.Endpoint
	path     string
}

func locationOf(at protocols.Endpoint, segments ...string) location {
	return location{at, escapePath(segments...)}
}

// lockAndTrim takes the lock, and drops all dates if there are too many.
func (d *dateCache) lockAndTrim() {
	d.mu.Lock()
	if d.npm == nil || len(d.npm)+max(len(d.python), len(d.links)) > maxDates {
		d.npm = map[string]time.Time{}
		d.python = map[pythonFile]time.Time{}
		d.links = map[location]location{}
	}
}

// indexLinkingTo returns the index that has listed a request's file, if one has.
func (d *dateCache) indexLinkingTo(c *registryRequest) location {
	d.lockAndTrim()
	defer d.mu.Unlock()
	at := locationOf(c.To.Canonical(), c.fullPath()...)
	at.path = strings.TrimSuffix(at.path, ".metadata")
	return d.links[at]
}

// recordLink records a link on a project's page in an index.
func (d *dateCache) recordLink(index location, project, link string) {
	folder, _ := url.PathUnescape(index.path) // it was escaped here
	page := url.URL{Scheme: "https", Host: index.endpoint.String(), Path: folder + "/" + project + "/"}
	target, err := page.Parse(link)
	if err != nil {
		return
	}
	if at, err := protocols.EndpointOf(target); err == nil {
		segments, _ := protocols.Segments(target.EscapedPath())
		d.lockAndTrim()
		defer d.mu.Unlock()
		d.links[locationOf(at.Canonical(), segments...)] = index
	}
}

func npmKey(c *registryRequest, list []string, version string) string {
	return fmt.Sprint(c.To.Canonical(), list, version)
}

func parseTime(value protocols.JSON) time.Time {
	t, err := time.Parse(time.RFC3339, value.Text())
	if err != nil || t.Year() < 1990 { // a registry that does not know says year 1, or 1970
		return time.Time{}
	}
	return t
}

// recordNPM records and returns the dates in npm's list of a package's versions.
func (d *dateCache) recordNPM(c *registryRequest, path []string, list protocols.JSON) map[string]time.Time {
	times := map[string]time.Time{}
	for version, value := range list.Get("time").Fields() {
		times[version] = parseTime(value)
	}
	d.lockAndTrim()
	defer d.mu.Unlock()
	for version, t := range times {
		d.npm[npmKey(c, path, version)] = t
	}
	return times
}

// recordPython records the dates in a JSON index (PEP 700), or in a response of PyPI's own API.
func (d *dateCache) recordPython(index location, project string, list protocols.JSON) {
	files := slices.Collect(list.Get("files").Items())
	for _, release := range list.Get("releases").Fields() {
		files = slices.AppendSeq(files, release.Items())
	}
	for _, f := range files {
		d.recordLink(index, project, f.Get("url").Text())
	}
	d.lockAndTrim()
	defer d.mu.Unlock()
	for _, f := range files {
		// If an index gives two dates for a file, the later one counts.
		key := pythonFile{index, f.Get("filename").Text()}
		if d.python[key].Before(uploadTime(f)) {
			d.python[key] = uploadTime(f)
		}
	}
}

func uploadTime(file protocols.JSON) time.Time {
	if t := parseTime(file.Get("upload-time")); !t.IsZero() {
		return t
	}
	return parseTime(file.Get("upload_time_iso_8601"))
}

func (d *dateCache) recordIndex(at location) {
	d.lockAndTrim()
	defer d.mu.Unlock()
	if !slices.Contains(d.indexes, at) && len(d.indexes) < 16 {
		d.indexes = append(d.indexes, at)
	}
}

func (d *dateCache) pythonFileTime(index location, file string) time.Time {
	d.lockAndTrim()
	defer d.mu.Unlock()
	return d.python[pythonFile{index, strings.TrimSuffix(file, ".metadata")}]
}
