package swap

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"verbot/protocols"
)

const FormType, jsonType = "application/x-www-form-urlencoded", "application/json"

// A tokenMessage is the body of a request to a token endpoint, or of its reply: a form or a JSON object. It is always
// written anew, so the other side reads what verbot has read.
type tokenMessage struct {
	form   url.Values
	object map[string]json.RawMessage
}

func parseTokenMessage(mediaType string, body []byte) (m tokenMessage, err error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	switch {
	case mediaType == FormType:
		m.form, err = url.ParseQuery(string(body))
		if err != nil {
			return m, errors.New("its form is malformed")
		}
	case mediaType != jsonType && !strings.HasSuffix(mediaType, "+json"):
		return m, errors.New("its Content-Type is neither " + FormType + " nor " + jsonType)
	case !jsontext.Value(body).IsValid() || json.Unmarshal(body, &m.object) != nil || m.object == nil:
		return m, errors.New("its body is not a JSON object that names each member once")
	}
	return m, nil
}

func (m tokenMessage) names() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(m.form)), maps.Keys(m.object))
}

// get returns a field that is a string or a number, or "".
func (m tokenMessage) get(name string) string {
	if m.form != nil {
		return m.form.Get(name)
	}
	var text string
	if json.Unmarshal(m.object[name], &text) == nil {
		return text
	}
	var number json.Number
	_ = json.Unmarshal(m.object[name], &number) // any other type counts as absent
	return number.String()
}

// set gives a field a value, or removes it if that is "".
func (m tokenMessage) set(name, value string) {
	delete(m.form, name)
	delete(m.object, name)
	switch {
	case value == "":
	case m.form != nil:
		m.form.Set(name, value)
	default:
		m.object[name], _ = json.Marshal(value) // a string always marshals
	}
}

func (m tokenMessage) encode() (mediaType string, body []byte) {
	if m.form != nil {
		return FormType, []byte(m.form.Encode())
	}
	body, _ = json.Marshal(m.object) // its members have been parsed
	return jsonType, body
}

// secretName matches the names under which a reply may hold a credential besides those that RFC 6749 has.
var secretName = protocols.LazyRegexp(`(?i)(token|secret|key|password|credential|assertion|cookie|session|jwt|bearer|signature)s?$`)

func mayBeSecret(name, value string) bool {
	return secretName().MatchString(name) || IsJWT(value) || hasIssuer(value)
}

// dropSecrets removes each string that may be a credential, at any depth.
func (m tokenMessage) dropSecrets() {
	for name, values := range m.form {
		if mayBeSecret(name, "") || slices.ContainsFunc(values, func(v string) bool { return mayBeSecret(name, v) }) {
			delete(m.form, name)
		}
	}
	dropSecretMembers(m.object, "", 0)
}

func dropSecretMembers(object map[string]json.RawMessage, parent string, depth int) {
	for name, value := range object {
		under := name
		if secretName().MatchString(parent) {
			under = parent
		}
		object[name] = withoutSecrets(under, value, depth+1)
		if object[name] == nil {
			delete(object, name)
		}
	}
}

// withoutSecrets returns what may be kept of a value that has been parsed, or nil.
func withoutSecrets(name string, value json.RawMessage, depth int) json.RawMessage {
	const deepest = 8
	var (
		text   string
		list   []json.RawMessage
		object map[string]json.RawMessage
	)
	switch {
	case depth > deepest, json.Unmarshal(value, &text) == nil && mayBeSecret(name, text):
		return nil
	case value[0] == '[' && json.Unmarshal(value, &list) == nil:
		for i := range list {
			list[i] = withoutSecrets(name, list[i], depth+1)
		}
		value, _ = json.Marshal(slices.DeleteFunc(list, func(v json.RawMessage) bool { return v == nil }))
	case value[0] == '{' && json.Unmarshal(value, &object) == nil:
		dropSecretMembers(object, name, depth)
		value, _ = json.Marshal(object)
	}
	return value
}
