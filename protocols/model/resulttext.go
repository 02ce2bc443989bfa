package model

import (
	"bytes"
	"encoding/base64"
	"net/url"
	"strings"
)

// write appends the decoded text, on lines of its own.
func (p resultText) write(out *strings.Builder) error {
	switch {
	case p.encoding == asBase64:
		return writeBase64(out, p.text())
	case p.encoding == asDataURL:
		return writeDataURL(out, p.text())
	case p.startsWith('"'):
		writeLine(out, p.raw().Unquoted())
	case p.startsWith('{'), p.startsWith('['):
		for _, n := range p.doc.nodes[p.index+1 : p.node().next] {
			writeLine(out, n.name)
			writeLine(out, p.doc.text[n.start:n.end].Unquoted())
		}
	}
	return nil
}

func writeLine(out *strings.Builder, text []byte) {
	if len(text) > 0 && out.Len() > 0 {
		out.WriteByte('\n')
	}
	out.Write(text)
}

func writeDataURL(out *strings.Builder, link string) error {
	rest, isURL := strings.CutPrefix(link, "data:")
	mediaType, data, _ := strings.Cut(rest, ",")
	switch {
	case !isURL:
		return writeBase64(out, link)
	case isBinary(mediaType):
		return nil
	case strings.HasSuffix(mediaType, ";base64"):
		return writeBase64(out, data)
	default:
		text, err := url.PathUnescape(data)
		writeLine(out, []byte(text))
		return err
	}
}

var standardAlphabet = strings.NewReplacer("-", "+", "_", "/", "=", "")

func writeBase64(out *strings.Builder, encoded string) error {
	data, err := base64.RawStdEncoding.DecodeString(standardAlphabet.Replace(encoded))
	if !bytes.HasPrefix(data, []byte("%PDF-")) {
		writeLine(out, bytes.ToValidUTF8(data, []byte("\uFFFD")))
	}
	return err
}
