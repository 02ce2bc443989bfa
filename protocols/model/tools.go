package model

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"verbot/protocols"
)

// noVerb marks a tool that is no action: the agent runs it itself, or the provider runs it without network access.
const noVerb = ""

// toolTypes has the verb of each type of tool, without its date.
var toolTypes = map[string]string{
	"function": noVerb, "custom": noVerb, "namespace": noVerb, "local_shell": noVerb, "apply_patch": noVerb,
	"bash": noVerb, "text_editor": noVerb, "memory": noVerb, "advisor": noVerb, "browser_toolset": noVerb,
	"computer": noVerb, "computer_use": noVerb, "computer_use_preview": noVerb, "computer_toolset": noVerb,
	"tool_search": noVerb, "tool_search_tool_regex": noVerb, "tool_search_tool_bm25": noVerb, "tool_reference": noVerb,
	"code_execution": noVerb, "programmatic_tool_calling": noVerb, "file_search": noVerb, "image_generation": noVerb,
	"mcp_toolset": noVerb, "mcp_tool_reference": noVerb, "mcp_toolset_reference": noVerb, // these pick from mcp_servers
	"shell": noVerb, "code_interpreter": noVerb, // but see scanContainer

	"web_search": verbSearch, "web_search_preview": verbSearch, "x_search": verbSearch,
	"web_fetch": verbFetch,
	"mcp":       verbConnector,
}

// geminiTools are the members of a tool that has no type.
var geminiTools = []struct{ name, verb string }{
	{"function_declarations", noVerb}, {"code_execution", noVerb}, {"computer_use", noVerb}, {"file_search", noVerb},
	{"google_search", verbSearch}, {"google_search_retrieval", verbSearch}, {"enterprise_web_search", verbSearch},
	{"google_maps", verbSearch},
	{"parallel_ai_search", verbSearch}, {"exa_ai_search", verbSearch},
	{"url_context", verbFetch},
	{"mcp_servers", verbConnector}, {"retrieval", verbConnector},
}

var toolDate = protocols.LazyRegexp(`_\d{4}_?\d\d_?\d\d$`)

// scanToolDeclarations reads the places in a request where it can give the provider a tool.
func (c *bodyScanner) scanToolDeclarations(v value) {
	c.scanTools(v.get("tools"))
	choice := v.get("tool_choice")
	if toolTypes[toolDate().ReplaceAllString(choice.typeName(), "")] == verbSearch {
		c.scanTool(choice)
	}
	c.scanConnectors(v.get("mcp_servers"))
	c.scanConnectors(v.get("data_sources"))
	if v.get("web_search_options").present() || v.get("search_parameters").present() {
		c.addModelAction(verbSearch, "")
	}
	for plugin := range v.get("plugins").list() {
		if id := plugin.get("id").text(); id == "web" {
			c.addModelAction(verbSearch, "")
		} else {
			c.addUnknownTool(id)
		}
	}
	if container := v.get("container"); container.startsWith('{') {
		c.scanContainer(container)
	}
	// Codex's search tool can also open a page, by a search result's id or by any URL.
	for command := range v.get("commands").members() {
		for step := range command.list() {
			if ref := step.get("ref_id").text(); strings.ContainsAny(ref, ":./") {
				c.addModelAction(verbFetch, "the provider would open "+connectorAction(ref).Resource)
			}
		}
	}
	stored := cmp.Or(v.get("agent"), v.get("agent_reference"))
	if stored.startsWith('{') || v.get("prompt").startsWith('{') {
		for _, verb := range []string{verbSearch, verbFetch, verbConnector} {
			a := newAction(verb, c.model)
			a.Assumed = true
			a.MayTouchAny = true
			a.Note = "a stored prompt or agent may hold any tool"
			c.add(a)
		}
	}
}

func (c *bodyScanner) scanTools(list value) {
	for tool := range list.list() {
		c.scanTool(tool)
	}
}

func (c *bodyScanner) scanTool(v value) {
	kind := toolDate().ReplaceAllString(v.typeName(), "")
	verb, known := toolTypes[kind]
	switch {
	case !v.startsWith('{'), !known && kind != "":
		c.addUnknownTool(cmp.Or(kind, v.text()))
	case verb == verbConnector:
		c.scanConnectors(v)
	case verb != noVerb:
		c.addModelAction(verb, "")
	case kind == "shell":
		c.scanContainer(v.get("environment"))
	case kind == "code_interpreter":
		c.scanContainer(v.get("container"))
	case kind == "advisor":
		c.addFallbackModel(v.get("model"))
	case kind == "image_generation":
		c.scanAttachment(v.get("input_image_mask"), "")
	}
	c.scanTools(v.get("tools"))
	// An Anthropic client tool has a name and no type, and so may have any other member.
	allowsAnyMember := kind != "" || v.get("name").present() || v.get("function").present()
	for member := range v.members() {
		if !c.scanGeminiTool(member) && !allowsAnyMember {
			c.addUnknownTool(string(member.node().name))
		}
	}
}

// scanGeminiTool adds the action of a tool's member. It reports whether the member is one that Gemini knows, or is null.
func (c *bodyScanner) scanGeminiTool(member value) bool {
	if member.startsWith('n') {
		return true
	}
	for _, tool := range geminiTools {
		if !equalLoosely(member.node().name, tool.name) {
			continue
		}
		if tool.verb == verbConnector {
			c.scanConnectors(member)
		} else if tool.verb != noVerb {
			c.addModelAction(tool.verb, "")
		}
		return true
	}
	return false
}

func (c *bodyScanner) addUnknownTool(tool string) {
	c.add(unknownAction(c.model, fmt.Sprintf("verbot does not know the tool %.40q, which the provider may run itself", tool)))
}

// scanContainer reads where a shell or an interpreter runs.
func (c *bodyScanner) scanContainer(v value) {
	kind := v.typeName()
	network := v.get("network_policy")
	switch {
	case v.startsWith('"'), kind == "container_reference":
		c.addModelAction(verbFetch, "a container that exists already may have network access")
	case network.present() && network.typeName() != "disabled":
		c.addModelAction(verbFetch, "the provider's container would have network access")
	case kind != "" && kind != "local" && kind != "auto" && kind != "container_auto":
		c.addUnknownTool(kind)
	}
}

func (c *bodyScanner) scanConnectors(list value) {
	for v := range list.list() {
		named := false
		for _, address := range [...]value{
			v.get("url"), v.get("server_url"), v.get("streamable_http_transport").get("url"),
			v.get("parameters").get("endpoint"), v.get("external_api").get("endpoint"),
		} {
			if address.present() {
				named = true
				c.add(connectorAction(address.text()))
			}
		}
		id := cmp.Or(v.get("connector_id"), v.get("tunnel_id")).text()
		if id != "" || !named {
			a := newAction(verbConnector, id)
			if !connectorID().MatchString(id) {
				a.Resource, a.MayTouchAny = noModel, true
			}
			c.add(a)
		}
	}
}

var (
	connectorID = protocols.LazyRegexp(`^[\w-]{1,100}$`)
	// A name with other characters, or that ends in a number, is one that may be mapped to another.
	plainHost = protocols.LazyRegexp(`^([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*$|^((0|[1-9]\d{0,2})\.){3}(0|[1-9]\d{0,2})$`)
)

// connectorAction returns the action of calling a server. Its resource is the URL without what may be a secret:
// the user, the query, and any segment that looks like a key.
func connectorAction(address string) protocols.Action {
	a := newAction(verbConnector, noModel)
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || len(u.Host) > maxNameLength || len(u.Path) > 8*maxNameLength {
		a.MayTouchAny = true
		return a
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	segments, plain := protocols.Segments(u.EscapedPath())
	a.MayTouchAny = !plain || !plainHost().MatchString(host)
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	port := strings.TrimLeft(u.Port(), "0")
	if port != "" && u.Scheme+port != "https443" && u.Scheme+port != "http80" {
		host += ":" + port
	}
	a.Resource = u.Scheme + "://" + host
	whole := a.Resource
	for _, segment := range segments {
		whole += "/" + segment
		if len(segment) >= 32 || len(segment) >= 16 && strings.ContainsFunc(segment, unicode.IsDigit) {
			segment = "..."
		}
		a.Resource += "/" + segment
	}
	a.Aliases = []string{whole, whole + "/"}
	return a
}
