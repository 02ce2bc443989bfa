package mcp

import "verbot/protocols"

// Hints are a tool's annotations, with the specification's defaults for those that it leaves out.
type Hints struct {
	ReadOnly    bool `json:"read_only"`
	Destructive bool `json:"destructive"`
	Idempotent  bool `json:"idempotent"`
	OpenWorld   bool `json:"open_world"`
}

func hintsOf(tool protocols.JSON) Hints {
	annotations := tool.Get("annotations")
	is := func(name, value string) bool { return string(annotations.Get(name)) == value }
	h := Hints{ReadOnly: is("readOnlyHint", "true"), OpenWorld: !is("openWorldHint", "false")}
	if !h.ReadOnly { // the other two have no meaning otherwise
		h.Destructive, h.Idempotent = !is("destructiveHint", "false"), is("idempotentHint", "true")
	}
	return h
}

// Effect returns what the hints say that a call does.
func (h Hints) Effect() protocols.Effect {
	switch {
	case h.ReadOnly:
		return protocols.Read
	case h.Destructive:
		return protocols.Destructive
	}
	return protocols.Write
}

// A Tool is an entry of a server's list of tools.
type Tool struct {
	Name  string
	Hints Hints
}

// A Pin is what is known of a tool. The zero Pin stands for a tool that has not been listed.
type Pin struct {
	// Hints are the ones that it was first listed with.
	Hints           Hints
	Listed, Changed bool
}

// Pins keep each tool's hints as they were first seen. They are safe for concurrent use.
type Pins interface {
	Pin(server, tool string) Pin
	// RecordTools records one page of a server's list of tools.
	RecordTools(server string, tools []Tool)
}
