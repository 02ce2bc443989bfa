package reputation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// socketQuery has Socket wait a while for the scans that it starts, and name each release that it has no result for.
const socketQuery = "?alerts=true&purlErrors=true&poll=true&timeoutSec=10"

// A socketLine is one of a release's files, or else an error or a summary.
type socketLine struct {
	LineType string `json:"_type"`
	Value    struct{ InputPurl, Error string }

	InputPurl, Type, Namespace, Name, Version string
	Alerts                                    []struct {
		Type  string
		Props struct{ Note json.RawMessage }
	}
}

// querySocket returns a result for each release. Only the alert for known malware makes one malicious.
func (c *Checker) querySocket(ctx context.Context, releases []Release) (map[Release]result, error) {
	var components []map[string]string
	for _, r := range releases {
		components = append(components, map[string]string{"purl": purlOf(r)})
	}
	body, _ := json.Marshal(map[string][]map[string]string{"components": components}) // it holds only strings
	d, err := c.request(ctx, http.MethodPost, c.socketPath(ctx), body)
	if err != nil {
		return nil, err
	}

	return readSocketResults(d, releases)
}

// readSocketResults returns the worst of each release's lines. A release that has none is unknown.
func readSocketResults(d *json.Decoder, releases []Release) (map[Release]result, error) {
	byPurl := map[string]result{}
	for _, r := range releases {
		byPurl[unescapePurl(purlOf(r))] = result{}
	}
	for {
		var line socketLine
		err := d.Decode(&line)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, errUnreadable
		}
		if line.LineType == "summary" {
			continue
		}
		purl := unescapePurl(line.purl())
		a := line.result()
		if len(releases) == 1 { // however Socket spells it
			purl = unescapePurl(purlOf(releases[0]))
		}
		earlier, wasAsked := byPurl[purl]
		if !wasAsked && a.Status != clean && a.Status != unknown { // it could be the finding for any of them
			return nil, errUnreadable
		}
		if wasAsked {
			byPurl[purl] = worse(earlier, a)
		}
	}
	results := map[Release]result{}
	for _, r := range releases {
		results[r] = cmp.Or(byPurl[unescapePurl(purlOf(r))], result{Status: unknown})
	}
	return results, nil
}

// socketPath returns where to ask. The deprecated endpoint is the only one that needs no organization, so it serves
// a key or a gateway that does not list any.
func (c *Checker) socketPath(ctx context.Context) string {
	if c.Organization == "" && c.foundOrganization == "" {
		c.foundOrganization = c.findOrganization(ctx)
	}
	slug := cmp.Or(c.Organization, c.foundOrganization)
	if slug == "" {
		return "/v0/purl?alerts=true"
	}
	return "/v0/orgs/" + url.PathEscape(slug) + "/purl" + socketQuery
}

// findOrganization returns the slug of one of the key's organizations, or "". What is malware is the same in each.
func (c *Checker) findOrganization(ctx context.Context) string {
	d, err := c.request(ctx, http.MethodGet, "/v0/organizations", nil)
	if err != nil { // if the service is down, the query itself reports that
		return ""
	}
	var response struct {
		Organizations map[string]struct{ Slug string }
	}
	if d.Decode(&response) != nil || len(response.Organizations) == 0 {
		return ""
	}
	var slugs []string
	for _, o := range response.Organizations {
		slugs = append(slugs, o.Slug)
	}
	return slices.Min(slugs)
}

func purlOf(r Release) string {
	name := strings.NewReplacer("@", "%40", "%2F", "/", ":", "/").Replace(url.PathEscape(r.Name))
	return "pkg:" + r.Kind + "/" + name + "@" + url.QueryEscape(r.Version)
}

func unescapePurl(purl string) string {
	plain, _ := url.PathUnescape(purl) // one that is malformed stays as it is
	return cmp.Or(plain, purl)
}

// purl returns the package URL that a line is about, or "".
func (l socketLine) purl() string {
	input := cmp.Or(l.InputPurl, l.Value.InputPurl)
	if input != "" || l.Name == "" {
		return input
	}
	return purlOf(Release{Kind: l.Type, Name: strings.TrimPrefix(l.Namespace+"/"+l.Name, "/"), Version: l.Version})
}

func (l socketLine) result() result {
	if l.LineType != "" {
		letters := strings.NewReplacer(" ", "", "_", "").Replace(strings.ToLower(l.Value.Error))
		if strings.Contains(letters, "notfound") {
			return result{Status: unknown}
		}
		return result{Status: failed, Detail: "it reported an error, or ran out of time for its scan"}
	}
	a := result{Status: clean}
	for _, alert := range l.Alerts {
		switch alert.Type {
		case "malware":
			a = worse(a, result{Status: malicious, Detail: strings.TrimSpace("malware " + string(alert.Props.Note))})
		case "pendingScan":
			a = worse(a, result{Status: unscanned})
		case "notFound":
			a = worse(a, result{Status: unknown})
		}
	}
	return a
}

// worse returns the more severe of two results for one release.
func worse(a, b result) result {
	order := []status{clean, unknown, failed, unscanned, malicious}
	if slices.Index(order, b.Status) > slices.Index(order, a.Status) {
		return b
	}
	return a
}
