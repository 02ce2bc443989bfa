package aws

import (
	"errors"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"verbot/protocols"
)

const (
	maxNames    = 1000 // of one request; one with more may touch anything
	maxNameSize = 2048
	maxDepth    = 8
)

// jsonBody returns the body of a JSON request. An empty one is an empty object.
func (c *apiRequest) jsonBody() (protocols.JSON, error) {
	err := c.CheckBody()
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(c.mediaType, "cbor"):
		return nil, errors.New("its body is not plain JSON")
	case len(c.Body) == 0:
		return protocols.JSON("{}"), nil
	}
	return protocols.ParseJSON(c.Body)
}

// visitMembers calls visit with each value in a request that could be a resource's name, and with the member that holds it. It
// reports whether it could read them all.
func (c *apiRequest) visitMembers(visit func(member, value string)) bool {
	if c.wire == queryWire || c.wire == ec2Wire {
		for name, value := range c.formParams() {
			if name != "Action" && name != "Version" {
				visit(strings.TrimSuffix(strings.TrimRight(name, ".0123456789"), ".member"), value)
			}
		}
		return true
	}
	for name, values := range c.query {
		for _, value := range values {
			visit(name, value)
		}
	}
	if strings.Contains(c.mediaType, "cbor") || c.wire == cborWire {
		return visitCBOR(c.Body, visit)
	}
	doc, err := c.jsonBody()
	visitJSON(doc, "", 0, visit)
	return err == nil
}

// visitJSON visits every string at the top level of a document, and the deeper ones whose member name or format marks them as
// names.
func visitJSON(value protocols.JSON, member string, depth int, visit func(member, value string)) {
	kind := strings.TrimSuffix(strings.ToLower(member), "s")
	if slices.Contains([]string{"messagebody", "message", "value", "description", "item", "expressionattributevalue"}, kind) {
		return // content, which names nothing
	}
	text := value.Text()
	switch {
	case text == "":
	case depth == 1:
		visit(member, text)
	case strings.HasSuffix(kind, "name"), strings.HasSuffix(kind, "id"), strings.HasSuffix(kind, "arn"),
		strings.HasSuffix(kind, "identifier"),
		strings.HasSuffix(kind, "bucket"), strings.HasPrefix(text, "arn:"), strings.HasPrefix(text, "s3://"):
		visit("", text)
	}
	for item := range value.Items() {
		if !item.IsArray() {
			visitJSON(item, member, depth, visit)
		}
	}
	if depth < maxDepth {
		for name, field := range value.Fields() {
			visitJSON(field, name, depth+1, visit)
		}
	}
}

func visitCBOR(body []byte, visit func(member, value string)) bool {
	var fields map[string]cbor.RawMessage
	mode, _ := cbor.DecOptions{DupMapKey: cbor.DupMapKeyEnforcedAPF}.DecMode() // the options are valid
	if len(body) > 0 && mode.Unmarshal(body, &fields) != nil {
		return false
	}
	for member, field := range fields {
		texts := make([]string, 1)
		if mode.Unmarshal(field, &texts[0]) == nil || mode.Unmarshal(field, &texts) == nil {
			for _, text := range texts {
				visit(member, text)
			}
		}
	}
	return true
}

// resourceActions returns an action, with only its resource set, for each resource that a request acts on. Every other name in
// the request becomes an alias, so that a deny or ask rule about a resource covers requests that mention it.
func (c *apiRequest) resourceActions(m operationMatch, effect protocols.Effect) []protocols.Action {
	var subjects, mentioned []string
	if len(m.labels) > 0 {
		short := make([]string, len(m.labels))
		for i, value := range m.labels {
			short[i] = shortName(value)
		}
		subjects = []string{strings.Join(short, "/")}
		mentioned = slices.Clone(m.labels)
	}
	seen := map[string]bool{}
	readable := c.visitMembers(func(member, value string) {
		if member == m.nameMember && member != "" && value != "" && len(subjects) <= maxNames {
			subjects = append(subjects, shortName(value))
		} else if strings.ContainsAny(value, " \t\n") || len(value) > maxNameSize {
			return
		}
		if len(mentioned) <= maxNames && value != "" && !seen[value] {
			mentioned = append(mentioned, value)
			seen[value] = true
		}
	})
	slices.Sort(subjects)
	subjects = slices.Compact(subjects)
	a := protocols.Action{Resource: c.region}
	for _, value := range mentioned {
		_, _, qualified := strings.Cut(value, ":")
		if qualified || !slices.Contains(subjects, value) {
			a.Aliases = append(a.Aliases, c.resourceAliases(value)...)
		}
	}
	a.AliasesFromBody = a.Aliases != nil
	// A request that omits the name may apply to all such resources, or select them by a filter.
	unnamed := m.nameMember != "" && subjects == nil && effect != protocols.Read && effect != protocols.Write
	hidden := !readable && (c.isRPC() || m.nameMember != "")
	tooMany := len(subjects) > maxNames || len(mentioned) > maxNames && effect != protocols.Read && subjects == nil
	if unnamed || hidden || tooMany {
		a.MayTouch, subjects = []string{c.region + "/**"}, nil
	}
	actions := []protocols.Action{a}
	for i, name := range subjects {
		if i > 0 {
			actions = append(actions, protocols.Action{})
		}
		actions[i].Resource = c.region + "/" + name
	}
	return actions
}

// shortName returns the name by which people know a thing: an ARN without its account and kind, a queue's
// URL without its host, a parameter's path without its first slash.
func shortName(name string) string {
	parts := strings.SplitN(name, ":", 6)
	if len(parts) == 6 && parts[0] == "arn" {
		name = parts[5]
		if parts[2] != "s3" {
			name = name[strings.IndexAny(name, ":/")+1:]
		}
	} else if strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://") {
		name = strings.TrimRight(name, "/")
		name = name[strings.LastIndexByte(name, '/')+1:]
	}
	return strings.TrimLeft(name, "/")
}

// resourceAliases returns the resources that a value may stand for.
func (c *apiRequest) resourceAliases(value string) []string {
	short := shortName(value)
	if object, ok := strings.CutPrefix(value, "s3://"); ok {
		short = object
	}
	names := []string{short}
	if strings.Contains(value, ":") { // with a version, an alias or a part after the name
		names = append(append(names, value), strings.FieldsFunc(short, func(r rune) bool { return r == ':' || r == '/' })...)
		names = append(names, short[:max(strings.IndexByte(short, ':'), 0)])
	}
	i := strings.LastIndexByte(short, '-')
	if i > 0 && len(short)-i == len("-AbCdEf") && strings.Contains(value, ":secretsmanager:") {
		names = append(names, short[:i])
	}
	names = slices.Compact(slices.DeleteFunc(names[:min(len(names), 16)], func(name string) bool { return name == "" }))
	regions := []string{c.region}
	arn := strings.SplitN(value, ":", 6)
	if len(arn) == 6 && arn[0] == "arn" && arn[3] != "" && arn[3] != c.region {
		regions = append(regions, arn[3])
	}
	var resources []string
	for _, region := range regions {
		for _, name := range names {
			resources = append(resources, region+"/"+name)
		}
	}
	return resources
}
