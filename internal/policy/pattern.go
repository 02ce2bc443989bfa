package policy

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"verbot/internal/firewall"
	"verbot/internal/protocols/aws"
	"verbot/internal/protocols/forge"
	"verbot/internal/protocols/git"
	"verbot/internal/protocols/k8s"
	"verbot/internal/protocols/mcp"
	"verbot/internal/protocols/model"
	"verbot/internal/protocols/sql/postgres"
)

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
	r.On = firewall.NewPattern(glob)
	if decoded {
		return checkResource(r.Protocol, w)
	}
	return nil
}

// checkResource refuses a pattern that no resource of a decoder's could match, since a deny would then guard nothing.
// Quotes turn off those checks that only guess.
func checkResource(protocol string, w word) *Problem {
	if w.text == "/**" || w.text == "" {
		return problem(w.at, "a resource of %s does not start with a slash; write ** for all of them", protocol)
	}
	switch protocol {
	case model.Protocol:
		return checkModelResource(w)
	case k8s.Protocol:
		return checkK8sResource(w)
	case aws.Protocol:
		return checkAWSResource(w)
	}
	first, rest, _ := strings.Cut(w.text, "/")
	if isURL := strings.HasSuffix(first, ":") && strings.HasPrefix(rest, "/"); isURL || first == "" {
		return problem(w.at, "a resource of %s is a name such as acme/app, with no host or slash before it", protocol)
	}
	switch protocol {
	case postgres.Protocol:
		return checkPostgresResource(w)
	case git.Protocol, forge.Protocol:
		return checkRepository(w)
	}
	return nil
}

// checkModelResource takes a model, a URL or a path.
func checkModelResource(w word) *Problem {
	if first, _, more := strings.Cut(w.text, "/"); !w.quoted && more && strings.Contains(first, ".") && !strings.ContainsAny(first, ":*") {
		return problem(w.at, "a connector's URL starts with its scheme; write https://%s, or put a model that is really called so in double quotes", w.text)
	}
	return nil
}

func checkK8sResource(w word) *Problem {
	namespace, rest, more := strings.Cut(w.text, "/")
	resource := rest[:strings.IndexAny(rest+"/", "/.")]
	switch {
	case strings.Contains(namespace, "**"):
	case !more:
		return problem(w.at, "a resource is NAMESPACE/RESOURCE[/NAME], so this could never match; write %s/** for a namespace, or */%[1]s/** for a resource", namespace)
	case w.quoted:
	case namespace == "namespaces":
		return problem(w.at, "a resource starts with its namespace; write %s", rest)
	case namespace != "" && !strings.HasSuffix(resource, "s") && !strings.Contains(resource, "*"):
		return problem(w.at, "a resource has its plural name in full, as kubectl api-resources lists it; put one that really ends so in double quotes")
	}
	return nil
}

func checkAWSResource(w word) *Problem {
	first, _, _ := strings.Cut(w.text, "/")
	mayBeRegion := first == "auto" || strings.Contains(first, "*") || strings.Contains(first, "-") && strings.ContainsAny(first, "0123456789")
	switch {
	case strings.HasPrefix(first, "arn:") || first == "s3:":
		return problem(w.at, "a resource is REGION/NAME, or REGION/BUCKET/KEY; write */NAME, or */BUCKET/**")
	case !mayBeRegion && !w.quoted:
		return problem(w.at, "a resource starts with its region; write */%s, or put a region that is really called so in double quotes", strings.Trim(w.text, "/"))
	}
	return nil
}

func checkPostgresResource(w word) *Problem {
	database, rest, more := strings.Cut(w.text, "/")
	switch {
	case w.quoted:
	case strings.Contains(rest, "/") || more && !strings.ContainsAny(rest, ".*"):
		return problem(w.at, "a resource is DATABASE/SCHEMA.TABLE; write %s/public.%s for a table, or %[1]s/%[2]s.* for a schema", database, path.Base(rest))
	case !more && strings.Contains(database, ".") && !strings.Contains(database, "**"):
		return problem(w.at, "a resource starts with its database; write */%s, or put a database that is really called so in double quotes", database)
	}
	return nil
}

// checkRepository takes OWNER/REPO[:REF].
func checkRepository(w word) *Problem {
	repository, ref, hasRef := strings.Cut(w.text, ":")
	switch {
	case hasRef && !strings.HasPrefix(ref, "refs/") && !strings.HasPrefix(ref, "**") && !strings.HasPrefix(ref, "*/"):
		return problem(w.at, "a ref has its full name; write %s:refs/heads/%s", repository, cmp.Or(strings.TrimPrefix(ref, "*"), "**"))
	case strings.HasPrefix(w.text, "refs/"):
		return problem(w.at, "a ref follows its repository; write **:%s", w.text)
	case strings.HasSuffix(repository, ".git"):
		return problem(w.at, `a repository's name has no ".git" here`)
	case hasRef && repository == "*":
		return problem(w.at, `"*" does not cross the slash in OWNER/REPO; write **:%s`, ref)
	}
	return nil
}
