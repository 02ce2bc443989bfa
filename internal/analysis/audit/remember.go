package audit

import (
	"context"

	"verbot/containerreg/registryauth"
	"verbot/internal/agent/oauth"
	"verbot/protocols"
	"verbot/swap"
)

// remember returns a source that gives a value again without a second reading, which could prompt the user,
// spend a one-time code, or wait on a pipe whose writer has gone.
func remember(source swap.Source, value swap.Value) swap.Source {
	switch source.(type) {
	case *swap.SignIn, oauth.Server: // the vault works on their stores
		return source
	}
	return remembered{source, value}
}

type remembered struct {
	swap.Source
	value swap.Value
}

func (s remembered) Read(context.Context) (swap.Value, error) { return s.value, nil }

// IsFor keeps a registry's login bound to that registry.
func (s remembered) IsFor(to protocols.Endpoint) bool {
	registry, isBound := s.Source.(registryauth.BoundSource)
	return !isBound || registry.IsFor(to)
}
