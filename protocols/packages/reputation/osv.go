package reputation

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

const maxPages = 20 // of one query's response

var osvEcosystems = map[string]string{"npm": "npm", "pypi": "PyPI", "golang": "Go", "cargo": "crates.io", "maven": "Maven"}

// queryOSV asks about the one release of its batch. OSV's batched query returns only ids, which do not show what is malicious.
func (c *Checker) queryOSV(ctx context.Context, releases []Release) (map[Release]result, error) {
	finding, err := c.findInOSV(ctx, releases[0])
	a := result{Status: clean}
	if finding != "" {
		a = result{Status: malicious, Detail: finding}
	}
	return map[Release]result{releases[0]: a}, err
}

// findInOSV counts the OpenSSF's reports of malicious packages, and advisories of embedded malicious code (CWE-506).
// A vulnerability is no reason to refuse.
func (c *Checker) findInOSV(ctx context.Context, r Release) (string, error) {
	query := struct {
		Package   map[string]string `json:"package"`
		Version   string            `json:"version"`
		PageToken string            `json:"page_token,omitempty"`
	}{Package: map[string]string{"name": r.Name, "ecosystem": osvEcosystems[r.Kind]}, Version: r.Version}
	if r.Kind == "golang" {
		query.Version = strings.TrimPrefix(r.Version, "v")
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
		encoded, _ := json.Marshal(query) // it holds only strings
		d, err := c.request(ctx, http.MethodPost, "/v1/query", encoded)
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
		query.PageToken = page.Next
		if page.Next == "" {
			return "", nil
		}
	}
	return "", errUnreadable
}
