package swap

import (
	"bytes"
	"errors"
	"iter"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"verbot/protocols"
)

// Params yields the parameters of the query and of a form, where RFC 6750 also lets a token travel.
func Params(r *protocols.Request) iter.Seq2[string, string] {
	if strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), FormType) {
		return formFields(r.Query + "&" + string(r.Body))
	}
	return formFields(r.Query)
}

// formFields yields the parameters of a query or a form. Some servers also part them at a semicolon.
func formFields(form string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for field := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
			name, value, _ := strings.Cut(field, "=")
			if !yield(queryUnescape(name), queryUnescape(value)) {
				return
			}
		}
	}
}

// Param returns the value of the first parameter with a name, or "".
func Param(r *protocols.Request, name string) string {
	for given, value := range Params(r) {
		if given == name {
			return value
		}
	}
	return ""
}

// queryUnescape leaves a stray percent sign alone and decodes the rest, as most servers do.
func queryUnescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	s = strings.ReplaceAll(s, "+", " ")
	if plain := appendUnescaped(nil, []byte(s), nil); plain != nil {
		return string(plain)
	}
	return s
}

// A paramScanner finds the parameters of a body that arrives in pieces, in bounded memory. It reads leniently, since
// a body that a strict parser gives up on may still log in at some server.
type paramScanner interface {
	scan(piece []byte, last bool, found func(name, value string)) error
	location() paramLocation
}

func (*formScanner) location() paramLocation      { return inForm }
func (*multipartScanner) location() paramLocation { return inMultipart }
func (*jsonScanner) location() paramLocation      { return inJSON }

// maxParam is how much a scanner keeps of one name or value.
const maxParam = 4 << 10

func appendUpTo(kept, more []byte, limit int) []byte {
	return append(kept, more[:min(len(more), max(limit-len(kept), 0))]...)
}

// scannersFor returns a scanner for each way in which a server may read a request's body.
func scannersFor(r *protocols.Request) []paramScanner {
	types := slices.Clone(r.Header["Content-Type"])
	if types == nil {
		types = []string{""}
	}
	for name, value := range formFields(r.Query) {
		if name == "$ct" { // Google's override of the header
			types = append(types, value)
		}
	}
	var isForm, isJSON bool
	var boundaries []string
	for _, given := range types {
		kind, posts := strings.ToLower(strings.TrimSpace(given)), r.Method == http.MethodPost
		if strings.Contains(kind, FormType) || kind == "" && posts {
			isForm = true
		}
		// Many servers read JSON whatever its type is said to be. A PUT of another type is a file.
		if strings.Contains(kind, "json") || posts && (isForm || strings.HasPrefix(kind, "text/plain")) {
			isJSON = true
		}
		if strings.Contains(kind, "multipart/") {
			if _, params, _ := mime.ParseMediaType(given); params["boundary"] != "" {
				boundaries = append(boundaries, params["boundary"])
			}
			for _, match := range boundaryParam().FindAllStringSubmatch(given, maxBoundaries) {
				boundaries = append(boundaries, strings.TrimSpace(match[1]))
			}
		}
	}
	var scanners []paramScanner
	if isForm {
		scanners = append(scanners, &formScanner{})
	}
	if isJSON {
		scanners = append(scanners, &jsonScanner{})
	}
	boundaries = slices.Compact(boundaries)
	for _, boundary := range boundaries[:min(len(boundaries), maxBoundaries)] {
		scanners = append(scanners, &multipartScanner{delimiter: []byte("--" + boundary)})
	}
	return scanners
}

// A formScanner reads application/x-www-form-urlencoded.
type formScanner struct {
	name, value []byte
	inValue     bool
}

func (s *formScanner) scan(piece []byte, last bool, found func(name, value string)) error {
	for {
		end := bytes.IndexAny(piece, "&;")
		if end < 0 {
			break
		}
		s.add(piece[:end])
		s.flush(found)
		piece = piece[end+1:]
	}
	s.add(piece)
	if last {
		s.flush(found)
	}
	return nil
}

func (s *formScanner) add(text []byte) {
	if !s.inValue {
		var name []byte
		name, text, s.inValue = bytes.Cut(text, []byte("="))
		s.name = append(s.name, name...)
		s.name = s.name[max(len(s.name)-maxParam, 0):] // its end, since servers skip blanks before a name
	}
	s.value = appendUpTo(s.value, text, maxParam)
}

func (s *formScanner) flush(found func(name, value string)) {
	if s.inValue {
		found(queryUnescape(string(s.name)), queryUnescape(string(s.value)))
	}
	s.name, s.value, s.inValue = s.name[:0], s.value[:0], false
}

// A jsonScanner finds the members of a top-level object whose values are strings. A library's decoder would hold
// each string whole, and that of an npm publish is a tarball.
type jsonScanner struct {
	depth             int
	inString, escaped bool
	afterColon, done  bool
	text              []byte // the top-level string so far, as it is written
	name              string
}

func (s *jsonScanner) scan(piece []byte, _ bool, found func(name, value string)) error {
	for len(piece) > 0 && !s.done {
		if s.inString {
			piece = s.scanString(piece, found)
			continue
		}
		c := piece[0]
		piece = piece[1:]
		switch {
		case s.depth == 0 && c != '{':
			s.done = strings.IndexByte(" \t\r\n\xef\xbb\xbf", c) < 0 // blanks and a byte order mark
		case c == '"':
			s.inString, s.text = true, s.text[:0]
		case c == '{' || c == '[':
			s.depth++
		case c == '}' || c == ']':
			s.depth--
			s.done = s.depth == 0
		case s.depth == 1 && (c == ':' || c == ','):
			s.afterColon = c == ':'
		}
	}
	return nil
}

// scanString takes the next stretch of a string, and returns the rest of the piece.
func (s *jsonScanner) scanString(piece []byte, found func(name, value string)) []byte {
	end := 0
	if !s.escaped {
		end = bytes.IndexAny(piece, `"\`)
	}
	if end < 0 {
		s.keep(piece)
		return nil
	}
	if s.escaped || piece[end] == '\\' {
		s.escaped = !s.escaped
		s.keep(piece[:end+1])
		return piece[end+1:]
	}
	s.keep(piece[:end])
	s.inString = false
	if s.depth == 1 {
		text, _ := jsontext.AppendUnquote(nil, `"`+string(s.text)+`"`) // it returns what precedes an error
		if s.afterColon {
			found(s.name, string(text))
		}
		s.name = string(text)
	}
	return piece[end+1:]
}

func (s *jsonScanner) keep(text []byte) {
	if s.depth == 1 {
		s.text = appendUpTo(s.text, text, maxParam)
	}
}

const (
	maxBoundaries = 4
	// maxPartStart is how much is kept of a part: more than servers take for its header, and the start of its value.
	maxPartStart = 64 << 10
)

var (
	boundaryParam = protocols.LazyRegexp(`(?i)boundary\s*=\s*"?([^";,]+)`)
	partName      = protocols.LazyRegexp(`(?i)[;:\s]name(?:\*\d*\*?)?\s*=\s*(?:[\w-]+'[\w-]*')?("(?:[^"\\]|\\.)*"|[^;\s]+)`)
	partHeaderEnd = protocols.LazyRegexp(`\n\r?\n`)
)

// A multipartScanner reads multipart/form-data.
type multipartScanner struct {
	delimiter []byte
	pending   []byte // which may end in the start of a delimiter
	part      []byte
	started   bool // the preamble is over
}

func (s *multipartScanner) scan(piece []byte, last bool, found func(name, value string)) error {
	s.pending = append(s.pending, piece...)
	rest := s.pending
	for {
		before, after, ok := bytes.Cut(rest, s.delimiter)
		if !ok {
			break
		}
		s.part = appendUpTo(s.part, before, maxPartStart)
		rest = after
		if len(s.part) > 0 && len(s.part) < maxPartStart && s.part[len(s.part)-1] != '\n' {
			s.part = append(s.part, s.delimiter...) // only at the start of a line is it one
			continue
		}
		if err := s.flush(found); err != nil {
			return err
		}
		s.started = true
	}
	settled := len(rest)
	if !last {
		settled = max(len(rest)-len(s.delimiter), 0)
	}
	s.part = appendUpTo(s.part, rest[:settled], maxPartStart)
	s.pending = append(s.pending[:0], rest[settled:]...)
	if last {
		return s.flush(found)
	}
	return nil
}

var errPartHeader = errors.New("a part of the multipart body could hide another credential, since its header does not end within 64 KiB")

func (s *multipartScanner) flush(found func(name, value string)) error {
	part := s.part
	s.part = s.part[:0]
	end := partHeaderEnd().FindIndex(part)
	if end == nil {
		if s.started && bytes.ContainsRune(part, ':') {
			return errPartHeader
		}
		return nil
	}
	value := bytes.TrimSpace(part[end[1]:])
	for _, match := range partName().FindAllSubmatch(part[:end[0]], -1) {
		found(queryUnescape(strings.Trim(string(match[1]), `"`)), string(value[:min(len(value), maxParam)]))
	}
	return nil
}
