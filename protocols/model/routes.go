package model

import (
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
)

// An apiFamily is a family of servers that share the form of their errors.
type apiFamily uint8

const (
	openAI apiFamily = iota
	anthropic
	gemini
)

// A route matches the end of a path, since gateways and clouds add their own prefixes. In a suffix, a colon separates segments
// as a slash does, each segment is a glob, and $ stands for the model.
type route struct {
	api          apiFamily
	method, verb string
	suffixes     []pathSuffix
}

type pathSuffix struct {
	globs []string
	// model is the index of the segment that names it, or -1.
	model int
}

const (
	// methodUpgrade is the method of an upgrade.
	methodUpgrade = "UPGRADE"
	// verbUnsupported marks a route that sends text to a model in a format that this package does not parse.
	verbUnsupported = "unread"
)

func newRoute(a apiFamily, method, verb, suffixes string) route {
	r := route{api: a, method: method, verb: verb}
	for text := range strings.FieldsSeq(suffixes) {
		globs := strings.FieldsFunc(text, func(c rune) bool { return c == '/' || c == ':' })
		model := slices.Index(globs, "$")
		if model >= 0 {
			globs[model] = "*"
		}
		r.suffixes = append(r.suffixes, pathSuffix{globs, model})
	}
	return r
}

var routes = []route{
	newRoute(anthropic, http.MethodPost, verbInfer, `v1/messages v1/messages/count_tokens v1/messages/batches v1/complete
		models/$:rawPredict models/$:streamRawPredict model/$/invoke model/$/invoke-with-response-stream`),
	newRoute(openAI, http.MethodPost, verbInfer,
		`deployments/$/chat/completions deployments/$/embeddings chat/completions v1/completions v1/embeddings
		responses responses/compact responses/input_tokens v1/images/generations codex/images/generations v1/images/edits codex/images/edits
		v1/memories/trace_summarize codex/memories/trace_summarize v1/guardian codex/guardian v1/guardian-* codex/guardian-*`),
	newRoute(openAI, methodUpgrade, verbInfer, `responses v1/guardian codex/guardian v1/guardian-* codex/guardian-*`),
	newRoute(gemini, http.MethodPost, verbInfer, `v1internal:generateContent v1internal:streamGenerateContent v1internal:countTokens
		$:generateContent $:streamGenerateContent $:countTokens models/$:embedContent models/$:batchEmbedContents cachedContents`),
	newRoute(openAI, http.MethodPost, verbSearch, `v1/alpha/search codex/alpha/search`),

	newRoute(anthropic, http.MethodPost, verbUnsupported, `model/$/converse model/$/converse-stream`),
	newRoute(openAI, http.MethodPost, verbUnsupported, `v1/realtime/calls codex/realtime/calls threads/*/runs/*/submit_tool_outputs`),
	newRoute(openAI, methodUpgrade, verbUnsupported, `v1/realtime openai/realtime codex/realtime`),
	newRoute(gemini, http.MethodPost, verbUnsupported, `v1beta/interactions $:batchGenerateContent`),
	newRoute(gemini, methodUpgrade, verbUnsupported, `*BidiGenerateContent*`),

	newRoute(gemini, http.MethodPost, verbUpload, `upload/v1*/files`),
	newRoute(gemini, http.MethodPut, verbUpload, `upload/v1*/files`),
	newRoute(openAI, http.MethodPost, verbUpload,
		`v1/files openai/files v1/uploads v1/uploads/*/parts v1/uploads/*/complete v1/containers/*/files
		backend-api/files backend-api/files/*/uploaded`),

	newRoute(openAI, http.MethodPost, verbLogin, `oauth/token`),

	newRoute(anthropic, http.MethodGet, verbDescribe, `api/hello v1/oauth/hello api/web/domain_info api/directory/server-urls
		api/oauth/profile api/oauth/usage api/oauth/account/settings api/oauth/claude_cli/roles api/oauth/claude_cli/client_data
		api/claude_cli_profile api/claude_cli/bootstrap api/claude_code_* api/claude_code/settings api/claude_code/policy_limits
		api/claude_code/organizations/metrics_enabled api/organization/claude_code_first_token_date v1/mcp_servers
		mcp-registry/v0/servers`),
	newRoute(anthropic, http.MethodPost, verbDescribe, `api/eval/sdk-*`), // Claude Code's feature flags
	newRoute(openAI, http.MethodGet, verbDescribe, `v1*/models v1*/models/* openai/models codex/models
		wham/accounts/check wham/config/bundle wham/settings/user wham/usage`),
	newRoute(gemini, http.MethodPost, verbDescribe,
		`v1internal:loadCodeAssist v1internal:retrieveUserQuota v1internal:listExperiments v1internal:fetchAdminControls`),
	newRoute(gemini, http.MethodGet, verbDescribe, `v1internal:getCodeAssistGlobalUserSetting`),
}

// providers are the hosts that serve nothing but an API.
var providers = map[string]apiFamily{
	"api.anthropic.com": anthropic, "api.openai.com": openAI, "generativelanguage.googleapis.com": gemini,
	"cloudcode-pa.googleapis.com": gemini,
}

// A routeMatch is what a request's method and path say about it. Its verb is empty if the request is not for a model API.
type routeMatch struct {
	api         apiFamily
	verb, model string
	// isUnambiguous says that every server reads the path alike.
	isUnambiguous              bool
	isWebSocket, isUnsupported bool
}

func matchRoute(r *protocols.Request) routeMatch {
	segments, plain := protocols.Segments(r.Path)
	if last := len(segments) - 1; last >= 0 {
		if colon := strings.LastIndexByte(segments[last], ':'); colon >= 0 {
			segments = append(segments[:last], segments[last][:colon], segments[last][colon+1:])
		}
	}
	method := strings.ToUpper(r.Method)
	switch {
	case r.Upgrade() != "":
		method = methodUpgrade
	case method == http.MethodHead:
		method = http.MethodGet
	case r.Overridden():
		method = http.MethodPost // the worst that it could be taken for
	}
	match := routeMatch{isUnambiguous: plain}
	provider, isProvider := providers[r.To.Host]
	for _, route := range routes {
		if model, ok := route.match(method, segments); ok {
			match.api = route.api
			match.verb = route.verb
			match.model = model
			match.isUnsupported = route.verb == verbUnsupported
			match.isWebSocket = route.verb == verbInfer && r.Upgrade() == "websocket" && r.Method == http.MethodGet
			break
		}
	}
	if isProvider {
		match.api = provider
	}
	whole := "/" + strings.Join(segments, "/") + "/"
	switch {
	case match.verb != "":
	case strings.HasPrefix(whole, "/api/event_logging/"), strings.HasPrefix(whole, "/backend-api/codex/analytics-events/"):
		// Telemetry is left to web rules, which can refuse it quietly.
	case isProvider && whole == "//" && method == http.MethodGet:
		match.verb = verbDescribe // with which a client warms its connection up
	case isProvider, strings.HasPrefix(whole, "/backend-api/codex/"):
		match.verb = verbOther
	}
	return match
}

func (r route) match(method string, segments []string) (model string, ok bool) {
	if r.method != method {
		return "", false
	}
	for _, t := range r.suffixes {
		if model, ok := t.match(segments); ok {
			return model, true
		}
	}
	return "", false
}

func (t pathSuffix) match(segments []string) (model string, ok bool) {
	start := len(segments) - len(t.globs)
	if start >= 0 && protocols.StartsWith(segments[start:], t.globs...) {
		if t.model >= 0 {
			model = segments[start+t.model]
		}
		return model, true
	}
	// On Bedrock the model may be an ARN, which holds a slash.
	if t.globs[0] == "model" && start > 0 && protocols.StartsWith(segments[start-1:], "model", "arn:*") &&
		protocols.StartsWith(segments[start+1:], t.globs[1:]...) {
		return segments[start] + "/" + segments[start+1], true
	}
	return "", false
}
