package packages

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"verbot/protocols"
	"verbot/protocols/packages/reputation"
)

// The settings that an objection names.
const (
	byAge   = "package-age"
	byCheck = "package-check"
)

// Screen refuses the download of a release that is too young or has a bad name, and has younger ones taken out
// of the lists that installers choose from.
func (d *Decoder) Screen(ctx context.Context, r *protocols.Request, m protocols.Upstream) (*protocols.Filter, error) {
	if d.MinAge == 0 && d.Check == nil || r.Method != http.MethodGet {
		return nil, nil
	}
	c := d.read(r)
	release := c.release()
	if release.Kind == "" && (c.fits("pypi") || d.dates.linking(c) != place{}) {
		release, _ = pythonRelease(c.file()) // an index may keep its source archives anywhere
	}
	by := byCheck
	if d.Check == nil {
		by = byAge
	}
	switch {
	case c.doubt != nil:
		return nil, &protocols.RefusalError{By: by, Reason: "it could not be checked, since " + c.doubt.Error()}
	case release.Kind == "" && d.MinAge > 0 && c.admin == "":
		return d.filter(ctx, c, m), nil
	case release.Kind == "":
	case release.Version == "":
		return nil, &protocols.RefusalError{By: by, Reason: "the file's name does not show its version, so it could not be checked"}
	default:
		return nil, d.vet(ctx, c, release, m)
	}
	return nil, nil
}

func (d *Decoder) vet(ctx context.Context, c *call, release reputation.Release, m protocols.Upstream) error {
	if d.MinAge > 0 && (release.Kind == "npm" || release.Kind == "pypi") {
		switch published, err := d.published(ctx, c, release, m); {
		case errors.Is(err, errPlainFile):
		case err != nil:
			return &protocols.RefusalError{
				By: byAge, Reason: fmt.Sprintf("the age of %s %s is not known: %v", release.Name, release.Version, err),
			}
		case d.isYoung(published):
			return &protocols.RefusalError{By: byAge,
				Reason: fmt.Sprintf("%s %s was published at %s, less than %s ago; choose an older version",
					release.Name, release.Version, published.UTC().Format(time.RFC3339), d.age())}
		}
	}
	if d.Check == nil {
		return nil
	}
	mayBePlainFile := release.Kind == "pypi" && !c.isSurelyPython()
	if why := d.Check(ctx, c.readings(release), mayBePlainFile); why != "" {
		return &protocols.RefusalError{By: byCheck, Reason: why}
	}
	return nil
}

// isYoung takes a version with no date for a young one.
func (d *Decoder) isYoung(published time.Time) bool {
	return published.IsZero() || time.Since(published) < d.MinAge
}

func (d *Decoder) age() string {
	if day := 24 * time.Hour; d.MinAge%day == 0 {
		return fmt.Sprintf("%dd", d.MinAge/day)
	}
	return strings.Replace(d.MinAge.String(), "m0s", "m", 1)
}

// filter is for a request that may be for a list of versions. What it is shows in the answer.
func (d *Decoder) filter(ctx context.Context, c *call, m protocols.Upstream) *protocols.Filter {
	if c.kind != "" && c.kind != "npm" && c.kind != "pypi" || slices.Contains(c.path, "@v") {
		return nil
	}
	accept := c.Header.Get("Accept")
	isIndex := len(c.path) >= 2 && strings.HasSuffix(c.path[len(c.path)-2], "simple") || strings.Contains(accept, "vnd.pypi.simple")
	return &protocols.Filter{
		Request: func(h http.Header) {
			// Only the full form of npm's list has dates, and only the JSON form of PyPI's. What is hidden changes
			// by the hour, so a copy that the client holds cannot be confirmed.
			switch {
			case isIndex:
				h.Set("Accept", simpleJSON+", text/html;q=0.1")
			case strings.Contains(accept, "vnd.npm.install"):
				h.Set("Accept", "application/json")
			case !strings.Contains(accept, "json"):
				return
			}
			for _, name := range []string{"If-None-Match", "If-Modified-Since", "Range"} {
				h.Del(name)
			}
		},
		Response: func(h http.Header) func([]byte) ([]byte, error) {
			kind := h.Get("Content-Type")
			if !strings.Contains(kind, "json") && !isIndex {
				return nil
			}
			return func(body []byte) ([]byte, error) {
				var kept []byte
				var err error
				if strings.Contains(kind, "json") {
					kept, err = d.hideInJSON(ctx, c, h, body, m)
				} else {
					kept, err = d.hideInHTML(ctx, c, body, m)
				}
				if len(kept) != len(body) {
					h.Del("Etag")
					h.Del("Last-Modified")
					h.Set("Cache-Control", "no-cache")
				}
				return kept, err
			}
		},
	}
}
