package postgres

import (
	"path"
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form: "DATABASE[/SCHEMA.TABLE]", Escaped: "%/*.",
	Check: checkPattern, CheckVerb: checkVerb, Implied: impliedPatterns,
}

const (
	noColumns     = "a rule covers whole tables, not columns"
	maxIdentifier = 63 // NAMEDATALEN, less its final zero
)

var sqlQuotes = strings.NewReplacer(`"`, "", "`", "")

// bareWildcard finds the % of LIKE. In a resource, each % starts an escape.
var bareWildcard = protocols.LazyRegexp(`%([^2*]|$)`)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	if mismatch := protocols.CheckName(p.Glob); mismatch != nil {
		return mismatch
	}
	if plain := sqlQuotes.Replace(p.Glob); plain != p.Glob {
		return protocols.Never("a name has no quotes here, and a restriction matches it in any letter case", plain)
	}
	if bareWildcard().MatchString(p.Glob) {
		return protocols.Never("its wildcard is *, and a % within a name is written %25", bareWildcard().ReplaceAllString(p.Glob, "*$1"))
	}
	if name, isStatement := strings.CutSuffix(p.Glob, ";"); isStatement {
		return protocols.Unlikely("no semicolon follows a name", name)
	}
	for name := range strings.FieldsFuncSeq(p.Glob, func(r rune) bool { return strings.ContainsRune("/.*%", r) }) {
		if len(name) > maxIdentifier {
			cut := strings.ToValidUTF8(name[:maxIdentifier], "")
			return protocols.Never("the server cuts a name to 63 bytes", strings.Replace(p.Glob, name, cut, 1))
		}
	}
	database, object, hasObject := strings.Cut(p.Glob, "/")
	if !hasObject {
		return checkDatabase(p)
	}
	// A dot or slash within a name is escaped, so those of a resource are the ones between its parts.
	names := strings.Split(strings.TrimSuffix(object, "/**"), ".")
	switch last := path.Base(object); {
	case strings.Contains(strings.TrimSuffix(object, "/**"), "/") && !strings.HasPrefix(object, "**/"):
		schema, _, _ := strings.Cut(object, "/")
		return protocols.Never("a dot stands between schema and table", database+"/"+schema+"."+last).OnAnyRule()
	case !strings.ContainsAny(object, ".*"):
		return protocols.Never("a table has its schema before it", database+"/public."+last, database+"/"+last+".*").OnAnyRule()
	case strings.HasPrefix(object, "**/") && !strings.ContainsAny(last, ".*"):
		return protocols.Never("a dot stands between schema and table", database+"/*."+last)
	case len(names) > 2:
		return protocols.Never(noColumns, database+"/"+names[0]+"."+names[1])
	case names[0] == "":
		return protocols.Never("the schema is missing", database+"/*"+object)
	case names[len(names)-1] == "":
		return protocols.Never("the table is missing", p.Glob+"*")
	case strings.ContainsAny(object, "(:") && p.Restricts:
		return protocols.Unlikely(noColumns, database+"/"+object[:strings.IndexAny(object, "(:")])
	}
	return nil
}

// checkDatabase takes a pattern that has no slash.
func checkDatabase(p protocols.Pattern) *protocols.Mismatch {
	glob := p.Glob
	names := strings.Split(glob, ".")
	switch spans := strings.Contains(glob, "**"); {
	case spans && len(names) > 2:
		return protocols.Unlikely(noColumns, names[0]+"."+names[1])
	case spans, len(names) == 2 && names[0] == "public" && p.Restricts:
		return nil
	case len(names) > 2:
		return protocols.Unlikely("a slash follows the database, and "+noColumns,
			names[0]+"/"+names[1]+"."+names[2], "*/"+names[0]+"."+names[1]).OnAnyRule()
	case len(names) == 2:
		return protocols.Unlikely("it starts with the database, and "+noColumns, "*/"+glob, "*/*."+names[0]).OnAnyRule()
	case strings.Contains(glob, ":"):
		return protocols.Unlikely("a slash follows the database", strings.Replace(glob, ":", "/", 1))
	}
	return nil
}

// impliedPatterns takes DATABASE/NAME* for tables too, and not only for schemas.
func impliedPatterns(p protocols.Pattern) []string {
	database, object, _ := strings.Cut(p.Glob, "/")
	if p.Quoted || strings.Contains(object, ".") || object == "" || object[0] == '*' {
		return nil
	}
	return []string{database + "/*." + object}
}

func checkVerb(p protocols.Pattern, verb string) *protocols.Mismatch {
	database, _, _ := strings.Cut(p.Glob, "/")
	if verb == "connect" && !p.Meets("*") {
		return protocols.Never("a connection is to a whole database", database)
	}
	return nil
}
