package awsprofile

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"strings"
	"syscall"
	"unicode"

	"verbot/internal/host/home"
)

// The AWS CLI reads its files with Python's configparser. This parser follows it, which the Go SDK's does not. It tolerates
// mistakes that stop the CLI but have one obvious meaning, such as a setting that is given twice.

const maxFileSize = 16 << 20

// A setting is a name's value in a section.
type setting struct {
	value string
	// continuation has the indented lines that follow, which continue the value or, if that is empty, form a nested block.
	continuation []string
	// path and line are where the setting stands.
	path string
	line int
}

// A section has settings by their names, in lower case.
type section map[string]*setting

type namedSection struct {
	header string
	section
}

// An iniFile is one shared file.
type iniFile struct {
	sections []namedSection // in the file's order
	// withoutKeys is the file's text without the lines that hold keys.
	withoutKeys string
}

// readINI treats a missing file as empty. Like the CLI, it does the same with anything but a regular file, such as /dev/null,
// or the folder that Docker makes when it is told to mount a missing file.
func readINI(path string) (iniFile, error) {
	info, err := os.Stat(path)
	if errors.Is(err, syscall.ENOTDIR) || err == nil && !info.Mode().IsRegular() {
		return iniFile{}, nil
	}
	content, err := home.ReadText(os.OpenFile, path, maxFileSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return iniFile{}, fmt.Errorf("%s: %w", path, err)
	}
	return parseINI(path, content), nil
}

func parseINI(path, content string) iniFile {
	var (
		file       iniFile
		summary    strings.Builder
		current    = section{} // what stands before the first header belongs to none
		last       *setting
		lastIndent int
		inKey      bool
		number     int
	)
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)) {
		number++
		line = strings.TrimSuffix(line, "\n")
		text := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeftFunc(line, unicode.IsSpace))
		isKey := strings.HasPrefix(strings.ToLower(strings.TrimLeft(text, " \t#;")), "aws_")
		separator := strings.IndexAny(text, "=:")
		switch {
		case text == "" || text[0] == '#' || text[0] == ';':
		case last != nil && indent > lastIndent:
			last.continuation = append(last.continuation, text)
			isKey = inKey
		case text[0] == '[':
			current = file.startSection(text)
			last = nil
		case separator > 0:
			last = &setting{value: strings.TrimSpace(text[separator+1:]), path: path, line: number}
			lastIndent = indent
			inKey = isKey
			current[strings.ToLower(strings.TrimSpace(text[:separator]))] = last
		}
		if !isKey {
			summary.WriteString(line + "\n")
		}
	}
	file.withoutKeys = summary.String()
	file.inheritDefaults()
	return file
}

// startSection returns the section that a header starts. The settings under a broken header belong to no profile.
func (f *iniFile) startSection(line string) section {
	header, _, closed := strings.Cut(line[1:], "]")
	if !closed {
		return section{}
	}
	header = strings.TrimSpace(header)
	if s := f.section(header); s != nil {
		return s
	}
	f.sections = append(f.sections, namedSection{header, section{}})
	return f.section(header)
}

func (f *iniFile) section(header string) section {
	for _, s := range f.sections {
		if s.header == header {
			return s.section
		}
	}
	return nil
}

// inheritDefaults gives every section the settings of [DEFAULT], which is configparser's own and not the profile "default".
func (f *iniFile) inheritDefaults() {
	defaults := f.section("DEFAULT")
	if defaults == nil {
		return
	}
	var sections []namedSection
	for _, s := range f.sections {
		if s.header != "DEFAULT" {
			merged := maps.Clone(defaults)
			maps.Copy(merged, s.section)
			sections = append(sections, namedSection{s.header, merged})
		}
	}
	f.sections = sections
}

var trailingComment = regexp.MustCompile(`\s[#;].*`)

// cleanValue drops a comment after a value, and quotes around it. No region, key, ARN or URL holds either.
func cleanValue(value string) string {
	value = strings.TrimSpace(trailingComment.ReplaceAllString(value, ""))
	if len(value) >= 2 && value[0] == value[len(value)-1] && (value[0] == '"' || value[0] == '\'') {
		return value[1 : len(value)-1]
	}
	return value
}

func (s section) get(name string) string {
	if s[name] == nil {
		return ""
	}
	return cleanValue(s[name].value)
}

// nested returns a value of the block under a setting.
func (s *setting) nested(name string) (value string) {
	for _, line := range s.continuation {
		if given, text, _ := strings.Cut(line, "="); strings.TrimSpace(given) == name {
			value = cleanValue(text)
		}
	}
	return value
}

// checkSingleLines reports a setting that has swallowed the next line, as it does in the CLI.
func (s section) checkSingleLines(names ...string) error {
	for _, name := range names {
		if v := s[name]; v != nil && v.continuation != nil {
			return fmt.Errorf("%s:%d: the line after %s is indented further, and so continues its value; indent both alike",
				v.path, v.line, name)
		}
	}
	return nil
}
