package forge

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"verbot/protocols"
)

// maskFunc returns the function that masks a value, or nil if the mode is empty.
func (t maskMode) maskFunc(seal protocols.SealLink) func(string) string {
	switch t {
	case maskToken:
		return func(string) string { return maskedValue }
	case maskURLCredential, maskWebhookURL:
		return func(link string) string { return maskURL(link, t == maskWebhookURL) }
	case maskDownloadLink:
		return func(link string) string { return seal(link, "token") }
	}
	return nil
}

// minSecretLength is the length from which a part of a URL is taken for a secret.
const minSecretLength = 20

var (
	userInfo    = protocols.LazyRegexp(`^(\w[\w+.-]*://)[^/?#]*@`)
	secretParam = protocols.LazyRegexp(`(?i)token|secret|key|pass|auth|sig|code|credential`)
)

// maskURL works on the text, since a forge stores URLs that no parser takes. A user with no password may be a token.
func maskURL(link string, inPath bool) string {
	if !strings.HasPrefix(link, "ssh://git@") {
		link = userInfo().ReplaceAllString(link, "${1}"+maskedValue+"@")
	}
	address, query, hasQuery := strings.Cut(link, "?")
	if inPath {
		segments := strings.Split(address, "/")
		for i := len("://"); i < len(segments); i++ { // after the scheme, an empty segment and the host
			if len(segments[i]) >= minSecretLength {
				segments[i] = maskedValue
			}
		}
		address = strings.Join(segments, "/")
	}
	if !hasQuery {
		return address
	}
	params := strings.Split(query, "&")
	for i, param := range params {
		name, value, hasValue := strings.Cut(param, "=")
		if !hasValue && len(name) >= minSecretLength {
			params[i] = maskedValue
		} else if len(value) >= minSecretLength || value != "" && secretParam().MatchString(name) {
			params[i] = name + "=" + maskedValue
		}
	}
	return address + "?" + strings.Join(params, "&")
}

// A jsonMasker changes some of the strings in a stream of JSON, and passes on every other byte as it is.
type jsonMasker struct {
	src *bufio.Reader
	// isJSONP is set if the JSON is the argument of a call. strict makes a syntax error fail the response; otherwise it means
	// that the body is not JSON.
	isJSONP, strict bool
	maskFuncFor     func(parent, name string) func(value string) string

	decoder *jsontext.Decoder
	pending bytes.Buffer // read by the decoder, and not yet passed on
	offset  int64        // of pending's first byte in the decoder's input
	names   []string     // the latest member of each open object, after two that are empty
	ready   bytes.Buffer
	rest    io.Reader // set once the JSON has ended
}

func newJSONMasker(src io.Reader, isJSONP, strict bool, maskFuncFor func(parent, name string) func(string) string) *jsonMasker {
	m := &jsonMasker{src: bufio.NewReader(src), isJSONP: isJSONP, strict: strict, maskFuncFor: maskFuncFor, names: []string{"", ""}}
	m.decoder = jsontext.NewDecoder(io.TeeReader(m.src, &m.pending), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	return m
}

var errBrokenJSON = errors.New("the response is not valid JSON, and so its tokens cannot be masked")

func (m *jsonMasker) Read(p []byte) (int, error) {
	if m.isJSONP {
		call, err := m.src.ReadBytes('(')
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		m.ready.Write(call)
		m.isJSONP = false
	}
	for m.rest == nil && m.ready.Len() < len(p) && (m.ready.Len() == 0 || m.decoder.StackDepth() > 0) {
		if err := m.next(); err != nil {
			return 0, err
		}
	}
	if m.ready.Len() > 0 || m.rest == nil {
		return m.ready.Read(p)
	}
	return m.rest.Read(p)
}

// next reads one token, and adds it to ready, masked if need be.
func (m *jsonMasker) next() error {
	token, err := m.decoder.ReadToken()
	if err != nil {
		return m.finish(err)
	}
	text := m.pending.Next(int(m.decoder.InputOffset() - m.offset)) // with the whitespace and punctuation before it
	m.offset += int64(len(text))
	last := len(m.names) - 1
	switch token.Kind() {
	case '{':
		m.names = append(m.names, "")
	case '}':
		m.names = m.names[:last]
	case '"':
		within, tokens := m.decoder.StackIndex(m.decoder.StackDepth())
		if within == '{' && tokens%2 == 1 {
			m.names[last] = token.String()
		} else if change := m.maskFuncFor(m.names[last-1], m.names[last]); change != nil {
			text = maskString(text, token.String(), change)
		}
	}
	m.ready.Write(text)
	if m.decoder.StackDepth() == 0 { // a client that reads lines needs the end of this one
		blanks := m.pending.Next(m.pending.Len() - len(bytes.TrimLeft(m.pending.Bytes(), " \t\r\n")))
		m.offset += int64(len(blanks))
		m.ready.Write(blanks)
	}
	return nil
}

// maskString returns text, which ends in a JSON string with a value, with that value changed.
func maskString(text []byte, value string, change func(string) string) []byte {
	changed := change(value)
	if value == "" || changed == value {
		return text
	}
	// The error only reports invalid UTF-8, which it replaces.
	quoted, _ := jsontext.AppendQuote(bytes.Clone(text[:bytes.IndexByte(text, '"')]), changed)
	return quoted
}

// finish lets what follows the JSON pass as it is.
func (m *jsonMasker) finish(err error) error {
	_, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !isSyntax && !errors.Is(err, io.EOF):
		return err
	case m.strict && m.decoder.StackDepth() > 0:
		return errBrokenJSON
	}
	m.rest = io.MultiReader(&m.pending, m.src)
	return nil
}
