// Package model decodes the APIs through which agents talk to their models: Anthropic's Messages, OpenAI's Chat and
// Responses, and Gemini. A request is an action, and so is each tool in it that the provider would run itself.
// It also finds the results of tools in a request, for whoever screens them.
package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// Name is the name of the protocol in rules and actions.
const Name = "model"

const (
	verbInfer     = "infer"
	verbDescribe  = "describe"
	verbLogin     = "login"
	verbUpload    = "upload"
	verbSearch    = "web-search"
	verbFetch     = "web-fetch"
	verbConnector = "connector"
	verbOther     = "other"
)

// In verbs, a fetch counts as a write, since its URL can carry data to any host.
var verbs = protocols.Verbs{
	verbInfer: protocols.Read, verbDescribe: protocols.Read, verbLogin: protocols.Read, verbSearch: protocols.Read,
	verbUpload: protocols.Write, verbFetch: protocols.Write,
	verbConnector: protocols.Unknown, verbOther: protocols.Unknown,
}

// noModel is the resource of a request that names none.
const noModel = "-"

// A Decoder reads the model APIs. It remembers nothing.
type Decoder struct{}

var (
	_ protocols.HTTPDecoder      = Decoder{}
	_ protocols.ToolResultFinder = Decoder{}
	_ protocols.WebSocketDecoder = Decoder{}
)

// Recognise claims the APIs' paths under any prefix, and all else on the providers' own hosts.
func (Decoder) Recognise(r *protocols.Request) protocols.Claim {
	match := matchRoute(r)
	if match.verb == verbInfer || match.verb == verbSearch {
		return protocols.Claim{Recognised: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Recognised: match.verb != ""}
}

// JudgesMessages reports whether a request opens a WebSocket to a model.
func (d Decoder) JudgesMessages(r *protocols.Request) bool {
	return r.Upgrade() == "websocket" && d.MayHaveToolResults(r)
}

// Decode returns the request's own action, and then one for each thing that it lets the provider do elsewhere.
func (Decoder) Decode(r *protocols.Request) []protocols.Action {
	match := matchRoute(r)
	a := newAction(match.verb, r.Path)
	switch {
	case !match.isUnambiguous:
		a = unknownAction(r.Path, protocols.ErrPath.Error())
	case r.Overridden():
		a = unknownAction(r.Path, protocols.ErrMethod.Error())
	case match.isUnsupported, r.Upgrade() != "" && !match.isWebSocket:
		a = unknownAction(r.Path, errUnsupportedAPI.Error())
	case match.isWebSocket && !r.Message:
		a.Resource, a.Discovery = noModel, true
	case match.verb == verbInfer, match.verb == verbSearch:
		c, err := scan(r, match)
		if err != nil {
			return []protocols.Action{unknownAction(r.Path, err.Error())}
		}
		return c.actions
	case match.verb == verbDescribe:
		a.Discovery = true
	case match.verb == verbLogin && r.To.Host != "platform.claude.com" && r.To.Host != "auth.openai.com":
		a.Effect, a.Note = protocols.Secret, "its response holds live tokens"
	case match.verb != verbLogin && match.verb != verbUpload:
		a.Verb, a.Note = verbOther, "this part of the API is not needed to talk to a model"
	}
	return []protocols.Action{a}
}

func newAction(verb, resource string) protocols.Action {
	return protocols.Action{Protocol: Name, Verb: verb, Resource: resource, Effect: verbs[verb]}
}

func unknownAction(resource, why string) protocols.Action {
	return protocols.Unclassified(Name, resource, why)
}

var errUnsupportedAPI = errors.New("verbot does not read this API; it reads Messages, Chat Completions, Responses and generateContent")

// scan parses a request's body, and scans it.
func scan(r *protocols.Request, match routeMatch) (*bodyScanner, error) {
	if err := checkJSONBody(r); err != nil {
		return nil, err
	}
	c := &bodyScanner{toolByCallID: map[string]value{}}
	body, err := parseDocument(r.Body)
	if err == nil {
		c.scanBody(body, match)
		err = body.doc.ambiguity
	}
	if err != nil {
		return nil, fmt.Errorf("the request's body cannot be read: %w", err)
	}
	return c, nil
}

// checkJSONBody refuses a body that a server would read as something other than JSON.
func checkJSONBody(r *protocols.Request) error {
	if r.Partial {
		return errors.New("the request's body is too large to read, or in an unknown encoding")
	}
	kinds, err := r.TextTypes()
	isOtherFormat := func(kind string) bool {
		return strings.HasPrefix(kind, "multipart/") || strings.Contains(kind, "proto")
	}
	if slices.ContainsFunc(kinds, isOtherFormat) {
		return errors.New("the request's Content-Type is not JSON")
	}
	return err
}
