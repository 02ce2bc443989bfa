package protocols

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"mime/multipart"
	"strings"
)

// overrides returns the methods that a request asks to be taken for. Web frameworks honour these in a
// header, in the query or in a form, so a POST or even a GET can be a DELETE.
func overrides(r *Request) []string {
	var found []string
	for name, values := range r.Header {
		if isOverride(name) {
			for _, v := range values {
				found = append(found, strings.Split(v, ",")...)
			}
		}
	}
	found = append(found, formOverrides(r.Query)...)
	if len(r.Body) == 0 || !strings.EqualFold(r.Method, "POST") {
		return found
	}
	kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case strings.HasPrefix(kind, "multipart/"):
		return append(found, multipartOverrides(r.Body, params["boundary"])...)
	case strings.HasSuffix(kind, "json"):
		return append(found, jsonOverrides(r.Body)...)
	case kind == "" || kind == "application/x-www-form-urlencoded":
		return append(found, formOverrides(string(r.Body))...)
	}
	return found
}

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
		if name, value, _ := strings.Cut(field, "="); isOverride(unescape(strings.ReplaceAll(name, "+", " "))) {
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
