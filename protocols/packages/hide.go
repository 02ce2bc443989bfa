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

// edited returns an object with each member's value passed through edit, which drops it by returning nil.
func edited(object protocols.JSON, edit func(name string, value protocols.JSON) protocols.JSON) protocols.JSON {
	out := protocols.JSON("{")
	for name, value := range object.Fields() {
		value = edit(name, value)
		if value != nil {
			out = fmt.Appendf(out, "%s:%s,", protocols.Quote(name), value)
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// kept returns an array with only some of its items.
func kept(array protocols.JSON, keep func(protocols.JSON) bool) protocols.JSON {
	var items []protocols.JSON
	for item := range array.Items() {
		if keep(item) {
			items = append(items, item)
		}
	}
	return protocols.Array(items)
}

func (d *Decoder) allHidden(name string, dated bool) error {
	if !dated {
		return &protocols.RefusalError{
			By: byAge, Reason: fmt.Sprintf("the registry gives no dates for %s, so no version is known to be %s old", name, d.age()),
		}
	}
	return &protocols.RefusalError{By: byAge, Reason: fmt.Sprintf("every version of %s is less than %s old", name, d.age())}
}

// hideInJSON takes young versions out of a list of npm's or PyPI's, and leaves any other document alone.
func (d *Decoder) hideInJSON(ctx context.Context, c *call, h http.Header, body []byte, m protocols.Upstream) ([]byte, error) {
	list, _ := protocols.ParseJSON(body) // what is no JSON has no members; the download is still checked
	switch {
	case list.Get("versions").IsObject() && list.Get("name") != nil:
		return d.hideInNPM(c, body, list)
	case list.Get("files") != nil && list.Get("meta") != nil:
		return d.hideInIndex(ctx, c, h, list, m)
	case list.Get("releases") != nil && list.Get("info") != nil:
		whole := c.whole() // it ends in pypi/PROJECT/json
		d.dates.notePython(placeOf(c.To, append(whole[:max(len(whole)-3, 0)], "simple")...), c.name(), list)
		isOld := func(file protocols.JSON) bool { return !d.isYoung(uploaded(file)) }
		return edited(list, func(member string, value protocols.JSON) protocols.JSON {
			switch member {
			case "urls":
				return kept(value, isOld)
			case "releases":
				return edited(value, func(_ string, files protocols.JSON) protocols.JSON {
					if old := kept(files, isOld); string(old) != "[]" {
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

func (d *Decoder) hideInNPM(c *call, body []byte, list protocols.JSON) ([]byte, error) {
	times, young, old := d.dates.noteNPM(c, c.whole(), list), map[string]bool{}, []string{}
	dated := false
	for version := range list.Get("versions").Fields() {
		dated = dated || !times[version].IsZero()
		if d.isYoung(times[version]) {
			young[version] = true
		} else if semver.IsValid(asSemver(version)) {
			old = append(old, version)
		}
	}
	if len(young) == 0 {
		return body, nil
	} else if len(old) == 0 {
		return nil, d.allHidden(lastName(c.path), dated)
	}
	slices.SortFunc(old, func(a, b string) int { return semver.Compare(asSemver(b), asSemver(a)) })
	// A tag falls back to the newest version before its own that is as much a release.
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
	return edited(list, func(member string, value protocols.JSON) protocols.JSON {
		switch member {
		case "dist-tags":
			return edited(value, retag)
		case "versions", "time":
			return edited(value, func(version string, value protocols.JSON) protocols.JSON {
				if young[version] {
					return nil
				}
				return value
			})
		}
		return value
	}), nil
}

// index returns the folder of the index whose page a request is for.
func (c *call) index() place {
	whole := c.whole()
	return place{c.To, escaped(whole[:max(len(whole)-1, 0)]...)}
}

// oldFiles returns which of a Python project's files may be listed.
func (d *Decoder) oldFiles(ctx context.Context, c *call, files []string, m protocols.Upstream) (map[string]bool, error) {
	project, isDated := normalised(c.file()), func(file string) bool { return !d.dates.ofPython(c.index(), file).IsZero() }
	d.dates.noteIndex(c.index())
	if slices.ContainsFunc(files, func(file string) bool { return !isDated(file) }) {
		_, _ = d.askPython(ctx, c.index(), project, m) // a file that stays without a date is hidden
	}
	old := map[string]bool{}
	for _, file := range files {
		if !d.isYoung(d.dates.ofPython(c.index(), file)) {
			old[file] = true
		}
	}
	if len(old) == 0 && len(files) > 0 {
		return nil, d.allHidden(project, slices.ContainsFunc(files, isDated))
	}
	return old, nil
}

// hideInIndex also turns the page back into HTML for a client that did not ask for JSON.
func (d *Decoder) hideInIndex(ctx context.Context, c *call, h http.Header, list protocols.JSON, m protocols.Upstream) ([]byte, error) {
	d.dates.notePython(c.index(), normalised(c.file()), list)
	var names []string
	for file := range list.Get("files").Items() {
		names = append(names, file.Get("filename").Text())
	}
	old, err := d.oldFiles(ctx, c, names, m)
	if err != nil {
		return nil, err
	}
	files, versions := kept(list.Get("files"), func(f protocols.JSON) bool { return old[f.Get("filename").Text()] }), map[string]bool{}
	for name := range old {
		release, _ := pythonRelease(name)
		versions[release.Version] = true
	}
	if !strings.Contains(c.Header.Get("Accept"), "json") {
		h.Set("Content-Type", "text/html; charset=utf-8")
		return asHTML(files), nil
	}
	return edited(list, func(member string, value protocols.JSON) protocols.JSON {
		switch member {
		case "files":
			return files
		case "versions":
			return kept(value, func(v protocols.JSON) bool { return versions[v.Text()] })
		}
		return value
	}), nil
}

// asHTML writes an index's files as PEP 503 has them.
func asHTML(files protocols.JSON) []byte {
	page := []byte("<!DOCTYPE html>\n<html><body>\n")
	for f := range files.Items() {
		link, attributes := f.Get("url").Text(), ""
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

// hideInHTML takes the links to young files out of an index that has no JSON form.
func (d *Decoder) hideInHTML(ctx context.Context, c *call, page []byte, m protocols.Upstream) ([]byte, error) {
	type piece struct{ text, file string } // file is set inside a link
	var pieces []piece
	var files []string
	file := ""
	for tokens := htmltokens.NewTokenizer(bytes.NewReader(page)); tokens.Next() != htmltokens.ErrorToken; {
		text, token := string(tokens.Raw()), tokens.Token()
		for _, attribute := range token.Attr {
			if token.Data != "a" || attribute.Key != "href" {
				continue
			}
			link, err := url.Parse(attribute.Val)
			if err == nil && pythonName().MatchString(path.Base(link.Path)) {
				file = path.Base(link.Path)
				files = append(files, file)
				d.dates.noteLink(c.index(), c.file(), attribute.Val)
			}
		}
		pieces = append(pieces, piece{text, file})
		if token.Type == htmltokens.EndTagToken && token.Data == "a" {
			file = ""
		}
	}
	old, err := d.oldFiles(ctx, c, files, m)
	var out []byte
	for _, p := range pieces {
		if p.file == "" || old[p.file] {
			out = append(out, p.text...)
		}
	}
	return out, err
}
