package aws

import (
	_ "embed"
	"slices"
	"strings"

	"verbot/protocols"
)

//go:embed inference.txt
var inferenceTable string

// twinScopes has the other name under which clients sign for each of Bedrock's two endpoints.
var twinScopes = map[string]string{"bedrock": "bedrock-mantle", "bedrock-mantle": "bedrock"}

// namesModelInBody reports whether a request is for an inference API, whose body says which model and tools it uses.
func (c *call) namesModelInBody() bool {
	if c.wire != restJSON || !strings.Contains(c.Path, "/v1/") {
		return false
	}
	found, _ := c.rest()
	return slices.ContainsFunc(found, func(m match) bool { return m.naming == "model" })
}

// clientTools has the starts of the types of tool that the caller runs itself, or that only search the request's own tools.
var clientTools = []string{
	"function", "custom", "namespace", "local_shell", "apply_patch", "tool_search", "bash_", "text_editor_", "computer", "memory_",
}

// inference is a read unless the service is asked to run a tool: that may call a Lambda function, or carry data to any host.
func inference(request protocols.JSON) []part {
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
		return []part{{effect: protocols.Write, why: "it has the service run tools, which can act and reach other hosts"}}
	}
	return nil
}

func isServerTool(kind protocols.JSON) bool {
	return !kind.Absent() && !slices.ContainsFunc(clientTools, func(start string) bool { return strings.HasPrefix(kind.Text(), start) })
}
