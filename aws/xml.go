package aws

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"strings"

	"verbot/protocols"
)

var errXML = errors.New("its body is not plain XML")

// xmlElementTexts returns the text of each element of the body that has a name. Such an element may hold nothing but text.
func (c *apiRequest) xmlElementTexts(name string) (texts []string, err error) {
	if err := c.CheckBody(); err != nil {
		return nil, err
	}
	d := xml.NewDecoder(bytes.NewReader(c.Body))
	var (
		inside bool
		depth  int
		text   strings.Builder // CDATA sections can cut it into millions of pieces
	)
	for {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return texts, nil
		}
		if err != nil {
			return nil, errXML
		}
		switch token := token.(type) {
		case xml.StartElement:
			if inside {
				return nil, errXML
			}
			if depth == protocols.MaxNesting {
				return nil, protocols.ErrNesting
			}
			depth++
			inside = strings.EqualFold(token.Name.Local, name)
		case xml.CharData:
			if inside {
				text.Write(token)
			}
		case xml.EndElement:
			if inside {
				texts = append(texts, text.String())
				text.Reset()
			}
			depth--
			inside = false
		case xml.Directive: // it could define entities
			return nil, errXML
		default: // a comment or an instruction, at which some servers end a text
			if inside {
				return nil, errXML
			}
		}
	}
}
