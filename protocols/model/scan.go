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
	maxActions    = 100
	maxNameLength = 256
)

// A bodyScanner collects the actions and the tool results in a request's body. It looks for the fields of every API, since
// gateways accept one API's fields in another's requests.
type bodyScanner struct {
	actions []protocols.Action
	// model is the one that the current part of the body is for.
	model string

	results []toolResult
	// toolByCallID has the tool of each call, by its id.
	toolByCallID map[string]value
	// userTexts counts the user's messages so far.
	userTexts int
	// resultErr says why some tool result cannot be read. The actions are valid even so.
	resultErr error
}

func (c *bodyScanner) add(a protocols.Action) {
	isDuplicate := func(b protocols.Action) bool {
		return a.Verb == b.Verb && a.Resource == b.Resource && a.MayTouchAny == b.MayTouchAny && slices.Equal(a.Aliases, b.Aliases)
	}
	switch {
	case len(c.actions) > maxActions, slices.ContainsFunc(c.actions, isDuplicate):
	case len(c.actions) == maxActions:
		c.actions = append(c.actions, unknownAction(c.model,
			fmt.Sprintf("the request names more than %d models and connectors", maxActions)))
	default:
		c.actions = append(c.actions, a)
	}
}

// addModelAction adds an action on the model.
func (c *bodyScanner) addModelAction(verb, why string) {
	a := newAction(verb, c.model)
	a.MayTouchAny = c.model == noModel
	a.Note = why
	c.add(a)
}

// scanBody scans a whole request body, or one WebSocket message.
func (c *bodyScanner) scanBody(v value, match routeMatch) {
	c.model = noModel
	for member := range v.members() {
		if string(member.node().name) == "_method" {
			c.add(unknownAction(noModel, protocols.ErrMethod.Error()))
		}
	}
	if match.isWebSocket {
		kind := v.typeName()
		switch kind {
		case "response.create", "response.append":
		case "response.cancel", "response.interrupt", "response.processed":
			a := newAction(verbInfer, noModel)
			a.Discovery = true
			c.add(a)
			c.scanRequest(v)
			return
		default:
			c.resultErr = fmt.Errorf("verbot does not know a message of type %.40q", kind)
			c.add(unknownAction(noModel, c.resultErr.Error()))
		}
	}
	batch := v.get("requests")
	for entry := range batch.list() {
		c.scanInference(cmp.Or(entry.get("params"), entry), match)
	}
	if len(c.actions) == 0 || !batch.present() || v.get("model").present() {
		c.scanInference(v, match)
	} else {
		c.scanRequest(v)
	}
}

// searchModels matches the models that search the web with no tool declared.
var searchModels = protocols.LazyRegexp(`(?i)search|:online|(^|/)sonar`)

// scanInference reads a request to one model.
func (c *bodyScanner) scanInference(v value, match routeMatch) {
	named := modelName(cmp.Or(v.get("model"), v.get("request").get("model")).text())
	c.model = cmp.Or(modelName(match.model), named, noModel)
	a := newAction(match.verb, c.model)
	a.MayTouchAny = c.model == noModel
	if named != "" && named != c.model {
		a.Aliases = []string{named}
	}
	c.add(a)
	if searchModels().MatchString(c.model + "/" + named) {
		c.addModelAction(verbSearch, "this model searches the web")
	}
	for fallback := range v.get("fallbacks").list() {
		c.addFallbackModel(cmp.Or(fallback.get("model"), fallback))
	}
	for fallback := range v.get("models").list() {
		c.addFallbackModel(fallback)
	}
	c.scanRequest(v)
}

// addFallbackModel adds another model that the request may reach.
func (c *bodyScanner) addFallbackModel(model value) {
	if name := modelName(model.text()); name != "" {
		c.add(newAction(verbInfer, name))
		if searchModels().MatchString(name) {
			c.add(newAction(verbSearch, name))
		}
	}
}

// modelName returns "" for what can be no model's name.
func modelName(given string) string {
	if len(given) > maxNameLength {
		return ""
	}
	return strings.TrimPrefix(strings.TrimSpace(given), "models/")
}

func (c *bodyScanner) scanRequest(v value) {
	if !v.startsWith('{') {
		return
	}
	c.scanToolDeclarations(v)
	for _, name := range []string{"system", "system_instruction", "instructions", "images", "mask", "content"} {
		c.scanItem(v.get(name), "system")
	}
	for variable := range v.get("prompt").get("variables").members() {
		c.scanItem(variable, "system")
	}
	for _, name := range []string{"messages", "input", "contents"} {
		c.scanItem(v.get(name), "user")
	}
	for trace := range v.get("traces").list() {
		c.scanItem(trace.get("items"), "system")
	}
	for _, wrapper := range []string{"request", "generate_content_request", "response", "extra_body", "google"} {
		c.scanRequest(v.get(wrapper))
	}
}

// scanItem reads a message, a part of one, or a list of either.
func (c *bodyScanner) scanItem(v value, role string) {
	switch {
	case v.startsWith('['):
		for member := range v.members() {
			c.scanItem(member, role)
		}
		return
	case v.startsWith('"') && role == "user":
		c.userTexts++
		return
	case !v.startsWith('{'):
		return
	}
	kind := v.typeName()
	role = cmp.Or(strings.ToLower(v.get("role").text()), role)
	c.scanAttachment(v, kind)
	c.recordToolCalls(v, kind)
	if c.scanToolResult(v, kind, role) {
		return
	}
	if kind == "agent_message" || kind == "reasoning" || kind == "document" {
		role = "assistant"
	}
	c.scanItem(v.get("text"), role)
	c.scanItem(v.get("content"), role)
	c.scanItem(v.get("parts"), role)
	c.scanItem(v.get("source").get("content"), role)
}

// geminiUpload matches a file that was uploaded to Gemini.
var geminiUpload = protocols.LazyRegexp(`^(https://generativelanguage\.googleapis\.com/v1\w*/)?files/[\w-]+$`)

// scanAttachment scans a content part for tools that it declares, and for a URL that the provider would fetch.
func (c *bodyScanner) scanAttachment(v value, kind string) {
	if kind != "mcp_list_tools" { // which only describes those of a connector
		c.scanTools(v.get("tools"))
	}
	if tool := v.get("tool"); tool.startsWith('{') {
		c.scanTool(cmp.Or(tool.get("definition"), tool))
	}
	source := v.get("source")
	file := v.get("file")
	for _, link := range [...]value{
		source.get("url"), source.get("s3_location").get("uri"), v.get("file_data").get("file_uri"),
		v.get("image_url"), v.get("file_url"), v.get("video_url"), v.get("audio_url"), v.get("document_url"),
	} {
		link = cmp.Or(link.get("url"), link)
		if link.present() && !bytes.HasPrefix(link.raw(), []byte(`"data:`)) {
			c.addFetch(link.text())
		}
	}
	// Gateways also take a URL in place of a file's id or data.
	for _, link := range [...]value{
		v.get("file_id"), v.get("file_data"), file.get("file_id"), file.get("file_data"), v.get("input_audio").get("data"),
	} {
		raw := link.raw()
		if link.startsWith('"') && !bytes.HasPrefix(raw, []byte(`"data:`)) && strings.Contains(link.text(), ":") {
			c.addFetch(link.text())
		}
	}
}

func (c *bodyScanner) addFetch(link string) {
	if link != "" && !strings.HasPrefix(link, "data:") && !geminiUpload().MatchString(link) {
		c.addModelAction(verbFetch, "the provider would fetch an attachment from "+connectorAction(link).Resource)
	}
}
