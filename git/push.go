package git

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"

	"verbot/protocols"
)

const (
	hexDigits   = "0123456789abcdefABCDEF"
	maxCommands = 32 << 20 // bytes of them
)

// An id names an object, in lower-case hex of either length.
type id string

func (i id) isZero() bool { return strings.Trim(string(i), "0") == "" }

func parseID(s string) (id, bool) {
	return id(strings.ToLower(s)), (len(s) == 40 || len(s) == 64) && strings.Trim(s, hexDigits) == ""
}

// A refUpdate moves a ref. A zero id means that the ref is absent on that side, which the server checks.
type refUpdate struct {
	old, next id
	ref       string
}

// A push is what comes before the pack in a git-receive-pack.
type push struct {
	updates               []refUpdate
	capabilities, options []string
}

var errCutShort = errors.New("its list of refs is cut short")

// packets returns the lines up to the next flush.
func packets(r io.Reader) (lines []string, err error) {
	scanner := pktline.NewScanner(io.LimitReader(r, maxCommands))
	for scanner.Scan() {
		if len(scanner.Bytes()) == 0 {
			return lines, nil
		}
		lines = append(lines, string(scanner.Bytes()))
	}
	return lines, errCutShort
}

// readPush reads the commands, and leaves r at the pack.
func readPush(r *bufio.Reader) (*push, error) {
	lines, err := packets(r)
	p, certificate := &push{}, new(strings.Builder)
	signed := false
	for _, line := range lines {
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\x00")
		if signed && command != "push-cert-end" {
			certificate.WriteString(line) // whose lines need not be its packets
			continue
		}
		p.capabilities = append(p.capabilities, strings.Fields(capabilities)...)
		signed = command == "push-cert"
		if signed || command == "push-cert-end" || strings.HasPrefix(command, "shallow ") {
			continue
		}
		if !p.add(command) {
			return p, errors.New("one of its commands is malformed")
		}
	}
	// Servers differ in where a certificate's commands end, so all that looks like one counts.
	for line := range strings.Lines(certificate.String()) {
		if strings.Contains(line, "\x00") {
			return p, errors.New("its certificate is malformed")
		}
		p.add(strings.TrimSuffix(line, "\n"))
	}
	switch {
	case err != nil:
		return p, err
	case signed, certificate.Len() > 0 && p.updates == nil:
		return p, errors.New("its certificate is malformed")
	case slices.ContainsFunc(p.updates, func(u refUpdate) bool { return len(u.old) != len(p.updates[0].old) || len(u.next) != len(u.old) }):
		return p, errors.New("it has ids of two lengths")
	case p.has("push-options"):
		p.options, err = packets(r)
	}
	rest, _ := r.Peek(4)
	if err == nil && len(rest) == 4 && string(rest) != "PACK" {
		err = errors.New("something other than a pack follows its commands")
	}
	return p, err
}

func (p *push) add(command string) bool {
	f := strings.SplitN(command, " ", 3)
	if len(f) < 3 {
		return false
	}
	old, isOld := parseID(f[0])
	next, isNext := parseID(f[1])
	if isOld && isNext {
		p.updates = append(p.updates, refUpdate{old, next, f[2]})
	}
	return isOld && isNext
}

func (p *push) has(capability string) bool { return slices.Contains(p.capabilities, capability) }

// decodePush judges by the start of the body, which in git's own packs holds the commits.
func (t target) decodePush(r *protocols.Request) []protocols.Action {
	if len(r.Body) == 0 && !r.Partial {
		return []protocols.Action{t.prelude()}
	}
	body := bufio.NewReader(bytes.NewReader(r.Body))
	p, err := readPush(body)
	if err != nil {
		a := t.unknown(err.Error())
		a.Assumed = errors.Is(err, errCutShort) && r.Partial
		return []protocols.Action{a}
	}
	if p.updates == nil { // git's probe, before a long push
		return []protocols.Action{t.prelude()}
	}
	h := newHistory(p, glanceBase+glanceRatio*len(r.Body))
	if !h.provesAll(p.updates) {
		_ = h.read(body, func() bool { return true }) // what it could not read proves nothing
	}
	return t.actions(p, h.proves)
}

// actions returns one for each ref, in order, and then those of the options.
func (t target) actions(p *push, fastForward func(refUpdate) bool) (actions []protocols.Action) {
	for _, u := range p.updates {
		actions = append(actions, t.classify(u, fastForward))
	}
	for _, option := range p.options {
		if verb, why := optionVerb(option); verb != "" {
			a := t.anyRef(verb)
			a.Note = why
			actions = append(actions, a)
		}
	}
	return actions
}

// optionVerb returns what a push option may do to any ref, or "".
func optionVerb(option string) (verb, why string) {
	switch name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(option)), "="); {
	case strings.HasSuffix(name, ".auto_merge"), strings.HasSuffix(name, ".merge_when_pipeline_succeeds"): // GitLab's
		return "update", "a push option asks for a merge into another branch"
	case strings.HasSuffix(name, ".remove_source_branch"): // GitLab's
		return "delete", "a push option asks for the branch to be deleted once it is merged"
	case name == "force-push", strings.HasPrefix(name, "repo."): // Gitea's
		return "force-push", "a push option replaces a pull request's commits, or changes who can see the repository"
	}
	return "", ""
}

func (t target) classify(u refUpdate, fastForward func(refUpdate) bool) protocols.Action {
	verb, why, assumed := "force-push", "", false
	switch {
	case !isRef(u.ref):
		return t.unknown(fmt.Sprintf("%.100q is not the name of a ref", u.ref))
	case u.next.isZero():
		verb = "delete"
	case strings.HasPrefix(u.ref, "refs/replace/"):
		why = "a replacement changes how history reads"
	case u.old.isZero():
		verb = "create"
	case !u.needsAncestry() && u.old != u.next:
		why = "it moves a tag"
	case fastForward(u):
		verb = "update"
	default:
		// Also reached when ancestry cannot be proven: a doubt must not pass as a fast-forward.
		why, assumed = "the new commit is not known to descend from the old one", true
	}
	a := t.action(verb)
	a.Parent, a.Resource, a.Note, a.Assumed = t.repository, t.repository+":"+u.ref, why, assumed
	for _, name := range slices.Clone(a.Aliases) {
		a.Aliases = append(a.Aliases, name+":"+u.ref)
	}
	branch, options, forReview := strings.Cut(strings.TrimPrefix(u.ref, "refs/for/"), "%")
	if forReview && strings.Contains(options, "submit") {
		a.Aliases = append(a.Aliases, t.repository+":refs/heads/"+strings.TrimPrefix(branch, "refs/heads/")) // Gerrit merges it at once
	}
	return a
}

func (u refUpdate) needsAncestry() bool {
	return !u.old.isZero() && !u.next.isZero() && u.old != u.next && !strings.HasPrefix(u.ref, "refs/tags/") &&
		!strings.HasPrefix(u.ref, "refs/replace/")
}

// isRef refuses what git check-ref-format would, as far as a server could take it for another name.
func isRef(name string) bool {
	return strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, "/") && !strings.HasSuffix(name, ".") &&
		!strings.Contains(name, "//") && !strings.Contains(name, "/.") && !strings.Contains(name, "..") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == 0x7f || strings.ContainsRune(`~^:?*[\`, r) })
}
