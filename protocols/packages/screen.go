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

// The settings that a refusal names.
const (
	ageSetting   = "package-age"
	checkSetting = "package-check"
)

// Screen refuses the download of a release that is too new or is reported as malicious. It also removes versions that are too
// new from the lists that installers choose from.
func (d *Decoder) Screen(ctx context.Context, r *protocols.Request, upstream protocols.Upstream) (*protocols.Filter, error) {
	if d.MinAge == 0 && d.Check == nil || r.Method != http.MethodGet {
		return nil, nil
	}
	c := d.parseRequest(r)
	release := c.release()
	if release.Kind == "" && (c.mayBeEcosystem("pypi") || d.dates.indexLinkingTo(c) != location{}) {
		release, _ = pythonRelease(c.fileName()) // an index may keep its source archives anywhere
	}
	setting := checkSetting
	if d.Check == nil {
		setting = ageSetting
	}
	switch {
	case c.ambiguity != nil:
		return nil, &protocols.RefusalError{By: setting, Reason: "it could not be checked, since " + c.ambiguity.Error()}
	case release.Kind == "" && d.MinAge > 0 && c.managerAPI == "":
		return d.versionListFilter(ctx, c, upstream), nil
	case release.Kind == "":
	case release.Version == "":
		return nil, &protocols.RefusalError{By: setting, Reason: "the file's name does not show its version, so it could not be checked"}
	default:
		return nil, d.checkRelease(ctx, c, release, upstream)
	}
	return nil, nil
}

func (d *Decoder) checkRelease(ctx context.Context, c *registryRequest, release reputation.Release, upstream protocols.Upstream) error {
	if d.MinAge > 0 && (release.Kind == "npm" || release.Kind == "pypi") {
		published, err := d.publishTime(ctx, c, release, upstream)
		switch {
		case errors.Is(err, errPlainFile):
		case err != nil:
			return &protocols.RefusalError{
				By: ageSetting, Reason: fmt.Sprintf("the age of %s %s is not known: %v", release.Name, release.Version, err),
			}
		case d.isTooNew(published):
			reason := fmt.Sprintf("%s %s was published at %s, less than %s ago; choose an older version",
				release.Name, release.Version, published.UTC().Format(time.RFC3339), d.minAgeText())
			return &protocols.RefusalError{By: ageSetting, Reason: reason}
		}
	}
	if d.Check == nil {
		return nil
	}
	mayBePlainFile := release.Kind == "pypi" && !c.isSurelyPython()
	if why := d.Check(ctx, c.possibleReleases(release), mayBePlainFile); why != "" {
		return &protocols.RefusalError{By: checkSetting, Reason: why}
	}
	return nil
}

// isTooNew also holds for a version with no date.
func (d *Decoder) isTooNew(published time.Time) bool {
	return published.IsZero() || time.Since(published) < d.MinAge
}

func (d *Decoder) minAgeText() string {
	if day := 24 * time.Hour; d.MinAge%day == 0 {
		return fmt.Sprintf("%dd", d.MinAge/day)
	}
	return strings.Replace(d.MinAge.String(), "m0s", "m", 1)
}

// versionListFilter returns the filter for a request that may be for a list of versions. Only the response shows whether it is.
func (d *Decoder) versionListFilter(ctx context.Context, c *registryRequest, upstream protocols.Upstream) *protocols.Filter {
	if c.ecosystem != "" && c.ecosystem != "npm" && c.ecosystem != "pypi" || slices.Contains(c.path, "@v") {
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
					kept, err = d.hideInJSON(ctx, c, h, body, upstream)
				} else {
					kept, err = d.hideInHTML(ctx, c, body, upstream)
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
