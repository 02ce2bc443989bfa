package protocols

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"slices"
	"strings"
)

// Overridden reports whether a request's header or query asks a gateway to take it for another method.
func (r *Request) Overridden() bool {
	return slices.ContainsFunc(headOverrides(r), func(m string) bool { return !strings.EqualFold(strings.TrimSpace(m), r.Method) })
}

// MethodInDoubt reports whether some server could take the request for another method than Method,
// by its letter case, its head or its body.
func (r *Request) MethodInDoubt() bool { return !slices.Equal(methodsOf(r), []string{r.Method}) }

// methodsOf returns each method that a server may take a request to have, its own first. One that is not known is "".
func methodsOf(r *Request) []string {
	all := []string{strings.ToUpper(r.Method)}
	for _, given := range overrides(r) {
		method := strings.ToUpper(strings.TrimSpace(given))
		if method == "" {
			continue
		}
		if _, known := methods[method]; !known {
			method = ""
		}
		if !slices.Contains(all, method) {
			all = append(all, method)
		}
	}
	return all
}

func headOverrides(r *Request) []string {
	var found []string
	for name, values := range r.Header {
		if isOverride(name) {
			for _, v := range values {
				found = append(found, strings.Split(v, ",")...)
			}
		}
	}
	return append(found, formOverrides(r.Query)...)
}

// overrides returns the methods that a request asks to be taken for. Web frameworks honour these in a
// header, in the query or in a form, so a POST or even a GET can be a DELETE.
func overrides(r *Request) []string {
	found := headOverrides(r)
	if len(r.Body) == 0 {
		return found
	}
	switch formOf(r) {
	case multipartForm:
		_, params, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
		if err != nil && MayOverride(r, r.Body) {
			return append(found, "?") // a server may still find the parts
		}
		return append(found, multipartOverrides(r.Body, params["boundary"])...)
	case jsonForm:
		return append(found, jsonOverrides(r.Body)...)
	case plainForm:
		return append(found, formOverrides(string(r.Body))...)
	default:
		return found
	}
}

// A formKind is the kind of body in which a framework looks for a method.
type formKind uint8

const (
	noForm formKind = iota
	plainForm
	multipartForm
	jsonForm
)

func formOf(r *Request) formKind {
	switch kind := MediaType(r.Header); {
	case !strings.EqualFold(r.Method, "POST"):
		return noForm
	case strings.HasPrefix(kind, "multipart/"):
		return multipartForm
	case strings.HasSuffix(kind, "json"):
		return jsonForm
	case kind == "" || strings.HasPrefix(kind, "application/x-www-form-urlencoded"):
		return plainForm
	}
	return noForm
}

// MayOverride reports whether a stretch of a request's body looks as if it names another method.
// It is for the part of a body that streams, and so cannot be parsed.
func MayOverride(r *Request, stretch []byte) bool {
	switch formOf(r) {
	case plainForm:
		return formOverrides(string(stretch)) != nil
	case multipartForm:
		return methodPart().Match(stretch)
	case jsonForm:
		return bytes.Contains(stretch, []byte(`"_method"`))
	default:
		return false
	}
}

var methodPart = LazyRegexp(`;\s*(?i:name)="?[_.]method["\r\n;]`)

// isOverride ignores the punctuation that gateways rewrite: CGI reads "-" as "_", and PHP reads "." so too.
func isOverride(name string) bool {
	if len(name) < len("_method") || len(name) > 32 {
		return false
	}
	switch punctuation.Replace(strings.ToLower(strings.TrimLeft(name, " "))) {
	case "-method", "x-http-method-override", "x-http-method", "x-method-override", "$httpmethod":
		return true
	}
	return false
}

var punctuation = strings.NewReplacer("_", "-", ".", "-")

func formOverrides(form string) []string {
	var found []string
	for field := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, assigned := strings.Cut(field, "=")
		if assigned && len(name) < 100 && isOverride(unescape(strings.ReplaceAll(name, "+", " "))) {
			found = append(found, unescape(value))
		}
	}
	return found
}

func multipartOverrides(body []byte, boundary string) []string {
	var found []string
	for parts := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := parts.NextPart()
		if err != nil {
			return found
		}
		if isOverride(part.FormName()) {
			value, _ := io.ReadAll(io.LimitReader(part, 64)) // a value cut short is no method, and so unknown
			found = append(found, string(value))
		}
	}
}

// jsonOverrides reads the top-level "_method" that Laravel honours.
func jsonOverrides(body []byte) []string {
	if !bytes.Contains(body, []byte(`"_method"`)) && !bytes.Contains(body, []byte(`\u00`)) {
		return nil
	}
	var found []string
	d := json.NewDecoder(bytes.NewReader(body))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil
	}
	for d.More() {
		var value json.RawMessage
		key, err := d.Token()
		if err != nil || d.Decode(&value) != nil {
			break
		}
		if method := ""; key == "_method" && json.Unmarshal(value, &method) == nil {
			found = append(found, method)
		}
	}
	return found
}
