package spec

import (
	"reflect"
	"slices"
	"sync"

	"verbot/firewall"
	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/outbound"
	"verbot/protocols"
	"verbot/swap"
)

// A Config is the part of a policy that protocols read, and add to while it is being loaded.
// The zero Config stands for no policy at all: its decoders know nothing of the user's.
type Config struct {
	Workspace string
	Dirs      home.Dirs
	// Project is the folder that the guest works in. NoGuest says that nothing is confined to it.
	Project string
	NoGuest bool
	// Host runs programs on the host, out of reach of the folders that this policy's guest can write to.
	Host *hostcmd.Runner
	outbound.Network

	// Credentials are those of the statements that have been read so far.
	Credentials []swap.Credential
	// SecretFiles are the files that credentials are read from. The guest does not see them.
	SecretFiles []string
	// InputFiles are others that decide where a credential goes, such as a CA's. The guest cannot change them.
	InputFiles []string
	// GuestEnv and GuestFiles point the guest's tools at the services that presets have found.
	GuestEnv   []string
	GuestFiles map[string]string
	// OwnRequests says that verbot itself may call hosts which no rule names, so that a route to any host may be of use.
	// OwnEndpoints are those that it calls with a credential of the policy's.
	OwnRequests  bool
	OwnEndpoints []protocols.Endpoint

	// These are set once all statements have been read.
	Firewall *firewall.Firewall
	// Hash identifies what the policy says, not where or how it says it.
	Hash string

	// PolicyState is new for each load. WorkspaceState is passed on from a running workspace's policy to the next.
	PolicyState, WorkspaceState *State
}

// HasCredential reports whether one of the credentials that pass a test is for an endpoint.
func (c *Config) HasCredential(to protocols.Endpoint, test func(*swap.Credential) bool) bool {
	return slices.ContainsFunc(c.Credentials, func(cred swap.Credential) bool { return test(&cred) && cred.IsFor(to) })
}

// A State holds what protocols keep between their hooks: one value of each type.
type State struct{ values sync.Map }

// Get returns the value of type T in a state, which is zero at first. A nil state keeps nothing.
func Get[T any](s *State) *T {
	if s == nil {
		return new(T)
	}
	value, _ := s.values.LoadOrStore(reflect.TypeFor[T](), new(T))
	return value.(*T)
}
