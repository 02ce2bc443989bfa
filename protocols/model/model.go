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

// verbs has a fetch as a write, since its URL takes data to any host.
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
	at := locate(r)
	if at.verb == verbInfer || at.verb == verbSearch {
		return protocols.Claim{Recognised: true, Body: protocols.WholeBody}
	}
	return protocols.Claim{Recognised: at.verb != ""}
}

// JudgesMessages reports whether a request opens a WebSocket to a model.
func (d Decoder) JudgesMessages(r *protocols.Request) bool {
	return r.Upgrade() == "websocket" && d.MayHaveToolResults(r)
}

// Decode returns the request's own action, and then one for each thing that it lets the provider do elsewhere.
func (Decoder) Decode(r *protocols.Request) []protocols.Action {
	at := locate(r)
	a := action(at.verb, r.Path)
	switch {
	case !at.plain:
		a = unknown(r.Path, protocols.ErrPath.Error())
	case r.Overridden():
		a = unknown(r.Path, protocols.ErrMethod.Error())
	case at.unread, r.Upgrade() != "" && !at.socket:
		a = unknown(r.Path, errUnread.Error())
	case at.socket && !r.Message:
		a.Resource, a.Discovery = noModel, true
	case at.verb == verbInfer, at.verb == verbSearch:
		c, err := read(r, at)
		if err != nil {
			return []protocols.Action{unknown(r.Path, err.Error())}
		}
		return c.actions
	case at.verb == verbDescribe:
		a.Discovery = true
	case at.verb == verbLogin && r.To.Host != "platform.claude.com" && r.To.Host != "auth.openai.com":
		a.Effect, a.Note = protocols.Secret, "its answer holds live tokens"
	case at.verb != verbLogin && at.verb != verbUpload:
		a.Verb, a.Note = verbOther, "this part of the API is not needed to talk to a model"
	}
	return []protocols.Action{a}
}

func action(verb, resource string) protocols.Action {
	return protocols.Action{Protocol: Name, Verb: verb, Resource: resource, Effect: verbs[verb]}
}

func unknown(resource, why string) protocols.Action {
	return protocols.Unclassified(Name, resource, why)
}

var errUnread = errors.New("verbot does not read this API; it reads Messages, Chat Completions, Responses and generateContent")

// read goes through a request's body.
func read(r *protocols.Request, at place) (*chat, error) {
	if err := checkForm(r); err != nil {
		return nil, err
	}
	c := &chat{names: map[string]value{}}
	body, err := parse(r.Body)
	if err == nil {
		c.body(body, at)
		err = body.doc.doubt
	}
	if err != nil {
		return nil, fmt.Errorf("the request's body cannot be read: %w", err)
	}
	return c, nil
}

// checkForm refuses a body that a server would read otherwise than as the JSON that it seems to be.
func checkForm(r *protocols.Request) error {
	if r.Partial {
		return errors.New("the request's body is too large to read, or in an unknown encoding")
	}
	kinds, err := r.TextTypes()
	if slices.ContainsFunc(kinds, func(kind string) bool {
		return strings.HasPrefix(kind, "multipart/") || strings.Contains(kind, "proto")
	}) {
		return errors.New("the request's Content-Type is not JSON")
	}
	return err
}
