package git

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
)

const (
	hexDigits       = "0123456789abcdefABCDEF"
	maxCommandBytes = 32 << 20 // in one push
)

// An objectID names an object, in lower-case hex of either length.
type objectID string

func (i objectID) isZero() bool { return strings.Trim(string(i), "0") == "" }

func parseObjectID(s string) (objectID, bool) {
	return objectID(strings.ToLower(s)), (len(s) == 40 || len(s) == 64) && strings.Trim(s, hexDigits) == ""
}

// A refUpdate moves a ref. A zero id means that the ref is absent on that side, which the server checks.
type refUpdate struct {
	old, new objectID
	ref      string
}

// A push is what comes before the pack in a git-receive-pack.
type push struct {
	updates               []refUpdate
	capabilities, options []string
}

var errTruncated = errors.New("its list of refs is cut short")

// readPktLines returns the pkt-lines up to the next flush packet.
func readPktLines(r io.Reader) (lines []string, err error) {
	scanner := pktline.NewScanner(io.LimitReader(r, maxCommandBytes))
	for scanner.Scan() {
		if len(scanner.Bytes()) == 0 {
			return lines, nil
		}
		lines = append(lines, string(scanner.Bytes()))
	}
	return lines, errTruncated
}

// readPush reads the commands, and leaves r at the pack.
func readPush(r *bufio.Reader) (*push, error) {
	lines, err := readPktLines(r)
	p := &push{}
	certificate := new(strings.Builder)
	signed := false
	for _, line := range lines {
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\x00")
		if signed && command != "push-cert-end" {
			certificate.WriteString(line) // its lines need not coincide with its packets
			continue
		}
		p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
		signed = command == "push-cert"
		if signed || command == "push-cert-end" || strings.HasPrefix(command, "shallow ") {
			continue
		}
		if !p.addCommand(command) {
			return p, errors.New("one of its commands is malformed")
		}
	}
	// Servers differ in where a certificate's commands end, so all that looks like one counts.
	for line := range strings.Lines(certificate.String()) {
		if strings.Contains(line, "\x00") {
			return p, errors.New("its certificate is malformed")
		}
		p.addCommand(strings.TrimSuffix(line, "\n"))
	}
	switch {
	case err != nil:
		return p, err
	case signed, certificate.Len() > 0 && p.updates == nil:
		return p, errors.New("its certificate is malformed")
	case slices.ContainsFunc(p.updates, func(u refUpdate) bool { return len(u.old) != len(p.updates[0].old) || len(u.new) != len(u.old) }):
		return p, errors.New("it has ids of two lengths")
	case p.hasCapability("push-options"):
		p.options, err = readPktLines(r)
	}
	rest, _ := r.Peek(4)
	if err == nil && len(rest) == 4 && string(rest) != "PACK" {
		err = errors.New("something other than a pack follows its commands")
	}
	return p, err
}

func (p *push) addCommand(command string) bool {
	f := strings.SplitN(command, " ", 3)
	if len(f) < 3 {
		return false
	}
	old, isOld := parseObjectID(f[0])
	next, isNext := parseObjectID(f[1])
	if isOld && isNext {
		p.updates = append(p.updates, refUpdate{old, next, f[2]})
	}
	return isOld && isNext
}

func (p *push) hasCapability(capability string) bool {
	return slices.Contains(p.capabilities, capability)
}

func (u refUpdate) needsAncestry() bool {
	return !u.old.isZero() && !u.new.isZero() && u.old != u.new && !strings.HasPrefix(u.ref, "refs/tags/") &&
		!strings.HasPrefix(u.ref, "refs/replace/")
}

// isValidRefName applies the rules of git check-ref-format that keep a server from reading the name as another.
func isValidRefName(name string) bool {
	return strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, "/") && !strings.HasSuffix(name, ".") &&
		!strings.Contains(name, "//") && !strings.Contains(name, "/.") && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) })
}
