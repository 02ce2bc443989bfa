package packages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"verbot/protocols"
)

const (
	simpleJSON = "application/vnd.pypi.simple.v1+json"
	maxList    = 128 << 20
	// maxDates bounds what is remembered. An install of a thousand packages lists some 200,000 versions.
	maxDates = 500_000
)

// dates is when releases were published, as the lists that have passed say.
type dates struct {
	mu sync.Mutex
	// npm is by registry, and then "NAME@VERSION". Python's files are by name alone, since they come from another host than their index.
	npm    map[string]time.Time
	python map[string]pythonFile
	// indexes are the folders at which Python's indexes have been seen.
	indexes []place
}

type pythonFile struct {
	Release
	published time.Time
}

type place struct {
	at   protocols.Endpoint
	path string
}

func (d *dates) lock() {
	if d.mu.Lock(); d.npm == nil || len(d.npm)+len(d.python) > maxDates {
		d.npm, d.python = map[string]time.Time{}, map[string]pythonFile{}
	}
}

func (d *dates) release(file string) (Release, bool) {
	d.lock()
	defer d.mu.Unlock()
	f, ok := d.python[file]
	return f.Release, ok && f.Version != ""
}

// npmKey tells registries apart by what precedes the package's name in a path.
func npmKey(c *call, path []string, name, version string) string {
	whole := slices.Concat(c.root, path)
	return fmt.Sprint(c.To.Canonical(), whole[:max(len(whole)-strings.Count(name, "/")-1, 0)], name, "@", version)
}

func parseTime(value protocols.JSON) time.Time {
	t, err := time.Parse(time.RFC3339, value.Text())
	if err != nil || t.Year() < 1990 { // a registry that does not know says year 1, or 1970
		return time.Time{}
	}
	return t
}

// noteNPM returns the dates in npm's list of a package's versions.
func (d *dates) noteNPM(c *call, path []string, list protocols.JSON) map[string]time.Time {
	times := map[string]time.Time{}
	for version, value := range list.Get("time").Fields() {
		times[version] = parseTime(value)
	}
	d.lock()
	defer d.mu.Unlock()
	for version, t := range times {
		d.npm[npmKey(c, path, lastName(path), version)] = t
	}
	return times
}

// notePython takes the dates from an index in JSON (PEP 700), or from PyPI's own API.
func (d *dates) notePython(project string, list protocols.JSON) {
	files := slices.Collect(list.Get("files").Items())
	for _, release := range list.Get("releases").Fields() {
		files = slices.AppendSeq(files, release.Items())
	}
	d.lock()
	defer d.mu.Unlock()
	for _, f := range files {
		name, entry := f.Get("filename").Text(), pythonFile{Release{Kind: "pypi", Name: project}, uploaded(f)}
		if m := fileNames().python.FindStringSubmatch(name); m != nil {
			entry.Version = m[2] + m[4]
		}
		// Where two indexes have a file of one name, the younger counts.
		if old, seen := d.python[name]; !seen || old.published.Before(entry.published) {
			d.python[name] = entry
		}
	}
}

func uploaded(file protocols.JSON) time.Time {
	if t := parseTime(file.Get("upload-time")); !t.IsZero() {
		return t
	}
	return parseTime(file.Get("upload_time_iso_8601"))
}

func (d *dates) noteIndex(at place) {
	d.lock()
	defer d.mu.Unlock()
	if !slices.Contains(d.indexes, at) && len(d.indexes) < 16 {
		d.indexes = append(d.indexes, at)
	}
}

func (d *dates) ofPython(file string) time.Time {
	d.lock()
	defer d.mu.Unlock()
	return d.python[strings.TrimSuffix(file, ".metadata")].published
}

var errNoDate = errors.New("its registry gives no date for it")

// published returns a release's date. An install from a lock file reads no list, so verbot may have to ask for one.
func (d *Decoder) published(ctx context.Context, c *call, release Release, m protocols.Means) (time.Time, error) {
	if release.Kind == "pypi" {
		err := errNoDate
		for _, index := range d.indexesFor(c) {
			if d.dates.ofPython(c.file()).IsZero() {
				err = d.askPython(ctx, index, release.Name, m)
			}
		}
		if t := d.dates.ofPython(c.file()); !t.IsZero() {
			return t, nil
		}
		return time.Time{}, cmp.Or(err, errNoDate)
	}
	path, _, _ := c.after("-")
	d.dates.lock()
	t := d.dates.npm[npmKey(c, path, release.Name, release.Version)]
	d.dates.mu.Unlock()
	if t.IsZero() {
		whole := slices.Concat(c.root, path)
		folder := whole[:len(whole)-strings.Count(release.Name, "/")-1]
		list, err := ask(ctx, m, place{c.To, escaped(append(folder[:len(folder):len(folder)], release.Name)...)}, "application/json")
		if err != nil {
			return t, err
		}
		if t = d.dates.noteNPM(c, path, list)[release.Version]; t.IsZero() {
			return t, errNoDate
		}
	}
	return t, nil
}

// indexesFor returns where the index of a Python file may be: beside it, where one has been seen, or at PyPI.
func (d *Decoder) indexesFor(c *call) (all []place) {
	whole := slices.Concat(c.root, c.path)
	if c.To.Host == "files.pythonhosted.org" {
		return []place{{protocols.Endpoint{Host: "pypi.org", Port: 443}, "/simple"}}
	}
	for i, segment := range whole {
		if segment == "packages" && (i == 0 || whole[i-1] != "api") || segment == "files" || segment == "simple" || i == len(c.root) && i > 0 {
			all = append(all, place{c.To, escaped(append(whole[:i:i], "simple")...)})
		}
	}
	d.dates.lock()
	defer d.dates.mu.Unlock()
	return slices.Compact(append(all[:min(len(all), 2)], d.dates.indexes...))
}

// askPython asks an index for a project's dates, and failing that the JSON API beside it.
func (d *Decoder) askPython(ctx context.Context, index place, project string, m protocols.Means) error {
	list, err := ask(ctx, m, place{index.at, index.path + escaped(project) + "/"}, simpleJSON)
	if !slices.ContainsFunc(slices.Collect(list.Get("files").Items()), func(f protocols.JSON) bool { return !uploaded(f).IsZero() }) {
		list, err = ask(ctx, m, place{index.at, strings.TrimSuffix(index.path, "/simple") + escaped("pypi", project, "json")}, "application/json")
	}
	d.dates.notePython(project, list)
	return err
}

func escaped(segments ...string) (path string) {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

func ask(ctx context.Context, m protocols.Means, at place, accept string) (protocols.JSON, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	resp, err := m.Ask(ctx, &protocols.Request{To: at.at, Method: http.MethodGet, Path: at.path, Header: http.Header{"Accept": {accept}}})
	if err != nil {
		return nil, fmt.Errorf("its registry could not be asked: %w", err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxList))
	list, notJSON := protocols.ParseJSON(body)
	if err != nil || notJSON != nil || resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("its registry answered %d, with no list of dates", resp.StatusCode)
	}
	return list, nil
}
