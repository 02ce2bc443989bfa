package aws

import (
	_ "embed"
	"slices"
	"strings"

	"verbot/protocols"
)

//go:embed inference.txt
var inferenceTable string

// bedrockSigningTwins pairs Bedrock's two signing names. Clients use either name at either endpoint.
var bedrockSigningTwins = map[string]string{"bedrock": "bedrock-mantle", "bedrock-mantle": "bedrock"}

// namesModelInBody reports whether a request is for an inference API, whose body says which model and tools it uses.
func (c *apiRequest) namesModelInBody() bool {
	if c.wire != restJSON || !strings.Contains(c.Path, "/v1/") {
		return false
	}
	found, _ := c.matchREST()
	return slices.ContainsFunc(found, func(m operationMatch) bool { return m.nameMember == "model" })
}

// clientTools has the type prefixes of tools that the caller runs itself, or that only search the request's own tools.
var clientTools = []string{
	"function", "custom", "namespace", "local_shell", "apply_patch", "tool_search", "bash_", "text_editor_", "computer", "memory_",
}

// classifyInference leaves a request as a read unless it asks the service to run a tool, which may call a Lambda function or
// send data to any host.
func classifyInference(request protocols.JSON) []bodyAction {
	runsTools := slices.ContainsFunc(request.Named("web_search_options"), func(v protocols.JSON) bool { return !v.Absent() })
	for _, servers := range request.Named("mcp_servers") {
		for range servers.Items() {
			runsTools = true
		}
	}
	for _, tools := range request.Named("tools") {
		for tool := range tools.Items() {
			runsTools = runsTools || slices.ContainsFunc(tool.Named("type"), isServerTool)
		}
	}
	if runsTools {
		return []bodyAction{{effect: protocols.Write, note: "it has the service run tools, which can act and reach other hosts"}}
	}
	return nil
}

func isServerTool(kind protocols.JSON) bool {
	return !kind.Absent() && !slices.ContainsFunc(clientTools, func(start string) bool { return strings.HasPrefix(kind.Text(), start) })
}
