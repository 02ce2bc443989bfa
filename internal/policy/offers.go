package policy

import (
	"cmp"
	"errors"
	"slices"

	"verbot/firewall"
	"verbot/firewall/offer"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// Offers returns the maker of the rules that are offered for this policy's refusals.
func (p *Policy) Offers() *offer.Maker {
	all := p.Decoders().HTTP
	return &offer.Maker{
		Firewall: p.Firewall,
		Parse:    func(line string) (firewall.Rule, error) { return ParseRule(p.Protocols, line) },
		Decode:   func(r *protocols.Request) []protocols.Action { return p.decodeInLikelyProtocol(r, all) },
		HasCredential: func(to protocols.Endpoint) bool {
			return slices.ContainsFunc(p.Credentials, func(c swap.Credential) bool { return c.IsFor(to) })
		},
	}
}

// decodeInLikelyProtocol decodes a request in the first protocol that its credential or its appearance suggests, and that no
// rule names for its host.
func (p *Policy) decodeInLikelyProtocol(r *protocols.Request, all map[string]protocols.HTTPDecoder) (actions []protocols.Action) {
	var likely []string
	for _, c := range p.Credentials {
		protocol := p.protocolByCredential[c.Name]
		if protocol != "" && c.IsFor(r.To) {
			likely = append(likely, protocol)
		}
	}
	named := p.Firewall.Decoders(r.To)
	for _, protocol := range append(likely, p.Protocols.Guess(r)...) {
		if !slices.Contains(named, protocol) {
			if actions := decodeWithoutBody(protocol, all[protocol], r); actions != nil {
				return actions
			}
		}
	}
	return nil
}

// decodeWithoutBody decodes a request whose body was not buffered for that decoder, and so may be incomplete. It returns nil if
// the decoder does not claim it.
func decodeWithoutBody(protocol string, decoder protocols.HTTPDecoder, r *protocols.Request) (actions []protocols.Action) {
	unreadable := []protocols.Action{protocols.Unclassified(protocol, "?", "")}
	defer func() {
		if recover() != nil { // a decoder's bug costs the offer, and nothing else
			actions = unreadable
		}
	}()
	claim := decoder.Recognise(r)
	switch {
	case !claim.Recognised:
		return nil
	case r.Partial && (claim.Body == protocols.WholeBody || claim.Body == protocols.BodyStart && len(r.Body) == 0):
		return unreadable
	}
	return decoder.Decode(r)
}

// ParseRule parses a line that holds one allow, deny or ask rule. It treats a warning as an error.
func ParseRule(list spec.List, line string) (firewall.Rule, error) {
	words, problem := splitWords(line, position{file: "rule", line: 1})
	if problem != nil {
		return firewall.Rule{}, problem
	}
	if (rawLine{text: line}).kind() != "rule" {
		return firewall.Rule{}, errors.New("write a rule, as " + ruleUsage)
	}
	var warning *Problem
	p := newRuleParser(list, func(w *Problem) { warning = cmp.Or(warning, w) })
	rule, problem := p.parseRule(statement{words: words})
	problem = cmp.Or(problem, warning)
	if problem != nil {
		return firewall.Rule{}, problem
	}
	return rule, nil
}
