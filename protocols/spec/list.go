package spec

import (
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/swap"
)

// A List is the protocols that a policy may name.
type List []*Protocol

// Named returns the protocol of a name, or nil.
func (l List) Named(name string) *Protocol {
	for _, p := range l {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// ForScheme returns the stream protocol whose URLs have a scheme, or nil. A driver's name may follow a plus, as SQLAlchemy has it.
func (l List) ForScheme(scheme string) *Protocol {
	scheme, _, _ = strings.Cut(scheme, "+")
	for _, p := range l {
		if p.Statements != nil && slices.Contains(p.Statements.Schemes, scheme) {
			return p
		}
	}
	return nil
}

// Names returns the protocols' names, sorted.
func (l List) Names() []string {
	names := make([]string, len(l))
	for i, p := range l {
		names[i] = p.Name
	}
	slices.Sort(names)
	return names
}

// Decoders returns a new set of decoders for a policy.
func (l List) Decoders(cfg *Config) protocols.Decoders {
	d := protocols.Decoders{HTTP: map[string]protocols.HTTPDecoder{}, Stream: map[string]protocols.StreamDecoder{}}
	for _, p := range l {
		d.Evidence = append(d.Evidence, p.Evidence)
		if p.Stream != nil {
			d.HTTP[p.Name], d.Stream[p.Name] = protocols.NotHTTP(p.Name), p.Stream
		} else {
			d.HTTP[p.Name] = p.HTTP(cfg)
		}
	}
	return d
}

// Connectors returns those of the stream protocols, by their names.
func (l List) Connectors() map[string]swap.Connector {
	connectors := map[string]swap.Connector{}
	for _, p := range l {
		if p.Stream != nil {
			connectors[p.Name] = p.Connector
		}
	}
	return connectors
}
