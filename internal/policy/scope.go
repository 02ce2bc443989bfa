package policy

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"verbot/internal/firewall"
	"verbot/internal/protocols"
	"verbot/internal/protocols/aws"
	"verbot/internal/protocols/forge"
	"verbot/internal/protocols/git"
	"verbot/internal/protocols/k8s"
	"verbot/internal/protocols/mcp"
	"verbot/internal/protocols/model"
	"verbot/internal/protocols/sql/postgres"
)

// parseScope reads [[methods] LIST] [on PATTERN].
func (p *parser) parseScope(r *firewall.Rule, words []word) *Problem {
	if len(words) > 0 && words[0].is("methods") {
		if len(words) == 1 || words[1].is("on") {
			return problem(words[0].at, `a list is missing after "methods", such as GET,HEAD`)
		}
		words = words[1:]
	}
	if len(words) > 0 && !words[0].is("on") {
		for _, item := range words[0].items() {
			if err := p.parseItem(r, item); err != nil {
				return err
			}
		}
		words = words[1:]
	}
	switch {
	case len(words) == 0:
		return nil
	case !words[0].is("on"):
		return problem(words[0].at, `%q is one word too many; the items of a list need commas between them, and a pattern needs "on"`, words[0].text)
	case len(words) == 1:
		return problem(words[0].at, `a pattern is missing after "on", such as /api/**`)
	case len(words) > 2:
		return problem(words[2].at, "%q stands after the pattern; write %s", words[2].text, ruleForm)
	}
	return parsePattern(r, words[1])
}

func (p *parser) parseItem(r *firewall.Rule, item word) *Problem {
	var effect protocols.Effect
	switch keyword := item.keyword(); {
	case item.text == "":
		return problem(item.at, "the list has a comma with nothing after it")
	case slices.Contains(modes, keyword) && r.Verdict != firewall.Allow:
		return problem(item.at, "a mode goes on an allow rule only; on %s, list effects or methods, such as write,destructive", r.Verdict)
	case slices.Contains(modes, keyword) && r.Mode != "":
		return problem(item.at, "a rule takes one mode, and this one has %s already", r.Mode)
	case slices.Contains(modes, keyword):
		r.Mode = firewall.Mode(keyword)
	case effect.UnmarshalText([]byte(keyword)) == nil:
		r.Effects = append(r.Effects, effect)
	case strings.HasPrefix(item.text, "/"):
		return problem(item.at, `a pattern needs "on" before it: on %s`, item.text)
	default:
		verb, err := p.parseVerb(r.Protocol, item)
		r.Verbs = append(r.Verbs, verb)
		return err
	}
	return nil
}

// A spelling is a verb as a rule of some protocol has written it.
type spelling struct{ protocol, verb string }

// parseVerb returns a verb or a glob of verbs, in the protocol's own spelling.
func (p *parser) parseVerb(protocol string, item word) (firewall.Pattern, *Problem) {
	key := spelling{protocol, item.text}
	if verb, seen := p.verbs[key]; seen {
		return verb, nil
	}
	glob, verbs, what := strings.ToUpper(item.text), protocols.WebVerbs(), "an HTTP method"
	if decoder := decoders[protocol]; decoder != nil {
		glob, verbs, what = item.text, decoder.Verbs(item.text), "a verb of "+protocol
	}
	verb := firewall.NewPattern(glob)
	i := slices.IndexFunc(verbs, verb.Matches)
	if i < 0 {
		if decoder := decoders[protocol]; decoder != nil {
			verbs = decoder.Verbs("*")
		}
		return verb, problem(item.at, "%q is not a mode or %s%s", item.text, what, verbHint(item.text, verbs))
	} else if !strings.Contains(glob, "*") {
		verb = firewall.NewPattern(verbs[i])
	}
	p.verbs[key] = verb
	return verb, nil
}

// verbHint also knows an AWS operation with no service before it, or with IAM's name for the service.
func verbHint(given string, verbs []string) string {
	operation := ":" + strings.ToLower(given[strings.IndexByte(given, ':')+1:])
	same := slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return !strings.HasSuffix(strings.ToLower(verb), operation) })
	if same = slices.Compact(same); len(same) > 0 {
		return "; did you mean " + strings.Join(same[:min(len(same), 5)], " or ") + "?"
	}
	return didYouMean(given, slices.Concat(modes, effects, verbs)...)
}

func isSingular(rest string) bool {
	name := rest[:strings.IndexAny(rest+"/", "/.")]
	return !strings.HasSuffix(name, "s") && !strings.Contains(name, "*")
}

// checkResource refuses a pattern that no resource of a decoder's could match, since a deny would then guard nothing.
func checkResource(protocol string, w word) *Problem {
	first, rest, more := strings.Cut(w.text, "/")
	repository, ref, hasRef := strings.Cut(w.text, ":")
	onRefs := protocol == git.Protocol || protocol == forge.Protocol
	switch isRegion := strings.Contains(first, "*") || strings.Contains(first, "-") && strings.ContainsAny(first, "0123456789") || first == "auto"; {
	case w.text == "/**", w.text == "":
		return problem(w.at, "a resource of %s does not start with a slash; write ** for all of them", protocol)
	case protocol == model.Protocol && more && strings.Contains(first, ".") && !strings.ContainsAny(first, ":*") && !w.quoted:
		return problem(w.at, "a connector's URL starts with its scheme; write https://%s, or put a model that is really called so in double quotes", w.text)
	case protocol == model.Protocol: // a model, a URL or a path
	case protocol != k8s.Protocol && protocol != aws.Protocol && (first == "" || strings.HasSuffix(first, ":") && strings.HasPrefix(rest, "/")):
		return problem(w.at, "a resource of %s is a name such as acme/app, with no host or slash before it", protocol)
	case protocol == postgres.Protocol && !w.quoted && (strings.Contains(rest, "/") || more && !strings.ContainsAny(rest, ".*")):
		return problem(w.at, "a resource is DATABASE/SCHEMA.TABLE; write %s/public.%s for a table, or %[1]s/%[2]s.* for a schema", first, path.Base(rest))
	case protocol == postgres.Protocol && !w.quoted && !more && strings.Contains(first, ".") && !strings.Contains(first, "**"):
		return problem(w.at, "a resource starts with its database; write */%s, or put a database that is really called so in double quotes", first)
	case onRefs && hasRef && !strings.HasPrefix(ref, "refs/") && !strings.HasPrefix(ref, "**") && !strings.HasPrefix(ref, "*/"):
		return problem(w.at, "a ref has its full name; write %s:refs/heads/%s", repository, cmp.Or(strings.TrimPrefix(ref, "*"), "**"))
	case onRefs && strings.HasPrefix(w.text, "refs/"):
		return problem(w.at, "a ref follows its repository; write **:%s", w.text)
	case onRefs && strings.HasSuffix(repository, ".git"):
		return problem(w.at, `a repository's name has no ".git" here`)
	case onRefs && hasRef && repository == "*":
		return problem(w.at, `"*" does not cross the slash in OWNER/REPO; write **:%s`, ref)
	case protocol == k8s.Protocol && !more && !strings.Contains(first, "**"):
		return problem(w.at, "a resource is NAMESPACE/RESOURCE[/NAME], so this could never match; write %s/** for a namespace, or */%[1]s/** for a resource", first)
	case protocol == k8s.Protocol && first == "namespaces" && !w.quoted:
		return problem(w.at, "a resource starts with its namespace; write %s", rest)
	case protocol == k8s.Protocol && first != "" && !strings.Contains(first, "**") && isSingular(rest) && !w.quoted:
		return problem(w.at, "a resource has its plural name in full, as kubectl api-resources lists it; put one that really ends so in double quotes")
	case protocol == aws.Protocol && (strings.HasPrefix(first, "arn:") || first == "s3:"):
		return problem(w.at, "a resource is REGION/NAME, or REGION/BUCKET/KEY; write */NAME, or */BUCKET/**")
	case protocol == aws.Protocol && !isRegion && !w.quoted:
		return problem(w.at, "a resource starts with its region; write */%s, or put a region that is really called so in double quotes", strings.Trim(first+"/"+rest, "/"))
	}
	return nil
}

func parsePattern(r *firewall.Rule, w word) *Problem {
	glob, decoded := w.text, decoders[r.Protocol] != nil && r.Protocol != mcp.Protocol // whose resources are paths
	switch {
	case !decoded && !strings.HasPrefix(glob, "/") && !strings.HasPrefix(glob, "**"):
		return problem(w.at, "a path starts with a slash, so this pattern could never match; write /%s or /**/%[1]s", glob)
	case !w.quoted && strings.Contains(glob, "#"):
		return problem(w.at, `a comment needs a space before its "#"`)
	case !w.quoted && strings.Contains(glob, "?"):
		return problem(w.at, `a pattern is matched against the path alone, not the query; "?" is no wildcard`)
	case !w.quoted && (strings.Contains(glob, ",/") || decoded && strings.Contains(glob, ",") || strings.Contains(glob, "{")):
		return problem(w.at, "a rule takes one pattern; write a line for each, or put a path that really has this in double quotes")
	}
	// Paths are matched decoded, and people paste them encoded.
	if plain, err := url.PathUnescape(glob); err == nil && !w.quoted && strings.Count(plain, "*") == strings.Count(glob, "*") {
		glob = plain
	}
	if r.On = firewall.NewPattern(glob); decoded {
		return checkResource(r.Protocol, w)
	}
	return nil
}
