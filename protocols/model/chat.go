package model

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

const (
	maxActions = 100
	maxName    = 256
)

// A chat is what has been found in a request's body. Every body is searched for the forms of every API,
// since gateways take one API's forms in another's requests.
type chat struct {
	actions []protocols.Action
	// model is the one that the part in hand is for.
	model string

	results []result
	// names has the tool of each call, by its id.
	names map[string]value
	// texts counts the user's texts so far.
	texts int
	// unreadable says why some result cannot be read. The actions are sound even so.
	unreadable error
}

func (c *chat) add(a protocols.Action) {
	switch {
	case len(c.actions) > maxActions:
	case slices.ContainsFunc(c.actions, func(b protocols.Action) bool {
		return a.Verb == b.Verb && a.Resource == b.Resource && a.MayTouchAny == b.MayTouchAny && slices.Equal(a.Aliases, b.Aliases)
	}):
	case len(c.actions) == maxActions:
		c.actions = append(c.actions, unknown(c.model, fmt.Sprintf("the request names more than %d models and connectors", maxActions)))
	default:
		c.actions = append(c.actions, a)
	}
}

// may adds an action on the model.
func (c *chat) may(verb, why string) {
	a := action(verb, c.model)
	a.MayTouchAny, a.Note = c.model == noModel, why
	c.add(a)
}

// body reads all that was sent to a place.
func (c *chat) body(v value, at place) {
	c.model = noModel
	for member := range v.members() {
		if string(member.node().name) == "_method" {
			c.add(unknown(noModel, protocols.ErrMethod.Error()))
		}
	}
	if at.socket {
		switch kind := v.kind(); kind {
		case "response.create", "response.append":
		case "response.cancel", "response.interrupt", "response.processed":
			a := action(verbInfer, noModel)
			a.Discovery = true
			c.add(a)
			c.request(v)
			return
		default:
			c.unreadable = fmt.Errorf("verbot does not know a message of type %.40q", kind)
			c.add(unknown(noModel, c.unreadable.Error()))
		}
	}
	batch := v.get("requests")
	for entry := range batch.list() {
		c.infer(cmp.Or(entry.get("params"), entry), at)
	}
	if len(c.actions) == 0 || !batch.present() || v.get("model").present() {
		c.infer(v, at)
	} else {
		c.request(v)
	}
}

// searchModels matches the models that search the web with no tool declared.
var searchModels = protocols.LazyRegexp(`(?i)search|:online|(^|/)sonar`)

// infer reads a request to one model.
func (c *chat) infer(v value, at place) {
	named := modelName(cmp.Or(v.get("model"), v.get("request").get("model")).text())
	c.model = cmp.Or(modelName(at.model), named, noModel)
	a := action(at.verb, c.model)
	a.MayTouchAny = c.model == noModel
	if named != "" && named != c.model {
		a.Aliases = []string{named}
	}
	c.add(a)
	if searchModels().MatchString(c.model + "/" + named) {
		c.may(verbSearch, "this model searches the web")
	}
	for fallback := range v.get("fallbacks").list() {
		c.also(cmp.Or(fallback.get("model"), fallback))
	}
	for fallback := range v.get("models").list() {
		c.also(fallback)
	}
	c.request(v)
}

// also adds another model that the request may reach.
func (c *chat) also(model value) {
	if name := modelName(model.text()); name != "" {
		c.add(action(verbInfer, name))
		if searchModels().MatchString(name) {
			c.add(action(verbSearch, name))
		}
	}
}

// modelName returns "" for what can be no model's name.
func modelName(given string) string {
	if len(given) > maxName {
		return ""
	}
	return strings.TrimPrefix(strings.TrimSpace(given), "models/")
}

func (c *chat) request(v value) {
	if !v.is('{') {
		return
	}
	c.declarations(v)
	for _, name := range []string{"system", "system_instruction", "instructions", "images", "mask", "content"} {
		c.item(v.get(name), "system")
	}
	for variable := range v.get("prompt").get("variables").members() {
		c.item(variable, "system")
	}
	for _, name := range []string{"messages", "input", "contents"} {
		c.item(v.get(name), "user")
	}
	for trace := range v.get("traces").list() {
		c.item(trace.get("items"), "system")
	}
	for _, wrapper := range []string{"request", "generate_content_request", "response", "extra_body", "google"} {
		c.request(v.get(wrapper))
	}
}

// item reads a message, a part of one, or a list of either.
func (c *chat) item(v value, role string) {
	switch {
	case v.is('['):
		for member := range v.members() {
			c.item(member, role)
		}
		return
	case v.is('"') && role == "user":
		c.texts++
		return
	case !v.is('{'):
		return
	}
	kind := v.kind()
	role = cmp.Or(strings.ToLower(v.get("role").text()), role)
	c.attachment(v, kind)
	c.noteCalls(v, kind)
	if c.result(v, kind, role) {
		return
	}
	if kind == "agent_message" || kind == "reasoning" || kind == "document" {
		role = "assistant"
	}
	c.item(v.get("text"), role)
	c.item(v.get("content"), role)
	c.item(v.get("parts"), role)
	c.item(v.get("source").get("content"), role)
}

// ownFile matches a file that was uploaded to Gemini.
var ownFile = protocols.LazyRegexp(`^(https://generativelanguage\.googleapis\.com/v1\w*/)?files/[\w-]+$`)

// attachment looks at a part for tools that it brings along, and for a URL that the provider would fetch.
func (c *chat) attachment(v value, kind string) {
	if kind != "mcp_list_tools" { // which only describes those of a connector
		c.tools(v.get("tools"))
	}
	if tool := v.get("tool"); tool.is('{') {
		c.tool(cmp.Or(tool.get("definition"), tool))
	}
	source, file := v.get("source"), v.get("file")
	for _, link := range [...]value{
		source.get("url"), source.get("s3_location").get("uri"), v.get("file_data").get("file_uri"),
		v.get("image_url"), v.get("file_url"), v.get("video_url"), v.get("audio_url"), v.get("document_url"),
	} {
		link = cmp.Or(link.get("url"), link)
		if link.present() && !bytes.HasPrefix(link.raw(), []byte(`"data:`)) {
			c.fetch(link.text())
		}
	}
	// Gateways also take a URL in place of a file's id or data.
	for _, link := range [...]value{
		v.get("file_id"), v.get("file_data"), file.get("file_id"), file.get("file_data"), v.get("input_audio").get("data"),
	} {
		raw := link.raw()
		if link.is('"') && !bytes.HasPrefix(raw, []byte(`"data:`)) && strings.Contains(link.text(), ":") {
			c.fetch(link.text())
		}
	}
}

func (c *chat) fetch(link string) {
	if link != "" && !strings.HasPrefix(link, "data:") && !ownFile().MatchString(link) {
		c.may(verbFetch, "the provider would fetch an attachment from "+connector(link).Resource)
	}
}
