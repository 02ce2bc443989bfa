package aws

import (
	"cmp"
	"errors"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
)

var errWrongRoute = errors.New("its method and path are not those of its protocol")

// matchByName returns the operation with this name in each service that pick accepts.
func (c *apiRequest) matchByName(name string, pick func(*service) bool) (found []operationMatch) {
	for _, s := range c.services {
		if !pick(s) {
			continue
		}
		c.operationName = name
		if op := s.operations().byName[name]; op != nil {
			found = append(found, operationMatch{operation: op})
		}
	}
	return found
}

// matchTarget returns the operation of a JSON or CBOR request.
func (c *apiRequest) matchTarget() ([]operationMatch, error) {
	target, name := "", ""
	path := protocols.SplitPath(c.Path)
	header := c.Header.Get("X-Amz-Target")
	if c.wire == cborWire && len(path) == 4 && path[0] == "service" && path[2] == "operation" {
		target, name = path[1], path[3]
	} else if c.wire == jsonWire && c.Path == "/" && c.Header["Smithy-Protocol"] == nil {
		dot := strings.LastIndexByte(header, '.')
		target = header[:max(dot, 0)]
		name = header[dot+1:]
	}
	switch {
	case c.Method != http.MethodPost || target == "" || strings.ContainsAny(target, ", "):
		return nil, errWrongRoute
	case c.mediaType != "" && !strings.Contains(c.mediaType, "json") && !strings.Contains(c.mediaType, "cbor"):
		return nil, errors.New("its content type is not that of its protocol")
	}
	target = target[strings.LastIndexByte(target, '.')+1:] // without a namespace, which some SDKs send
	return c.matchByName(name, func(s *service) bool { return s.target == target || s.isUnlisted }), c.checkNoOtherOperation(&route{})
}

// formParams yields the parameters of the query and of the body. Unlike net/url, it has no limit on their number.
func (c *apiRequest) formParams() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, text := range []string{c.Query, string(c.Body)} {
			for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '&' }) {
				name, value, _ := strings.Cut(field, "=")
				name, nameErr := url.QueryUnescape(name)
				value, valueErr := url.QueryUnescape(value)
				if nameErr != nil || valueErr != nil || strings.Contains(field, ";") {
					name = ""
				}
				if !yield(name, value) {
					return
				}
			}
		}
	}
}

// matchQueryAction returns the operation of a query or EC2 request.
func (c *apiRequest) matchQueryAction() ([]operationMatch, error) {
	queuePath := c.services[0].name == "sqs" // older SDKs post to the queue's URL
	switch {
	case c.Method != http.MethodPost && c.Method != http.MethodGet, c.Path != "/" && !queuePath:
		return nil, errWrongRoute
	case c.Partial:
		return nil, protocols.ErrPartial
	case len(c.Body) > 0 && c.mediaType != formType && c.mediaType != "":
		return nil, errors.New("its body is not a form")
	}
	given := map[string]string{}
	for name, value := range c.formParams() {
		key := strings.ToLower(strings.TrimSpace(name))
		old, again := given[key]
		switch {
		case name == "":
			return nil, errors.New("servers differ in how they read its form")
		case key == "operation", key == "x-amz-target", key == "action" && (name != "Action" || again && old != value):
			return nil, errors.New("it names two operations")
		case key == "action", key == "version":
			given[key] = cmp.Or(old, value)
		}
	}
	// A server that does not decompress the body would read other parameters in it. SDKs compress only this operation.
	if c.Header["Content-Encoding"] != nil && given["action"] != "PutMetricData" {
		return nil, errors.New("it is compressed, which its service does not expect")
	}
	// Services may share a host and differ in version alone, and a client may have an older version than the table.
	versioned := slices.ContainsFunc(c.services, func(s *service) bool { return s.version == given["version"] })
	found := c.matchByName(given["action"], func(s *service) bool { return !versioned || s.version == given["version"] })
	for i := range found {
		if path := protocols.SplitPath(c.Path); len(path) > 0 {
			found[i].labels = path[len(path)-1:]
		}
	}
	return found, nil
}
