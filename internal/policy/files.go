package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
)

// A fileReader splits a policy's files into statements, within the size limits, and records which files it has looked at.
type fileReader struct {
	*problemList
	policy      *Policy
	onStatement func(statement) *Problem
	// mainText, if set, stands in for the file at mainPath.
	mainPath, mainText string
	// inBase says that the base rules are being read.
	inBase bool

	// lines and bytes count a file or a preset each time that it is read.
	lines, bytes int
	// includeStack has the files being read, the outermost first.
	includeStack []string
}

// watch records a file that the policy depends on, and reports whether it may exist.
func (f *fileReader) watch(path string) bool {
	path, _ = filepath.Abs(path)
	f.policy.stamps[path] = stampOf(path)
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readText returns a file's text, and records the file as part of the policy.
func (f *fileReader) readText(path string) (string, error) {
	if f.mainText != "" && path == f.mainPath {
		return f.mainText, nil
	}
	f.watch(path)
	data, err := home.ReadRegular(os.OpenFile, path, maxFileSize)
	if err != nil {
		return "", err
	}
	f.bytes += len(data)
	if f.bytes > maxFileSize {
		return "", fmt.Errorf("with it, the policy's files pass the limit of %d MiB in all", maxFileSize>>20)
	}
	content, err := text.Decode(data)
	if err == nil && !f.inBase {
		absolute, _ := filepath.Abs(path)
		f.policy.files = append(f.policy.files, policyFile{absolute, content})
	}
	return content, err
}

// readFile parses a policy file. from is the include statement, if there is one.
func (f *fileReader) readFile(path string, from position) {
	absolute, _ := filepath.Abs(path)
	resolved := hostpath.Real(absolute)
	if slices.Contains(f.includeStack, resolved) {
		f.fail(problemAt(from, "%s includes itself", path))
		return
	}
	if len(f.includeStack) > maxNesting {
		f.fail(problemAt(from, "includes are nested deeper than the limit of 1,000 levels"))
		return
	}
	content, err := f.readText(path)
	if err != nil {
		f.fail(problemAt(from, "the policy %s cannot be read: %v", path, err))
		return
	}
	f.includeStack = append(f.includeStack, resolved)
	f.parse(path, filepath.Dir(path), content)
	f.includeStack = f.includeStack[:len(f.includeStack)-1]
}

func (f *fileReader) parse(name, dir, content string) {
	at, empty := position{file: name, column: 1}, true
	for line := range strings.Lines(content) {
		at.line++
		if len(f.errors) >= maxProblems || f.lines > maxLines || f.bytes > maxFileSize {
			return
		}
		if err := f.countLine(line, at); err != nil {
			f.fail(err)
			return
		}
		words, err := splitWords(strings.TrimSuffix(line, "\n"), at)
		if len(words) > 0 {
			err = f.onStatement(statement{words: words, dir: dir, included: len(f.includeStack) > 1})
		}
		f.fail(err)
		empty = empty && words == nil && err == nil
	}
	if empty {
		f.fail(problemAt(position{name, 1, 1}, `the policy is empty; to refuse everything, write "default deny"`))
	}
}

// countLine checks the next line against the limits.
func (f *fileReader) countLine(line string, at position) *Problem {
	f.lines++
	if f.lines > maxLines {
		return problemAt(at, "the policy is longer than the limit of 100,000 lines, with those of its includes and presets")
	}
	if len(line) > maxLineSize {
		return problemAt(at, "this line is longer than the limit of %d KiB", maxLineSize>>10)
	}
	return nil
}

func (f *fileReader) parseInclude(s statement) *Problem {
	if err := s.checkArgCount(1, 1, "include FILE"); err != nil {
		return err
	}
	f.readFile(s.resolvePath(s.words[1].text), s.words[1].at)
	return nil
}
