// Package survey is what verbot audit and verbot doctor give a protocol for asking a service about a credential.
// A protocol asks only what changes nothing. Its requests go through a proxy, so it holds placeholders as a guest does.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/swap"
)

// An Auditor asks the service of one credential.
type Auditor struct {
	// Audit adds to the survey who the credential is, and what it is granted. It is nil if the service cannot say.
	Audit func(context.Context) error
	// Try makes one harmless request, to see whether the service takes the credential.
	Try func(context.Context) Trial
}

// A Survey is the asking about one credential, and what it has found so far.
type Survey struct {
	Policy
	Credential *swap.Credential
	// Secrets has the credential's placeholders. HTTP and Dial reach its hosts through the proxy.
	Secrets *swap.Set
	HTTP    *http.Client
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)

	Accounts      []Account
	Probes        []Probe
	Notes, Errors []string
	// Unauthorized is the first 401 that OtherService has seen.
	Unauthorized error
}

// A Policy is what the user's policy and trace say about a credential's hosts.
type Policy interface {
	// Sites returns the credential's hosts that a guest can reach.
	Sites() []Site
	// Reaches reports whether a guest could use the credential at an endpoint, and notes why not.
	Reaches(protocols.Endpoint) bool
	// CanAsk reports whether the credential is for an endpoint that some rule opens. It notes nothing.
	CanAsk(protocols.Endpoint) bool
	// Speaks reports whether a rule names a protocol for an endpoint.
	Speaks(to protocols.Endpoint, protocol string) bool
	// IsModel reports whether an endpoint is a model's.
	IsModel(protocols.Endpoint) bool
	// Names returns the namespaces or repositories that the policy and the trace name, after those that are given.
	// nameIn finds one in a pattern or a resource of the protocol, or returns "".
	Names(to protocols.Endpoint, protocol string, nameIn func(string) string, first ...string) []string
	// UsedPaths returns those of the trace's requests to an endpoint.
	UsedPaths(protocols.Endpoint) []string
	// VerbOf returns a probe's verb, and whether the machine's base rules refuse it.
	VerbOf(*Probe) (verb string, refusedByBase bool)
}

// An Account is who the credential is to a service. Name is empty if the service will not say.
type Account struct {
	Service string `json:"service"`
	Host    string `json:"host"`
	Name    string `json:"name"`
	Detail  string `json:"detail,omitempty"`
}

// A Probe is a request that stands for a verb on some resources. It is put to the policy, and never sent.
// Resource, Target and Body may have the blanks {owner}, {kind}, {name} and {part}, and {path}, which may hold slashes.
type Probe struct {
	To       protocols.Endpoint
	Protocol string
	Granted  Grant
	// Scope is a glob of its resources, and Resource is one of them.
	Scope, Resource string
	// With a Database in place of a Method, the Body is a statement of a stream protocol.
	Method, Target, Body, Database string
	// RewritePath, if set, is given the path once its blanks are filled.
	RewritePath func(string) string
	// Action is used in place of the decoder's, where a request alone cannot show it.
	Action *protocols.Action
	// PathSegment, if set, tells its uses by their path, where a resource does not name the repository.
	PathSegment string
	// Except are globs of the resources in its scope that other probes stand for.
	Except []string
}

// AddAccount records who the credential is to a service.
func (s *Survey) AddAccount(service string, to protocols.Endpoint, name, detail string) {
	s.Accounts = append(s.Accounts, Account{service, to.String(), name, detail})
}

// Note records something that the user should know, once.
func (s *Survey) Note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.Notes, note) {
		s.Notes = append(s.Notes, note)
	}
}

// Fail records an error, unless it is nil.
func (s *Survey) Fail(err error) {
	if err != nil {
		s.Errors = append(s.Errors, err.Error())
	}
}

// ForRest has the probes that add adds stand for all resources but those of some globs.
func (s *Survey) ForRest(except []string, add func()) {
	first := len(s.Probes)
	add()
	for i := first; i < len(s.Probes); i++ {
		s.Probes[i].Except = except
	}
}

// MaxNames is how many namespaces or repositories one host is asked about.
const MaxNames = 50

// LimitNames returns up to MaxNames of them, and notes if there were more.
func (s *Survey) LimitNames(to protocols.Endpoint, names []string) []string {
	if len(names) > MaxNames {
		s.Note("%s is asked about the first %d names only, which is the limit", to, MaxNames)
	}
	return names[:min(len(names), MaxNames)]
}

// RepositoryIn cuts the ref, tag or digest off a resource or a pattern.
func RepositoryIn(resource string) string {
	if i := strings.IndexAny(resource, ":@"); i >= 0 {
		return resource[:i]
	}
	return strings.TrimSuffix(resource, "/**")
}

// List joins names for a message.
func List(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }
