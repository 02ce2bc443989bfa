package packages

import (
	"bytes"
	"context"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
	htmltokens "golang.org/x/net/html"

	"verbot/protocols"
)

// editObject returns an object with each member's value passed through edit, which drops it by returning nil.
func editObject(object protocols.JSON, edit func(name string, value protocols.JSON) protocols.JSON) protocols.JSON {
	out := protocols.JSON("{")
	for name, value := range object.Fields() {
		value = edit(name, value)
		if value != nil {
			out = fmt.Appendf(out, "%s:%s,", protocols.Quote(name), value)
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// filterArray returns an array with only some of its items.
func filterArray(array protocols.JSON, keep func(protocols.JSON) bool) protocols.JSON {
	var items []protocols.JSON
	for item := range array.Items() {
		if keep(item) {
			items = append(items, item)
		}
	}
	return protocols.Array(items)
}

func (d *Decoder) allHiddenError(name string, dated bool) error {
	if !dated {
		return &protocols.RefusalError{
			By: ageSetting, Reason: fmt.Sprintf("the registry gives no dates for %s, so no version is known to be %s old",
				name, d.minAgeText()),
		}
	}
	return &protocols.RefusalError{By: ageSetting, Reason: fmt.Sprintf("every version of %s is less than %s old", name, d.minAgeText())}
}

// hideInJSON removes the versions that are too new from an npm or PyPI version list, and leaves any other document alone.
func (d *Decoder) hideInJSON(
	ctx context.Context, c *registryRequest, h http.Header, body []byte, upstream protocols.Upstream,
) ([]byte, error) {
	list, _ := protocols.ParseJSON(body) // what is no JSON has no members; the download is still checked
	switch {
	case list.Get("versions").IsObject() && list.Get("name") != nil:
		return d.hideInNPM(c, body, list)
	case list.Get("files") != nil && list.Get("meta") != nil:
		return d.hideInIndex(ctx, c, h, list, upstream)
	case list.Get("releases") != nil && list.Get("info") != nil:
		whole := c.fullPath() // it ends in pypi/PROJECT/json
		d.dates.recordPython(locationOf(c.To, append(whole[:max(len(whole)-3, 0)], "simple")...), c.packageName(), list)
		isOld := func(file protocols.JSON) bool { return !d.isTooNew(uploadTime(file)) }
		return editObject(list, func(member string, value protocols.JSON) protocols.JSON {
			switch member {
			case "urls":
				return filterArray(value, isOld)
			case "releases":
				return editObject(value, func(_ string, files protocols.JSON) protocols.JSON {
					if old := filterArray(files, isOld); string(old) != "[]" {
						return old
					}
					return nil
				})
			}
			return value
		}), nil
	}
	return body, nil
}

// asSemver spells a version of npm's as package semver wants it.
func asSemver(version string) string { return "v" + strings.TrimPrefix(version, "v") }

func (d *Decoder) hideInNPM(c *registryRequest, body []byte, list protocols.JSON) ([]byte, error) {
	times := d.dates.recordNPM(c, c.fullPath(), list)
	young := map[string]bool{}
	old := []string{}
	dated := false
	for version := range list.Get("versions").Fields() {
		dated = dated || !times[version].IsZero()
		if d.isTooNew(times[version]) {
			young[version] = true
		} else if semver.IsValid(asSemver(version)) {
			old = append(old, version)
		}
	}
	if len(young) == 0 {
		return body, nil
	}
	if len(old) == 0 {
		return nil, d.allHiddenError(trailingPackageName(c.path), dated)
	}
	slices.SortFunc(old, func(a, b string) int { return semver.Compare(asSemver(b), asSemver(a)) })
	// A tag falls back to the newest older version. It gets a prerelease only if it pointed to one.
	retag := func(tag string, value protocols.JSON) protocols.JSON {
		was := asSemver(value.Text())
		if !young[value.Text()] {
			return value
		}
		i := slices.IndexFunc(old, func(version string) bool {
			v := asSemver(version)
			return semver.Compare(v, was) < 0 && (semver.Prerelease(v) == "" || semver.Prerelease(was) != "")
		})
		if i < 0 && tag != "latest" {
			return nil
		}
		return protocols.Quote(old[max(i, 0)])
	}
	return editObject(list, func(member string, value protocols.JSON) protocols.JSON {
		switch member {
		case "dist-tags":
			return editObject(value, retag)
		case "versions", "time":
			return editObject(value, func(version string, value protocols.JSON) protocols.JSON {
				if young[version] {
					return nil
				}
				return value
			})
		}
		return value
	}), nil
}

// indexLocation returns the folder of the index whose page a request is for.
func (c *registryRequest) indexLocation() location {
	whole := c.fullPath()
	return location{c.To, escapePath(whole[:max(len(whole)-1, 0)]...)}
}

// oldFiles returns which of a Python project's files may be listed.
func (d *Decoder) oldFiles(ctx context.Context, c *registryRequest, files []string, upstream protocols.Upstream) (map[string]bool, error) {
	project := normalizePythonName(c.fileName())
	isDated := func(file string) bool { return !d.dates.pythonFileTime(c.indexLocation(), file).IsZero() }
	d.dates.recordIndex(c.indexLocation())
	if slices.ContainsFunc(files, func(file string) bool { return !isDated(file) }) {
		_, _ = d.fetchPythonDates(ctx, c.indexLocation(), project, upstream) // a file that stays without a date is hidden
	}
	old := map[string]bool{}
	for _, file := range files {
		if !d.isTooNew(d.dates.pythonFileTime(c.indexLocation(), file)) {
			old[file] = true
		}
	}
	if len(old) == 0 && len(files) > 0 {
		return nil, d.allHiddenError(project, slices.ContainsFunc(files, isDated))
	}
	return old, nil
}

// hideInIndex removes the files that are too new from a JSON index. It converts the page back to HTML for a client that did not
// ask for JSON.
func (d *Decoder) hideInIndex(
	ctx context.Context, c *registryRequest, h http.Header, list protocols.JSON, upstream protocols.Upstream,
) ([]byte, error) {
	d.dates.recordPython(c.indexLocation(), normalizePythonName(c.fileName()), list)
	var names []string
	for file := range list.Get("files").Items() {
		names = append(names, file.Get("filename").Text())
	}
	old, err := d.oldFiles(ctx, c, names, upstream)
	if err != nil {
		return nil, err
	}
	files := filterArray(list.Get("files"), func(f protocols.JSON) bool { return old[f.Get("filename").Text()] })
	versions := map[string]bool{}
	for name := range old {
		release, _ := pythonRelease(name)
		versions[release.Version] = true
	}
	if !strings.Contains(c.Header.Get("Accept"), "json") {
		h.Set("Content-Type", "text/html; charset=utf-8")
		return simpleIndexHTML(files), nil
	}
	return editObject(list, func(member string, value protocols.JSON) protocols.JSON {
		switch member {
		case "files":
			return files
		case "versions":
			return filterArray(value, func(v protocols.JSON) bool { return versions[v.Text()] })
		}
		return value
	}), nil
}

// simpleIndexHTML writes an index's files as PEP 503 has them.
func simpleIndexHTML(files protocols.JSON) []byte {
	page := []byte("<!DOCTYPE html>\n<html><body>\n")
	for f := range files.Items() {
		link := f.Get("url").Text()
		attributes := ""
		sum := f.Get("hashes", "sha256").Text()
		if sum != "" && !strings.Contains(link, "#") {
			link += "#sha256=" + sum
		}
		for _, name := range []string{"requires-python", "yanked"} {
			if value := f.Get(name); !value.Absent() && string(value) != "false" {
				attributes += fmt.Sprintf(` data-%s="%s"`, name, html.EscapeString(value.Text()))
			}
		}
		page = fmt.Appendf(page, "<a href=\"%s\"%s>%s</a><br>\n",
			html.EscapeString(link), attributes, html.EscapeString(f.Get("filename").Text()))
	}
	return append(page, "</body></html>\n"...)
}

// hideInHTML removes the links to files that are too new from an index that has no JSON form.
func (d *Decoder) hideInHTML(ctx context.Context, c *registryRequest, page []byte, upstream protocols.Upstream) ([]byte, error) {
	type piece struct{ text, file string } // file is set inside a link
	var pieces []piece
	var files []string
	file := ""
	for tokens := htmltokens.NewTokenizer(bytes.NewReader(page)); tokens.Next() != htmltokens.ErrorToken; {
		text := string(tokens.Raw())
		token := tokens.Token()
		for _, attribute := range token.Attr {
			if token.Data != "a" || attribute.Key != "href" {
				continue
			}
			link, err := url.Parse(attribute.Val)
			if err == nil && pythonFileName().MatchString(path.Base(link.Path)) {
				file = path.Base(link.Path)
				files = append(files, file)
				d.dates.recordLink(c.indexLocation(), c.fileName(), attribute.Val)
			}
		}
		pieces = append(pieces, piece{text, file})
		if token.Type == htmltokens.EndTagToken && token.Data == "a" {
			file = ""
		}
	}
	old, err := d.oldFiles(ctx, c, files, upstream)
	var out []byte
	for _, p := range pieces {
		if p.file == "" || old[p.file] {
			out = append(out, p.text...)
		}
	}
	return out, err
}
