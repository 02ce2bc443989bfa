package git

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// decodePush classifies a push from the start of its body, where git's own packs have their commits.
func (t target) decodePush(r *protocols.Request) []protocols.Action {
	if len(r.Body) == 0 && !r.Partial {
		return []protocols.Action{t.pushHandshakeAction()}
	}
	body := bufio.NewReader(bytes.NewReader(r.Body))
	p, err := readPush(body)
	if err != nil {
		a := t.unknownAction(err.Error())
		a.Assumed = errors.Is(err, errTruncated) && r.Partial
		return []protocols.Action{a}
	}
	if p.updates == nil { // git's probe, before a long push
		return []protocols.Action{t.pushHandshakeAction()}
	}
	graph := newCommitGraph(p, quickScanBaseMemory+quickScanMemoryRatio*len(r.Body))
	if !graph.areFastForwards(p.updates) {
		_ = graph.readPack(body, func() bool { return true }) // what it could not read proves nothing
	}
	return t.pushActions(p, graph.isFastForward)
}

// pushActions returns an action for each ref, in order, and then the actions of the push options.
func (t target) pushActions(p *push, fastForward func(refUpdate) bool) (actions []protocols.Action) {
	for _, u := range p.updates {
		actions = append(actions, t.classifyUpdate(u, fastForward))
	}
	for _, option := range p.options {
		if verb, why := optionVerb(option); verb != "" {
			a := t.anyRefAction(verb)
			a.Note = why
			actions = append(actions, a)
		}
	}
	return actions
}

// optionVerb returns what a push option may do to any ref, or "".
func optionVerb(option string) (verb, why string) {
	name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(option)), "=")
	switch {
	case strings.HasSuffix(name, ".auto_merge"), strings.HasSuffix(name, ".merge_when_pipeline_succeeds"): // GitLab's
		return "update", "a push option asks for a merge into another branch"
	case strings.HasSuffix(name, ".remove_source_branch"): // GitLab's
		return "delete", "a push option asks for the branch to be deleted once it is merged"
	case name == "force-push", strings.HasPrefix(name, "repo."): // Gitea's
		return "force-push", "a push option replaces a pull request's commits, or changes who can see the repository"
	}
	return "", ""
}

func (t target) classifyUpdate(u refUpdate, fastForward func(refUpdate) bool) protocols.Action {
	verb := "force-push"
	why := ""
	assumed := false
	switch {
	case !isValidRefName(u.ref):
		return t.unknownAction(fmt.Sprintf("%.100q is not the name of a ref", u.ref))
	case u.new.isZero():
		verb = "delete"
	case strings.HasPrefix(u.ref, "refs/replace/"):
		why = "a replacement changes how history reads"
	case u.old.isZero():
		verb = "create"
	case !u.needsAncestry() && u.old != u.new:
		why = "it moves a tag"
	case fastForward(u):
		verb = "update"
	default:
		// Also reached when ancestry cannot be proven: a doubt must not pass as a fast-forward.
		why, assumed = "the new commit is not known to descend from the old one", true
	}
	a := t.action(verb)
	a.Parent = t.repository
	a.Resource = t.repository + ":" + u.ref
	a.Note = why
	a.Assumed = assumed
	for _, name := range slices.Clone(a.Aliases) {
		a.Aliases = append(a.Aliases, name+":"+u.ref)
	}
	branch, options, forReview := strings.Cut(strings.TrimPrefix(u.ref, "refs/for/"), "%")
	if forReview && strings.Contains(options, "submit") {
		a.Aliases = append(a.Aliases, t.repository+":refs/heads/"+strings.TrimPrefix(branch, "refs/heads/")) // Gerrit merges it at once
	}
	return a
}
