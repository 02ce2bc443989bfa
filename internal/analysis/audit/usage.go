package audit

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"verbot/internal/builtin"
	"verbot/internal/trace"
	"verbot/protocols"
)

// A Usage is the requests of a trace that were let through. The zero Usage is empty.
type Usage struct {
	uses  []*use
	byKey map[string]*use
}

// A use is one or more requests that the trace does not tell apart.
type use struct {
	protocols.Request
	scheme      string
	credentials []string
	recorded    []protocols.Action
	decoded     map[string][]protocols.Action
	count       int
}

// Add counts a record from trace.Read. What the server has rejected was not used.
func (u *Usage) Add(r *trace.Record) {
	isRequest := r.Kind == trace.Request || r.Statements != nil
	if !isRequest || !r.Passed() && !r.Observed || r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden {
		return
	}
	key := fmt.Sprint(r.Host, r.Port, r.Method, r.Path, r.Query, r.Headers, r.Credentials, r.Actions)
	if u.byKey == nil {
		u.byKey = map[string]*use{}
	}
	if u.byKey[key] == nil {
		u.byKey[key] = &use{
			Request: protocols.Request{
				To: protocols.Endpoint{Host: r.Host, Port: r.Port}, Method: r.Method, Host: r.Host, Path: r.Path,
				Query: url.Values(r.Query).Encode(), Header: r.Headers,
			},
			scheme: r.Scheme, credentials: r.Credentials, recorded: r.Actions,
		}
		u.uses = append(u.uses, u.byKey[key])
	}
	u.byKey[key].count++
}

// isBy counts any statement of a stream protocol, which a trace may hold without its connection's credential.
func (u *use) isBy(credential string) bool {
	return slices.Contains(u.credentials, credential) || builtin.Protocols.Named(u.scheme) != nil
}

func (u *Usage) at(to protocols.Endpoint) []*use {
	return slices.DeleteFunc(slices.Clone(u.uses), func(u *use) bool { return u.To.Canonical() != to.Canonical() })
}

func (u *Usage) of(credential string) []*use {
	return slices.DeleteFunc(slices.Clone(u.uses), func(u *use) bool { return !slices.Contains(u.credentials, credential) })
}

// actionsIn returns what was done in a protocol's terms, though its decoder may not have been in use at the time.
func (u *use) actionsIn(protocol string, d protocols.HTTPDecoder) []protocols.Action {
	if actions, known := u.decoded[protocol]; known {
		return actions
	}
	var again []protocols.Action
	switch {
	case u.Method == "": // statements, whose recorded actions are all there is
	case protocol == protocols.WebProtocol:
		again = protocols.Web(&u.Request)
	case d != nil && d.Recognise(&u.Request).Recognised:
		again = d.Decode(&u.Request)
	}
	actions := slices.DeleteFunc(slices.Clone(u.recorded), func(a protocols.Action) bool { return a.Protocol != protocol })
	switch {
	case len(again) > 0 && (again[0].Discovery || again[0].AsRead != nil && u.Method == http.MethodGet):
		actions = nil
	case len(actions) == 0:
		actions = again
		p := builtin.Protocols.Named(protocol)
		if p != nil && p.Auditing.VerbIsInBody != nil && len(again) > 0 && p.Auditing.VerbIsInBody(&u.Request, again[0]) {
			actions[0].Verb = ""
		}
	case len(again) > 0 && again[0].Verb == actions[0].Verb:
		actions[0].EquivalentVerb = cmp.Or(again[0].EquivalentVerb, again[0].Family) // which a trace does not keep
	}
	if u.decoded == nil {
		u.decoded = map[string][]protocols.Action{}
	}
	u.decoded[protocol] = actions
	return actions
}
