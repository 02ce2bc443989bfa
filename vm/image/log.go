package image

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"

	"verbot/internal/host/text"
	"verbot/protocols"
)

// A buildLog saves what a build's programs print, without passwords, and derives the build's progress from it.
type buildLog struct {
	file     *os.File
	progress *progressDisplay

	mu      sync.Mutex
	partial []byte
	last    []string
	unknown []string
}

var (
	userinfo       = protocols.LazyRegexp(`://[^/\s]*@`)
	unknownPackage = protocols.LazyRegexp(`^E: (?:Unable to locate package (\S+)|Package '(\S+)' has no installation candidate)`)
	// logSteps are the starts of the lines by which mmdebstrap and the kernel's hook announce their stages.
	logSteps = map[string]string{
		"I: installing essential packages": "Installing Debian's base system",
		"I: installing remaining packages": "Installing git, Node, Python and the other packages",
		"I: adding the kernel":             "Adding the kernel",
	}
)

func (l *buildLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		l.partial = rest
		l.addLine(string(line))
	}
}

func (l *buildLog) addLine(line string) {
	line = userinfo().ReplaceAllString(strings.TrimSpace(line), "://")
	fmt.Fprintln(l.file, line)
	l.last = append(l.last[max(0, len(l.last)-11):], text.Printable(text.Truncate(line, 200)))
	if match := unknownPackage().FindStringSubmatch(line); match != nil {
		l.unknown = append(l.unknown, match[1]+match[2])
	}
	for start, step := range logSteps {
		if strings.HasPrefix(line, start) {
			l.progress.step(step)
		}
	}
}

// explain adds to a program's error what the log says of it.
func (l *buildLog) explain(err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.partial) > 0 {
		l.addLine(string(l.partial))
		l.partial = nil
	}
	if l.unknown != nil {
		return fmt.Errorf("there is no Debian package named %s; correct the image's packages (apt-cache search finds names). "+
			"The full log is %s",
			strings.Join(l.unknown, " or "), l.file.Name())
	}
	return fmt.Errorf("%w. Its last lines:\n  %s\nThe full log is %s", err, strings.Join(l.last, "\n  "), l.file.Name())
}

func (l *buildLog) Close() error { return l.file.Close() }
