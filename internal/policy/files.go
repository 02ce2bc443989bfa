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

// A fileReader cuts a policy's files into statements, within the limits on their size, and notes which files it has looked at.
type fileReader struct {
	*report
	policy *Policy
	each   func(statement) *Problem
	// mainText, if set, stands in for the file at mainPath.
	mainPath, mainText string
	// inBase says that the base rules are being read.
	inBase bool

	// lines and bytes count a file or a preset each time that it is read.
	lines, bytes int
	// open are the files being read, the outermost first.
	open []string
}

// watch notes a file that the policy depends on, and reports whether there may be one.
func (f *fileReader) watch(path string) bool {
	path, _ = filepath.Abs(path)
	f.policy.stamps[path] = stampOf(path)
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// read returns a file's text, and notes it as part of the policy.
func (f *fileReader) read(path string) (string, error) {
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
	if absolute, _ := filepath.Abs(path); err == nil && !f.inBase {
		f.policy.files = append(f.policy.files, file{absolute, content})
	}
	return content, err
}

// readFile parses a policy file. from is the include statement, if there is one.
func (f *fileReader) readFile(path string, from position) {
	absolute, _ := filepath.Abs(path)
	resolved := hostpath.Real(absolute)
	if slices.Contains(f.open, resolved) {
		f.fail(problem(from, "%s includes itself", path))
		return
	}
	if len(f.open) > maxNesting {
		f.fail(problem(from, "includes are nested deeper than the limit of 1,000 levels"))
		return
	}
	content, err := f.read(path)
	if err != nil {
		f.fail(problem(from, "the policy %s cannot be read: %v", path, err))
		return
	}
	f.open = append(f.open, resolved)
	f.parse(path, filepath.Dir(path), content)
	f.open = f.open[:len(f.open)-1]
}

func (f *fileReader) parse(name, dir, content string) {
	at, empty := position{file: name, column: 1}, true
	for line := range strings.Lines(content) {
		at.line++
		if len(f.errors) >= maxProblems || f.lines > maxLines || f.bytes > maxFileSize {
			return
		}
		if err := f.count(line, at); err != nil {
			f.fail(err)
			return
		}
		words, err := split(strings.TrimSuffix(line, "\n"), at)
		if len(words) > 0 {
			err = f.each(statement{words: words, dir: dir, included: len(f.open) > 1})
		}
		f.fail(err)
		empty = empty && words == nil && err == nil
	}
	if empty {
		f.fail(problem(position{name, 1, 1}, `the policy is empty; to refuse everything, write "default deny"`))
	}
}

// count holds the next line to the limits.
func (f *fileReader) count(line string, at position) *Problem {
	f.lines++
	if f.lines > maxLines {
		return problem(at, "the policy is longer than the limit of 100,000 lines, with those of its includes and presets")
	} else if len(line) > maxLineSize {
		return problem(at, "this line is longer than the limit of %d KiB", maxLineSize>>10)
	}
	return nil
}

func (f *fileReader) include(s statement) *Problem {
	if err := s.needs(1, 1, "include FILE"); err != nil {
		return err
	}
	f.readFile(s.relative(s.words[1].text), s.words[1].at)
	return nil
}
