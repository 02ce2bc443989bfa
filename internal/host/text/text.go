// Package text reads files as people save them, and makes untrusted text safe to show.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
)

// Decode returns a file's text as UTF-8 with "\n" line ends. It reads UTF-8 and UTF-16, with or without a
// byte order mark, and takes anything else for Windows-1252.
func Decode(data []byte) (string, error) {
	data, err := EncodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return "", fmt.Errorf("it is not text in UTF-8 or UTF-16: %w", err)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it holds NUL bytes, so it is not text, or was cut short while being saved")
	}
	return lineEnds.Replace(strings.TrimPrefix(string(data), "\ufeff")), nil
}

// EncodingOf returns the encoding in which Decode reads a file. It treats a byte order mark as any other character.
func EncodingOf(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		return utf.UTF16(utf.LittleEndian, utf.IgnoreBOM)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0 && data[1] != 0:
		return utf.UTF16(utf.BigEndian, utf.IgnoreBOM)
	case !utf8.Valid(data):
		return charmap.Windows1252
	}
	return encoding.Nop
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Printable returns s as one line that cannot steer a terminal: control and formatting characters, and
// bytes that are not UTF-8, become Go escapes.
func Printable(s string) string {
	return escape(s, unicode.IsPrint)
}

// Lines is Printable for a text of several lines, which it joins with lineBreak.
func Lines(s, lineBreak string) string {
	lines := strings.Split(s, "\n")
	for i := range lines {
		lines[i] = Printable(lines[i])
	}
	return strings.Join(lines, lineBreak)
}

// ASCII is Printable for places that take nothing else, such as an HTTP header.
func ASCII(s string) string {
	return escape(s, func(r rune) bool { return ' ' <= r && r <= '~' })
}

func escape(s string, keep func(rune) bool) string {
	var out strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if keep(r) && r != utf8.RuneError {
			out.WriteString(s[:n])
		} else {
			quoted := strconv.QuoteToASCII(s[:n])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[n:]
	}
	return out.String()
}

// Truncate shortens s to about limit bytes, and marks the cut.
func Truncate(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit] + "..."
}

// ShellQuote returns s as one word of a POSIX shell.
func ShellQuote(s string) string {
	if s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%") == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
