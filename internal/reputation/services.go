package reputation

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"slices"
	"strings"

	"verbot/internal/protocols/packages"
)

const maxPages = 20 // of OSV's answer

var errUnreadable = errors.New("its answer could not be read")

var osvEcosystems = map[string]string{"npm": "npm", "pypi": "PyPI", "golang": "Go", "cargo": "crates.io", "maven": "Maven"}

// askOSV counts the OpenSSF's reports of malicious packages, and advisories of embedded malicious code (CWE-506).
// A vulnerability is no reason to refuse.
func (c *Checker) askOSV(ctx context.Context, r packages.Release) (string, error) {
	question := struct {
		Package   map[string]string `json:"package"`
		Version   string            `json:"version"`
		PageToken string            `json:"page_token,omitempty"`
	}{Package: map[string]string{"name": r.Name, "ecosystem": osvEcosystems[r.Kind]}, Version: r.Version}
	if r.Kind == "golang" {
		question.Version = strings.TrimPrefix(r.Version, "v")
	}
	for range maxPages {
		var page *struct {
			Vulns []struct {
				ID, Summary, Withdrawn string
				Aliases                []string
				Specific               struct {
					CWEs []string `json:"cwe_ids"`
				} `json:"database_specific"`
			}
			Next string `json:"next_page_token"`
		}
		encoded, _ := json.Marshal(question) // it holds only strings
		d, err := c.post(ctx, "/v1/query", encoded)
		if err != nil {
			return "", err
		}
		if d.Decode(&page) != nil || page == nil {
			return "", errUnreadable
		}
		for _, v := range page.Vulns {
			isReport := slices.ContainsFunc(append(v.Aliases, v.ID), func(id string) bool { return strings.HasPrefix(id, "MAL-") })
			if v.Withdrawn == "" && (isReport || slices.Contains(v.Specific.CWEs, "CWE-506")) {
				return strings.TrimSpace(v.ID + " " + v.Summary), nil
			}
		}
		question.PageToken = page.Next
		if page.Next == "" {
			return "", nil
		}
	}
	return "", errUnreadable
}

// askSocket counts the alert for known malware. The answer has a line for each of the release's files, and none
// for a package that Socket does not know, such as a private one.
func (c *Checker) askSocket(ctx context.Context, r packages.Release) (string, error) {
	name := strings.NewReplacer("@", "%40", "%2F", "/", ":", "/").Replace(url.PathEscape(r.Name))
	question, _ := json.Marshal(map[string][]map[string]string{"components": {{"purl": "pkg:" + r.Kind + "/" + name + "@" + url.QueryEscape(r.Version)}}})
	d, err := c.post(ctx, "/v0/purl?alerts=true", question)
	if err != nil {
		return "", err
	}
	for {
		var artifact struct {
			Alerts []struct {
				Type  string
				Props struct{ Note json.RawMessage }
			}
		}
		if err := d.Decode(&artifact); errors.Is(err, io.EOF) {
			return "", nil
		} else if err != nil {
			return "", errUnreadable
		}
		for _, alert := range artifact.Alerts {
			if alert.Type == "malware" {
				return strings.TrimSpace("malware " + string(alert.Props.Note)), nil
			}
		}
	}
}
