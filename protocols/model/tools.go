package model

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"verbot/protocols"
)

// contained marks a tool that the agent runs itself, or that the provider runs with no way out.
const contained = ""

// toolTypes has the verb of each type of tool, without its date.
var toolTypes = map[string]string{
	"function": contained, "custom": contained, "namespace": contained, "local_shell": contained, "apply_patch": contained,
	"bash": contained, "text_editor": contained, "memory": contained,
	"computer": contained, "computer_use": contained, "computer_use_preview": contained, "computer_toolset": contained,
	"browser_toolset": contained,
	"tool_search":     contained, "tool_search_tool_regex": contained, "tool_search_tool_bm25": contained, "tool_reference": contained,
	"code_execution": contained, "programmatic_tool_calling": contained, "file_search": contained, "image_generation": contained,
	"advisor":     contained,
	"mcp_toolset": contained, "mcp_tool_reference": contained, "mcp_toolset_reference": contained, // these pick from mcp_servers
	"shell": contained, "code_interpreter": contained, // but see container

	"web_search": verbSearch, "web_search_preview": verbSearch, "x_search": verbSearch,
	"web_fetch": verbFetch,
	"mcp":       verbConnector,
}

// geminiTools are the members of a tool that has no type.
var geminiTools = []struct{ name, verb string }{
	{"function_declarations", contained}, {"code_execution", contained}, {"computer_use", contained}, {"file_search", contained},
	{"google_search", verbSearch}, {"google_search_retrieval", verbSearch}, {"enterprise_web_search", verbSearch},
	{"google_maps", verbSearch},
	{"parallel_ai_search", verbSearch}, {"exa_ai_search", verbSearch},
	{"url_context", verbFetch},
	{"mcp_servers", verbConnector}, {"retrieval", verbConnector},
}

var toolDate = protocols.LazyRegexp(`_\d{4}_?\d\d_?\d\d$`)

// declarations reads the places in a request where it can give the provider a tool.
func (c *chat) declarations(v value) {
	c.tools(v.get("tools"))
	if choice := v.get("tool_choice"); toolTypes[toolDate().ReplaceAllString(choice.kind(), "")] == verbSearch {
		c.tool(choice)
	}
	c.connectors(v.get("mcp_servers"))
	c.connectors(v.get("data_sources"))
	if v.get("web_search_options").present() || v.get("search_parameters").present() {
		c.may(verbSearch, "")
	}
	for plugin := range v.get("plugins").list() {
		if id := plugin.get("id").text(); id == "web" {
			c.may(verbSearch, "")
		} else {
			c.strange(id)
		}
	}
	if container := v.get("container"); container.is('{') {
		c.container(container)
	}
	// Codex's search tool can also open a page, by a search result's id or by any URL.
	for command := range v.get("commands").members() {
		for step := range command.list() {
			if ref := step.get("ref_id").text(); strings.ContainsAny(ref, ":./") {
				c.may(verbFetch, "the provider would open "+connector(ref).Resource)
			}
		}
	}
	stored := cmp.Or(v.get("agent"), v.get("agent_reference"))
	if stored.is('{') || v.get("prompt").is('{') {
		for _, verb := range []string{verbSearch, verbFetch, verbConnector} {
			a := action(verb, c.model)
			a.Assumed, a.MayTouchAny, a.Note = true, true, "a stored prompt or agent may hold any tool"
			c.add(a)
		}
	}
}

func (c *chat) tools(list value) {
	for tool := range list.list() {
		c.tool(tool)
	}
}

func (c *chat) tool(v value) {
	kind := toolDate().ReplaceAllString(v.kind(), "")
	switch verb, known := toolTypes[kind]; {
	case !v.is('{'), !known && kind != "":
		c.strange(cmp.Or(kind, v.text()))
	case verb == verbConnector:
		c.connectors(v)
	case verb != contained:
		c.may(verb, "")
	case kind == "shell":
		c.container(v.get("environment"))
	case kind == "code_interpreter":
		c.container(v.get("container"))
	case kind == "advisor":
		c.also(v.get("model"))
	case kind == "image_generation":
		c.attachment(v.get("input_image_mask"), "")
	}
	c.tools(v.get("tools"))
	// One of Anthropic's that the agent runs has a name and no type, and so may have any other member.
	open := kind != "" || v.get("name").present() || v.get("function").present()
	for member := range v.members() {
		if !c.geminiTool(member) && !open {
			c.strange(string(member.node().name))
		}
	}
}

// geminiTool reports whether a tool's member is one that Gemini knows, or is null.
func (c *chat) geminiTool(member value) bool {
	if member.is('n') {
		return true
	}
	for _, tool := range geminiTools {
		if !resembles(member.node().name, tool.name) {
			continue
		}
		if tool.verb == verbConnector {
			c.connectors(member)
		} else if tool.verb != contained {
			c.may(tool.verb, "")
		}
		return true
	}
	return false
}

func (c *chat) strange(tool string) {
	c.add(unknown(c.model, fmt.Sprintf("verbot does not know the tool %.40q, which the provider may run itself", tool)))
}

// container reads where a shell or an interpreter runs.
func (c *chat) container(v value) {
	kind, network := v.kind(), v.get("network_policy")
	switch {
	case v.is('"'), kind == "container_reference":
		c.may(verbFetch, "a container that exists already may have network access")
	case network.present() && network.kind() != "disabled":
		c.may(verbFetch, "the provider's container would have network access")
	case kind != "" && kind != "local" && kind != "auto" && kind != "container_auto":
		c.strange(kind)
	}
}

func (c *chat) connectors(list value) {
	for v := range list.list() {
		named := false
		for _, address := range [...]value{
			v.get("url"), v.get("server_url"), v.get("streamable_http_transport").get("url"),
			v.get("parameters").get("endpoint"), v.get("external_api").get("endpoint"),
		} {
			if address.present() {
				named = true
				c.add(connector(address.text()))
			}
		}
		id := cmp.Or(v.get("connector_id"), v.get("tunnel_id")).text()
		if id != "" || !named {
			a := action(verbConnector, id)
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

// connector returns the action of calling a server. Its resource is the URL without what may be a secret:
// the user, the query, and any segment that looks like a key.
func connector(address string) protocols.Action {
	a := action(verbConnector, noModel)
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || len(u.Host) > maxName || len(u.Path) > 8*maxName {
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
