package packages

import (
	"bytes"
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

	"golang.org/x/sync/semaphore"

	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

const (
	simpleJSON = "application/vnd.pypi.simple.v1+json"
	// A list that verbot asks for may have maxList bytes, and takes a turn if it has more than smallList.
	maxList, smallList = 128 << 20, 1 << 20
	// maxDates bounds what is remembered. An install of a thousand packages lists some 200,000 versions.
	maxDates = 500_000
)

// dates is when releases were published, as the lists that have passed say.
type dates struct {
	mu sync.Mutex
	// npm is by the place of a package's list, and then its version.
	npm    map[string]time.Time
	python map[pythonFile]time.Time
	// links has the index that lists the file at each place, which may be on another host.
	links map[place]place
	// indexes are the folders at which Python's indexes have been seen.
	indexes []place
}

type pythonFile struct {
	index place
	name  string
}

type place struct {
	at   protocols.Endpoint
	path string
}

func placeOf(at protocols.Endpoint, segments ...string) place { return place{at, escaped(segments...)} }

// lock also forgets all dates, once there are too many.
func (d *dates) lock() {
	d.mu.Lock()
	if d.npm == nil || len(d.npm)+max(len(d.python), len(d.links)) > maxDates {
		d.npm, d.python, d.links = map[string]time.Time{}, map[pythonFile]time.Time{}, map[place]place{}
	}
}

// linking returns the index that has listed a request's file, if one has.
func (d *dates) linking(c *call) place {
	d.lock()
	defer d.mu.Unlock()
	at := placeOf(c.To.Canonical(), c.whole()...)
	at.path = strings.TrimSuffix(at.path, ".metadata")
	return d.links[at]
}

// noteLink takes a link from a project's page in an index.
func (d *dates) noteLink(index place, project, link string) {
	folder, _ := url.PathUnescape(index.path) // it was escaped here
	page := url.URL{Scheme: "https", Host: index.at.String(), Path: folder + "/" + project + "/"}
	target, err := page.Parse(link)
	if err != nil {
		return
	}
	if at, err := protocols.EndpointOf(target); err == nil {
		segments, _ := protocols.Segments(target.EscapedPath())
		d.lock()
		defer d.mu.Unlock()
		d.links[placeOf(at.Canonical(), segments...)] = index
	}
}

func npmKey(c *call, list []string, version string) string {
	return fmt.Sprint(c.To.Canonical(), list, version)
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
		d.npm[npmKey(c, path, version)] = t
	}
	return times
}

// notePython takes the dates from an index in JSON (PEP 700), or from PyPI's own API.
func (d *dates) notePython(index place, project string, list protocols.JSON) {
	files := slices.Collect(list.Get("files").Items())
	for _, release := range list.Get("releases").Fields() {
		files = slices.AppendSeq(files, release.Items())
	}
	for _, f := range files {
		d.noteLink(index, project, f.Get("url").Text())
	}
	d.lock()
	defer d.mu.Unlock()
	for _, f := range files {
		// Where an index gives two dates for a file, the younger counts.
		if key := (pythonFile{index, f.Get("filename").Text()}); d.python[key].Before(uploaded(f)) {
			d.python[key] = uploaded(f)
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

func (d *dates) ofPython(index place, file string) time.Time {
	d.lock()
	defer d.mu.Unlock()
	return d.python[pythonFile{index, strings.TrimSuffix(file, ".metadata")}]
}

var (
	errNoDate = errors.New("its registry gives no date for it")
	errNoList = errors.New("its registry has no list of dates for it")
	// errPlainFile says that an archive belongs to no index, and so has no age.
	errPlainFile = errors.New("it is no package")
)

// published returns a release's date. An install from a lock file reads no list, so verbot may have to ask for one.
func (d *Decoder) published(ctx context.Context, c *call, release reputation.Release, m protocols.Upstream) (time.Time, error) {
	if release.Kind == "pypi" {
		return d.publishedInPython(ctx, c, release.Name, m)
	}
	_, path := c.tarball()
	d.dates.lock()
	t := d.dates.npm[npmKey(c, path, release.Version)]
	d.dates.mu.Unlock()
	if t.IsZero() {
		folder := path[:max(len(path)-strings.Count(release.Name, "/")-1, 0)]
		err := ask(ctx, m, place{c.To, escaped(folder...) + escaped(release.Name)}, "application/json", func(list protocols.JSON) {
			t = d.dates.noteNPM(c, path, list)[release.Version]
		})
		if err != nil {
			return t, err
		}
		if t.IsZero() {
			return t, errNoDate
		}
	}
	return t, nil
}

// publishedInPython takes a date only from an index that links to the very file, or lies beside it. Another
// index's file of the same name says nothing.
func (d *Decoder) publishedInPython(ctx context.Context, c *call, project string, m protocols.Upstream) (time.Time, error) {
	own, isPython := c.indexesBeside(project), c.isSurelyPython()
	if index := d.dates.linking(c); index != (place{}) {
		own, isPython = []place{index}, true
	}
	var failure error
	for _, index := range own {
		if d.dates.ofPython(index, c.file()).IsZero() {
			isListed, err := d.askPython(ctx, index, project, m)
			isPython, failure = isPython || isListed, cmp.Or(failure, err)
		}
		if t := d.dates.ofPython(index, c.file()); !t.IsZero() {
			return t, nil
		}
	}
	d.dates.lock()
	seen := slices.Clone(d.dates.indexes)
	d.dates.mu.Unlock()
	for _, index := range seen {
		if !slices.Contains(own, index) && d.dates.linking(c) == (place{}) && (isPython || c.inFolder("packages", "files")) {
			_, _ = d.askPython(ctx, index, project, m) // only a link to this file counts
		}
	}
	switch index := d.dates.linking(c); {
	case !d.dates.ofPython(index, c.file()).IsZero():
		return d.dates.ofPython(index, c.file()), nil
	case !isPython && index == place{}:
		return time.Time{}, errPlainFile
	}
	return time.Time{}, cmp.Or(failure, errNoDate)
}

// indexesBeside returns where the index of a Python file may be, by the file's path.
func (c *call) indexesBeside(project string) (all []place) {
	whole := c.whole()
	if c.To.Host == "files.pythonhosted.org" {
		return []place{placeOf(protocols.Endpoint{Host: "pypi.org", Port: 443}, "simple")}
	}
	for i, segment := range whole {
		if segment == "+f" {
			all = append(all, placeOf(c.To, append(whole[:i:i], "+simple")...))
		} else if segment == "packages" && (i == 0 || whole[i-1] != "api") || segment == "files" || segment == "simple" ||
			i == len(c.root) && i > 0 {
			all = append(all, placeOf(c.To, append(whole[:i:i], "simple")...))
		}
	}
	all = all[:min(len(all), 2)]
	n := len(whole)
	if n > 1 && normalised(whole[n-2]) == project && c.isSurelyPython() { // it lies in its project's page
		all = append(all, placeOf(c.To, whole[:n-2]...))
	}
	return slices.Compact(all)
}

// askPython asks an index for a project's dates, and failing that the JSON API beside it. It reports whether
// the index may have the project: only a plain answer that it has none counts against that.
func (d *Decoder) askPython(ctx context.Context, index place, project string, m protocols.Upstream) (mayHave bool, err error) {
	dated := false
	err = ask(ctx, m, place{index.at, index.path + escaped(project) + "/"}, simpleJSON+", text/html;q=0.1", func(list protocols.JSON) {
		dated = slices.ContainsFunc(slices.Collect(list.Get("files").Items()), func(f protocols.JSON) bool { return !uploaded(f).IsZero() })
		if dated {
			d.dates.notePython(index, project, list)
		}
	})
	mayHave = !errors.Is(err, errNoList)
	if !dated {
		api := place{index.at, strings.TrimSuffix(index.path, "/simple") + escaped("pypi", project, "json")}
		err = ask(ctx, m, api, "application/json", func(list protocols.JSON) { d.dates.notePython(index, project, list) })
	}
	return mayHave, err
}

func escaped(segments ...string) (path string) {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// largeLists has a turn for each that may be in memory at once. An install from a lock file asks for many together.
var largeLists = semaphore.NewWeighted(4)

// ask fetches a list of versions, and calls take with it unless it returns an error.
func ask(ctx context.Context, m protocols.Upstream, at place, accept string, take func(list protocols.JSON)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	resp, err := m.Query(ctx, &protocols.Request{To: at.at, Method: http.MethodGet, Path: at.path, Header: http.Header{"Accept": {accept}}})
	if err != nil {
		return fmt.Errorf("its registry could not be asked: %w", err)
	}
	defer resp.Body.Close()
	if slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusGone}, resp.StatusCode) {
		return fmt.Errorf("%w, and answered %d", errNoList, resp.StatusCode)
	}
	var body bytes.Buffer
	_, err = body.ReadFrom(io.LimitReader(resp.Body, smallList))
	if err == nil && body.Len() == smallList {
		end, late := protocols.Acquire(ctx, largeLists, 1)
		if late != nil {
			return errors.New("other lists of versions were still being read after a minute; try again")
		}
		defer end()
		_, err = body.ReadFrom(io.LimitReader(resp.Body, maxList-smallList))
	}
	list, notJSON := protocols.ParseJSON(body.Bytes())
	if err != nil || notJSON != nil || resp.StatusCode != http.StatusOK {
		return fmt.Errorf("its registry answered %d, with no list of dates", resp.StatusCode)
	}
	take(list)
	return nil
}
