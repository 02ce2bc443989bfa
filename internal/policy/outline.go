package policy

import (
	"strings"

	"verbot/protocols"
)

// An outlineRule is a rule or a default in full, with the line of the main file that it comes from.
type outlineRule struct {
	text, source string
	mainLine     int
	base         bool
}

func (p *parser) addToOutline(s statement, text string) {
	p.policy.outline = append(p.policy.outline, outlineRule{text, s.source(), p.mainLine, p.files.inBase})
}

// An Outline is a policy's rules, grouped by the statements of its main file.
type Outline struct {
	Entries []Entry `json:"entries"`
	// Default is the verdict on unmatched traffic. DefaultLine is 0 unless the main file gives it.
	Default       string `json:"default"`
	DefaultLine   int    `json:"default_line"`
	DefaultSource string `json:"default_source"`
	Base          []Row  `json:"base"`
	// Text is the main file's, without the passwords of its URLs.
	Text string `json:"text"`
	// Protocols and Presets are those that a statement may name.
	Protocols []string `json:"protocols"`
	Presets   []string `json:"presets"`
}

// An Entry is a statement that adds rules.
type Entry struct {
	Line int `json:"line"`
	// Kind is rule, use or include.
	Kind    string `json:"kind"`
	Text    string `json:"text"`
	Comment string `json:"comment,omitempty"`
	Rows    []Row  `json:"rows"`
}

// A Row is a rule in its parts. A default has no protocol and no host.
type Row struct {
	Verdict  string `json:"verdict"`
	Protocol string `json:"protocol"`
	Host     string `json:"host"`
	List     string `json:"list"`
	On       string `json:"on"`
	Source   string `json:"source"`
}

func (r outlineRule) row() Row {
	if verdict, ok := strings.CutPrefix(r.text, "default "); ok {
		return Row{Verdict: verdict, Source: r.source}
	}
	head, on, _ := strings.Cut(r.text, " on ")
	parts := append(strings.SplitN(head, " ", 4), "")
	return Row{parts[0], parts[1], parts[2], parts[3], on, r.source}
}

// Outline returns the document's rules.
func (d *Document) Outline() Outline {
	o := Outline{
		Default: "deny", Text: withoutPasswords(d.content), Protocols: protocolWords(d.loader.Protocols),
		Presets: presetNames(d.loader.Protocols),
	}
	rows, defaultTop := map[int][]Row{}, 0
	for _, r := range d.Policy.outline {
		row := r.row()
		switch {
		case r.base:
			o.Base = append(o.Base, row)
		case row.Host == "":
			o.Default, o.DefaultSource, defaultTop = row.Verdict, row.Source, r.mainLine
		default:
			rows[r.mainLine] = append(rows[r.mainLine], row)
		}
	}
	for i, line := range d.lines {
		_, statement, comment := line.parts()
		e := Entry{Line: i + 1, Kind: line.kind(), Text: statement, Comment: strings.TrimSpace(comment), Rows: rows[i+1]}
		if line.addsRules() {
			o.Entries = append(o.Entries, e)
		} else if e.Kind == "default" && e.Line == defaultTop {
			o.DefaultLine = e.Line
		}
	}
	return o
}

var urlPassword = protocols.LazyRegexp(`([^\s:/@]:)(//[^\s:/@]*:)?[^\s/]+@`)

func withoutPasswords(content string) string {
	var out strings.Builder
	for line := range strings.Lines(content) {
		if !(rawLine{text: line}).addsRules() {
			line = urlPassword().ReplaceAllString(line, "$1$2***@")
		}
		out.WriteString(line)
	}
	return out.String()
}
