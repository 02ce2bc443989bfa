package git

import (
	"cmp"
	"slices"
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "OWNER/REPO[:REF], as in acme/app:refs/heads/main",
	Check: CheckPattern, CheckVerb: checkVerb, Implied: ImpliedPatterns,
}

var (
	// flatForges have no groups within groups, so that a repository's name has two segments.
	flatForges = []string{"github.com", "bitbucket.org", "codeberg.org"}

	commonRefName  = protocols.LazyRegexp(`(?i)^(main|master|develop|trunk|HEAD|v\*|v\d+\.[\d.*]*|release-?\*)$`)
	refPrefix      = protocols.LazyRegexp(`(?i)^(heads|tags|origin|feature|release|hotfix|bugfix)/`)
	repositoryPage = protocols.LazyRegexp(
		`^[^/]+/[^/]+(/-)?/(refs/|tree/|blob/|branches/|(pulls|issues|actions|contents|releases)(/\*+)?$)`,
	)
	scpAddress = protocols.LazyRegexp(`^\w+@[\w.-]+:`)
	gitSuffix  = protocols.LazyRegexp(`\.git(/\*+)?$`)
)

// CheckPattern checks a pattern of OWNER/REPO[:REF], which is the resource of a forge's API too.
func CheckPattern(p protocols.Pattern) *protocols.Mismatch {
	address := scpAddress().FindString(p.Glob)
	if address != "" && !strings.HasPrefix(p.Glob[len(address):], "refs/") {
		return protocols.Never("it is a name, with no host before it", p.Glob[len(address):]).OnAnyRule()
	}
	if mismatch := protocols.CheckName(p.Glob); mismatch != nil {
		return mismatch
	}
	if strings.HasPrefix(p.Glob, "refs/") {
		return protocols.Never("a ref follows its repository", "**:"+p.Glob).OnAnyRule()
	}
	if name, isMention := strings.CutPrefix(p.Glob, "@"); isMention && name != "" {
		return protocols.Unlikely("an owner's name has no @", name)
	}
	first, rest, more := strings.Cut(p.Glob, "/")
	if more && p.LooksLikeHost(first) && (strings.Contains(rest, "/") || rest == "**" || strings.EqualFold(first, p.Host)) {
		return protocols.Unlikely("the host is no part of a repository's name", rest)
	}
	repository, ref, hasRef := strings.Cut(p.Glob, ":")
	if gitSuffix().MatchString(repository) {
		suggestion := gitSuffix().ReplaceAllString(repository, "") + p.Glob[len(repository):]
		mismatch := protocols.Never(`a repository's name has no ".git" here`, suggestion)
		mismatch.Malformed = strings.HasSuffix(repository, ".git")
		return mismatch
	}
	if hasRef {
		return cmp.Or(checkRef(repository, ref), checkDepth(p, repository))
	}
	return cmp.Or(checkMisplacedRef(p), checkDepth(p, repository))
}

func checkRef(repository, ref string) *protocols.Mismatch {
	const short = "a ref has its full name"
	namespace, name, _ := strings.Cut(strings.TrimPrefix(ref, "refs/"), "/")
	switch {
	case !strings.HasPrefix(ref, "refs/") && !strings.HasPrefix(ref, "**") && !strings.HasPrefix(ref, "*/"):
		return protocols.Never(short, repository+":"+fullRef(ref)).OnAnyRule()
	case repository == "*":
		return protocols.Never(`"*" does not cross the slash in OWNER/REPO`, "**:"+ref).OnAnyRule()
	case repository == "":
		return protocols.Never("a ref follows its repository", "**:"+ref)
	case !isValidRefName("refs/" + strings.ReplaceAll(ref, "*", "x")):
		return protocols.Never("git takes no such name for a ref")
	case strings.Contains(ref, "**") && !strings.HasPrefix(ref, "refs/"):
		return nil
	case strings.Count(ref, "/") == 1 && !strings.HasSuffix(ref, "*"):
		_, last, _ := strings.Cut(ref, "/")
		if last == "heads" || last == "tags" {
			return protocols.Never("a ref has a name after that", repository+":refs/"+last+"/**")
		}
		return protocols.Unlikely(short, repository+":"+fullRef(last))
	case slices.Contains([]string{"head", "branch", "branches", "origin"}, namespace), strings.HasPrefix(ref, "refs/remotes/origin/"):
		return protocols.Unlikely("a server keeps its branches in refs/heads", repository+":"+fullRef(name))
	case namespace == "tag":
		return protocols.Unlikely("a server keeps its tags in refs/tags", repository+":refs/tags/"+name)
	}
	return nil
}

// fullRef returns the ref that git's commands take a short name for.
func fullRef(name string) string {
	name = strings.TrimPrefix(name, "origin/")
	switch {
	case strings.Trim(name, "*") == "":
		return "refs/heads/**"
	case strings.HasPrefix(name, "refs/"):
		return name
	case strings.HasPrefix(name, "heads/"), strings.HasPrefix(name, "tags/"):
		return "refs/" + name
	case name[0] == 'v' && commonRefName().MatchString(name):
		return "refs/tags/" + name
	}
	return "refs/heads/" + name
}

// checkMisplacedRef finds a branch or a page in a pattern that has no colon.
func checkMisplacedRef(p protocols.Pattern) *protocols.Mismatch {
	const reason = "a branch or tag follows its repository and a colon"
	if commonRefName().MatchString(p.Glob) || refPrefix().MatchString(p.Glob) {
		return protocols.Unlikely(reason, "**:"+fullRef(p.Glob))
	}
	repository, ref, found := strings.Cut(p.Glob, "@")
	if found && strings.Contains(repository, "/") {
		return protocols.Unlikely(reason, repository+":"+fullRef(ref))
	}
	if repository, ref, found := strings.Cut(p.Glob, "/refs/"); found {
		return protocols.Unlikely(reason, repository+":refs/"+ref)
	}
	segments := strings.Split(p.Glob, "/")
	last := segments[len(segments)-1]
	switch {
	case len(segments) > 2 && segments[0] == "**" && commonRefName().MatchString(last):
		return protocols.Unlikely(reason, "**:"+fullRef(strings.Join(segments[1:], "/")))
	case len(segments) > 2 && commonRefName().MatchString(last):
		return protocols.Unlikely(reason, segments[0]+"/"+segments[1]+":"+fullRef(last))
	case len(segments) == 2 && strings.Trim(segments[0], "*") == "" && commonRefName().MatchString(last):
		return protocols.Unlikely(reason, "**:"+fullRef(last))
	case repositoryPage().MatchString(p.Glob):
		return protocols.Unlikely("a repository's files and pages are no part of its name", segments[0]+"/"+segments[1])
	}
	return nil
}

func checkDepth(p protocols.Pattern, repository string) *protocols.Mismatch {
	segments := slices.DeleteFunc(strings.Split(repository, "/"), func(s string) bool { return s == "**" })
	if len(segments) > 2 && p.OnHost(flatForges...) {
		return protocols.Never("a repository's name has two parts at this host", segments[0]+"/"+segments[1]+p.Glob[len(repository):])
	}
	return nil
}

// ImpliedPatterns reads a single name as both an owner and a repository, and a final star as everything below it.
func ImpliedPatterns(p protocols.Pattern) []string {
	repository, ref, hasRef := strings.Cut(p.Glob, ":")
	if p.Quoted {
		return nil
	}
	if hasRef {
		ref = ":" + ref
	}
	switch {
	case ref == ":refs/*", ref == ":*/*":
		return []string{repository + ":refs/**"}
	case strings.HasPrefix(repository, "**/") && !strings.Contains(repository[len("**/"):], "**"):
		return []string{p.Glob[len("**/"):]}
	case repository == "_" || strings.Contains(repository, "**"):
		return nil
	case !strings.Contains(repository, "/"):
		return []string{repository + "/**" + ref, "*/" + repository + ref}
	case strings.Count(repository, "/") == 2 && strings.HasSuffix(repository, "/*") && !strings.HasSuffix(repository, "*/*"):
		return []string{strings.TrimSuffix(repository, "/*") + ref}
	}
	return nil
}

func checkVerb(p protocols.Pattern, verb string) *protocols.Mismatch {
	if verb == "update" && strings.Contains(p.Glob, ":refs/tags/") {
		return protocols.Never("the verb of moving a tag is force-push")
	}
	return nil
}
