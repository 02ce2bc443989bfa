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
	"time"

	"golang.org/x/sync/semaphore"

	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

var (
	errNoDate = errors.New("its registry gives no date for it")
	errNoList = errors.New("its registry has no list of dates for it")
	// errPlainFile says that an archive belongs to no index, and so has no age.
	errPlainFile = errors.New("it is no package")
)

// publishTime returns when a release was published. An install from a lock file reads no version list, so verbot may have to
// fetch one.
func (d *Decoder) publishTime(
	ctx context.Context, c *registryRequest, release reputation.Release, upstream protocols.Upstream,
) (time.Time, error) {
	if release.Kind == "pypi" {
		return d.pythonPublishTime(ctx, c, release.Name, upstream)
	}
	_, path := c.npmTarball()
	d.dates.lockAndTrim()
	t := d.dates.npm[npmKey(c, path, release.Version)]
	d.dates.mu.Unlock()
	if t.IsZero() {
		folder := path[:max(len(path)-strings.Count(release.Name, "/")-1, 0)]
		err := fetchVersionList(ctx, upstream, location{c.To, escapePath(folder...) + escapePath(release.Name)}, "application/json",
			func(list protocols.JSON) {
				t = d.dates.recordNPM(c, path, list)[release.Version]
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

// pythonPublishTime takes a date only from an index that links to the very file, or lies beside it. Another
// index's file of the same name says nothing.
func (d *Decoder) pythonPublishTime(
	ctx context.Context, c *registryRequest, project string, upstream protocols.Upstream,
) (time.Time, error) {
	candidates := c.likelyIndexes(project)
	isPython := c.isSurelyPython()
	if index := d.dates.indexLinkingTo(c); index != (location{}) {
		candidates, isPython = []location{index}, true
	}
	var firstErr error
	for _, index := range candidates {
		if d.dates.pythonFileTime(index, c.fileName()).IsZero() {
			isListed, err := d.fetchPythonDates(ctx, index, project, upstream)
			isPython = isPython || isListed
			firstErr = cmp.Or(firstErr, err)
		}
		if t := d.dates.pythonFileTime(index, c.fileName()); !t.IsZero() {
			return t, nil
		}
	}
	d.dates.lockAndTrim()
	seen := slices.Clone(d.dates.indexes)
	d.dates.mu.Unlock()
	for _, index := range seen {
		if !slices.Contains(candidates, index) && d.dates.indexLinkingTo(c) == (location{}) &&
			(isPython || c.inFolder("packages", "files")) {
			_, _ = d.fetchPythonDates(ctx, index, project, upstream) // only a link to this file counts
		}
	}
	index := d.dates.indexLinkingTo(c)
	switch {
	case !d.dates.pythonFileTime(index, c.fileName()).IsZero():
		return d.dates.pythonFileTime(index, c.fileName()), nil
	case !isPython && index == location{}:
		return time.Time{}, errPlainFile
	}
	return time.Time{}, cmp.Or(firstErr, errNoDate)
}

// likelyIndexes returns where the index of a Python file may be, by the file's path.
func (c *registryRequest) likelyIndexes(project string) (all []location) {
	whole := c.fullPath()
	if c.To.Host == "files.pythonhosted.org" {
		return []location{locationOf(protocols.Endpoint{Host: "pypi.org", Port: 443}, "simple")}
	}
	for i, segment := range whole {
		if segment == "+f" {
			all = append(all, locationOf(c.To, append(whole[:i:i], "+simple")...))
		} else if segment == "packages" && (i == 0 || whole[i-1] != "api") || segment == "files" || segment == "simple" ||
			i == len(c.root) && i > 0 {
			all = append(all, locationOf(c.To, append(whole[:i:i], "simple")...))
		}
	}
	all = all[:min(len(all), 2)]
	n := len(whole)
	if n > 1 && normalizePythonName(whole[n-2]) == project && c.isSurelyPython() { // it lies in its project's page
		all = append(all, locationOf(c.To, whole[:n-2]...))
	}
	return slices.Compact(all)
}

// fetchPythonDates fetches a project's dates from an index, or failing that from the JSON API beside it. It reports whether the
// index may have the project, which it does unless the index clearly responds that it has not.
func (d *Decoder) fetchPythonDates(
	ctx context.Context, index location, project string, upstream protocols.Upstream,
) (mayHave bool, err error) {
	dated := false
	err = fetchVersionList(ctx, upstream, location{index.endpoint, index.path + escapePath(project) + "/"}, simpleJSON+", text/html;q=0.1",
		func(list protocols.JSON) {
			dated = slices.ContainsFunc(slices.Collect(list.Get("files").Items()), func(f protocols.JSON) bool {
				return !uploadTime(f).IsZero()
			})
			if dated {
				d.dates.recordPython(index, project, list)
			}
		})
	mayHave = !errors.Is(err, errNoList)
	if !dated {
		api := location{index.endpoint, strings.TrimSuffix(index.path, "/simple") + escapePath("pypi", project, "json")}
		err = fetchVersionList(ctx, upstream, api, "application/json", func(list protocols.JSON) {
			d.dates.recordPython(index, project, list)
		})
	}
	return mayHave, err
}

func escapePath(segments ...string) (path string) {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// largeListSlots limits how many large lists are in memory at once. An install from a lock file needs many together.
var largeListSlots = semaphore.NewWeighted(4)

// fetchVersionList fetches a list of versions, and calls use with it unless it returns an error.
func fetchVersionList(ctx context.Context, upstream protocols.Upstream, at location, accept string, use func(list protocols.JSON)) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	resp, err := upstream.Query(ctx, &protocols.Request{
		To: at.endpoint, Method: http.MethodGet, Path: at.path, Header: http.Header{"Accept": {accept}},
	})
	if err != nil {
		return fmt.Errorf("its registry could not be asked: %w", err)
	}
	defer resp.Body.Close()
	if slices.Contains([]int{http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusGone}, resp.StatusCode) {
		return fmt.Errorf("%w, and responded with %d", errNoList, resp.StatusCode)
	}
	var body bytes.Buffer
	_, err = body.ReadFrom(io.LimitReader(resp.Body, smallListSize))
	if err == nil && body.Len() == smallListSize {
		release, timeoutErr := protocols.Acquire(ctx, largeListSlots, 1)
		if timeoutErr != nil {
			return errors.New("other lists of versions were still being read after a minute; try again")
		}
		defer release()
		_, err = body.ReadFrom(io.LimitReader(resp.Body, maxListSize-smallListSize))
	}
	list, jsonErr := protocols.ParseJSON(body.Bytes())
	if err != nil || jsonErr != nil || resp.StatusCode != http.StatusOK {
		return fmt.Errorf("its registry responded with %d, and no list of dates", resp.StatusCode)
	}
	use(list)
	return nil
}
