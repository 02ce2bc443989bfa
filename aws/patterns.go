package aws

import (
	"slices"
	"strings"

	"verbot/protocols"
)

var resourceSyntax = protocols.ResourceSyntax{
	Form:  "REGION[/NAME], and in S3 REGION/BUCKET/KEY",
	Check: checkPattern, CheckVerb: checkVerb, Implied: impliedPatterns,
}

// The words of which AWS makes the names of its regions. New regions reuse them, so this outlasts a list of the regions.
var (
	regionAreas      = strings.Fields("af ap ca cn eu eu-isoe eusc-de il me mx sa us us-gov us-iso us-isob us-isof")
	regionDirections = strings.Fields("central east north northeast northwest south southeast southwest west")
)

// matchesSomeRegion reports whether a segment's glob matches a name such as AWS gives its regions.
func matchesSomeRegion(glob string) bool {
	for _, area := range regionAreas {
		for _, direction := range regionDirections {
			for digit := '1'; digit <= '9'; digit++ {
				if protocols.MatchSegment(glob, area+"-"+direction+"-"+string(digit)) {
					return true
				}
			}
		}
	}
	return false
}

var (
	accountPrefix = protocols.LazyRegexp(`^\d{12}/`)
	bucketHost    = protocols.LazyRegexp(`^([^/]+)\.s3[\w.-]*\.amazonaws\.com(/|$)`)
)

func checkPattern(p protocols.Pattern) *protocols.Mismatch {
	region, name, _ := strings.Cut(p.Glob, "/")
	if strings.EqualFold(region, "s3:") {
		return protocols.Never("it is no URL", "*/"+withContents(strings.TrimPrefix(name, "/"))).OnAnyRule()
	}
	if rest, isURL := protocols.CutURL(p.Glob); isURL {
		bucket, _, isVirtual := strings.Cut(name[1:], ".s3")
		if isVirtual {
			rest = bucket + "/" + rest
		}
		return protocols.Never("it is no URL", "*/"+withContents(rest)).OnAnyRule()
	}
	if strings.HasPrefix(region, "arn:") {
		return protocols.Never("it is no ARN", patternOfARN(p.Glob)).OnAnyRule()
	}
	if region == "" {
		return protocols.Never("it does not start with a slash", "*/"+withContents(name)).OnAnyRule()
	}
	// AWS-compatible servers have regions of their own, such as auto and nl-ams-1.
	isNumbered := strings.Contains(region, "-") && strings.ContainsAny(region, "0123456789")
	mayBeRegion := region == "auto" || strings.Contains(region, "*") || isNumbered
	switch {
	case !mayBeRegion:
		return protocols.Unlikely("it starts with the region", "*/"+p.Glob).OnAnyRule()
	case strings.Contains(region, ":") && !strings.Contains(region, "**"):
		return protocols.Never(`it starts with the region and a slash; an operation belongs in the list, after the host and with no "on"`)
	case p.OnHost(Domains()...) && !strings.Contains(region, "**") && !matchesSomeRegion(region):
		return protocols.Unlikely("it starts with the region, and AWS has none of that name", "*/"+p.Glob)
	case strings.HasPrefix(name, "s3://"), strings.HasPrefix(name, "arn:aws:s3:::"):
		bucket := strings.TrimPrefix(strings.TrimPrefix(name, "s3://"), "arn:aws:s3:::")
		return protocols.Never("a bucket goes by its name alone", region+"/"+withContents(bucket))
	case strings.HasPrefix(name, "arn:"):
		return protocols.Unlikely("a thing goes by its name, which a request need not spell as an ARN", patternOfARN(name))
	case accountPrefix().MatchString(name) && p.Restricts:
		return protocols.Unlikely("an account is no part of a name", region+"/"+accountPrefix().ReplaceAllString(name, ""))
	case bucketHost().MatchString(name):
		return protocols.Unlikely("a bucket goes by its name alone", region+"/"+bucketHost().ReplaceAllString(name, "$1$2"))
	case strings.HasPrefix(name, "/"):
		return protocols.Never("a name loses its first slash", region+"/"+strings.TrimLeft(name, "/"))
	case strings.HasSuffix(p.Glob, "/") && p.Restricts:
		return protocols.Unlikely("a final slash does not cover what is below it", p.Glob+"**")
	}
	return nil
}

// withContents returns a glob of a place in S3 and of all below it. In IAM's patterns, one star does that.
func withContents(place string) string {
	place = strings.TrimRight(place, "/*")
	if place == "" {
		return "**"
	}
	return place + "/**"
}

func patternOfARN(arn string) string {
	parts := strings.SplitN(arn, ":", 6)
	switch {
	case len(parts) < 6:
		return "*/NAME"
	case parts[2] == "s3":
		return "*/" + withContents(parts[5])
	case parts[3] == "":
		return "*/" + shortName(arn)
	}
	return parts[3] + "/" + shortName(arn)
}

// arnKind finds the kind that stands before a name in the commonest ARNs, and that a resource leaves out.
var arnKind = protocols.LazyRegexp(
	`^(bucket|cluster|db|function|instance|key|log-group|parameter|policy|repository|role|s3|secret|stack|stream|table|user)[/:]`)

func impliedPatterns(p protocols.Pattern) (globs []string) {
	region, name, hasName := strings.Cut(p.Glob, "/")
	if p.Quoted || strings.Contains(region, "**") {
		return nil
	}
	if !hasName {
		globs = append(globs, region+"/**")
	}
	// What looks like another provider's region may also be a bucket, such as logs-2024.
	isNoName := region == "auto" || strings.Trim(region, "*") == "" || !strings.Contains(region, "*") && matchesSomeRegion(region)
	if !isNoName && (!hasName || !matchesSomeRegion(region)) {
		globs = append(globs, "*/"+p.Glob)
		if !hasName {
			globs = append(globs, "*/"+p.Glob+"/**")
		}
	}
	kind := arnKind().FindString(name)
	if kind != "" && strings.Trim(name[len(kind):], "*/") != "" {
		globs = append(globs, region+"/"+strings.TrimLeft(name[len(kind):], "/"))
	}
	return globs
}

// checkVerb knows which of S3's operations are about an object, and which about no bucket at all.
func checkVerb(p protocols.Pattern, verb string) *protocols.Mismatch {
	name, isS3 := strings.CutPrefix(verb, "s3:")
	if !isS3 {
		return nil
	}
	op := services().byHost["s3"][0].operations().byName[name]
	switch {
	case op == nil:
		return nil
	case slices.Contains(op.route.segments, greedyLabel) && !p.Meets("*/*/*/**") && strings.Contains(p.Glob, "/"):
		return protocols.Never("it is about an object, and the pattern stops at the bucket", p.Glob+"/**")
	case name == "ListBuckets" && !p.Meets("*"):
		return protocols.Never("it names no bucket", "*")
	}
	return nil
}
