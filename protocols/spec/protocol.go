// Package spec is how a protocol describes itself to the rest of verbot: as one Protocol value, which internal/builtin lists.
// It stands apart from package protocols because it mentions credentials, and what decodes a request must not.
package spec

import (
	"io/fs"

	"verbot/firewall"
	"verbot/protocols"
	"verbot/protocols/discovery"
	"verbot/swap"
)

// A Protocol is all that verbot knows about one kind of service. It needs a name, verbs, resources and one of the two decoders.
type Protocol struct {
	// Name is the protocol's word in a rule, and in each of its actions.
	Name      string
	Verbs     Verbs
	Resources protocols.ResourceSyntax

	// HTTP returns the decoder for a policy. Stream is the decoder of a protocol that does not run over HTTP.
	HTTP   func(*Config) protocols.HTTPDecoder
	Stream protocols.StreamDecoder
	// Connector logs in to the servers of a stream protocol.
	Connector swap.Connector
	// Statements lets verbot explain --sql read a stream protocol's text.
	Statements *Statements

	// Evidence is what a trace keeps of an HTTP request, so that it can be decoded again.
	Evidence protocols.Evidence
	// Replay says what a request may have been, where a recording does not hold all of it.
	Replay Replay
	// Learning says how verbot learn writes rules for the protocol's actions.
	Learning Learning
	// Signs mark the protocol's requests in web traffic, at hosts for which no rule names it.
	Signs []*Sign
	// ServerLog reads the log that the protocol's servers keep of their requests, as a recording.
	ServerLog *ServerLog

	Credentials []CredentialKind
	// ClientSettings returns the files and variables by which the protocol's clients find their placeholders.
	ClientSettings func(*Client) []ClientSetting

	// Auditing asks the protocol's services what a credential is granted, and whether it works.
	Auditing Auditing
	// Discovery finds what the user has of the protocol's services, for verbot init.
	Discovery Discovery

	// Presets has a file presets/NAME.rules for each "use NAME". PresetHosts finds what {host} stands for in one of them.
	Presets     fs.FS
	PresetHosts func(cfg *Config, use Statement, preset string) PresetHosts

	// Settings are the protocol's own set statements.
	Settings []Setting
	// CheckRule returns why a rule, of whichever protocol, can never match at one of this protocol's hosts.
	CheckRule func(*firewall.Rule) error
	// Start returns what runs on the host for the protocol, for as long as a workspace does.
	Start func(Workspace) Service
	// ServesModels marks a protocol whose servers are sent all that an agent has seen.
	ServesModels bool
}

// Verbs says what a rule may list. Only List is needed.
type Verbs struct {
	// List returns the verbs. It may leave out those that a glob is far from matching.
	List func(glob string) []string
	// MayBeNew reports whether a verb that List lacks could be one that servers have gained since.
	MayBeNew func(verb string) bool
	// Synonym returns another glob of verbs that an item of a rule's list stands for, or "".
	Synonym func(item string, allows bool) string
	// Handshake returns the verbs that any allow passes, since a client needs them to do anything.
	// A deny or an ask applies to them only by an item that can mean no other verb.
	Handshake func() []string
	// AnyWord says what an unknown word is taken for, where List accepts any, as in "the name of a tool".
	AnyWord string
}

// Statements decodes the text of a stream protocol's commands without a connection.
type Statements struct {
	// Schemes are those of the protocol's URLs, the usual one first.
	Schemes []string
	// ParseURL returns the server and the database that a URL names.
	ParseURL func(url string) (server protocols.Endpoint, database string, err error)
	// Decode returns at least one action. allows tells it what the policy lets through, where a session's decoding depends on that.
	Decode func(database, text string, allows func([]protocols.Action) bool) []protocols.Action
}

// Discovery is a protocol's part of verbot init.
type Discovery struct {
	// Find adds offers. It contacts nobody, and copies no secret.
	Find func(*discovery.Finder)
	// Order places its offers, and so its rules, among those of the other protocols: the lowest first.
	Order int
}

// VerbsOf returns the verbs of a table.
func VerbsOf(table protocols.Verbs) Verbs {
	return Verbs{List: func(string) []string { return table.Names() }}
}

// WithHandshake returns v with these verbs as its handshake.
func (v Verbs) WithHandshake(verbs ...string) Verbs {
	v.Handshake = func() []string { return verbs }
	return v
}

// PresetHosts fill in a preset.
type PresetHosts struct {
	// Hosts are written as in a rule. A line with {host} is repeated for each.
	Hosts []string
	// Public keeps the lines that start with [public]: the user's tool reads the public service that it ships with.
	Public bool
}

// A Setting is a set statement that belongs to one protocol. It may be given once, and has no effect unless a rule names the protocol.
type Setting struct {
	// Key follows "set". Form shows a value, as in "3d".
	Key, Form string
	// TakesOptions lets KEY=VALUE words follow the value.
	TakesOptions bool
	// Parse reads the value and any options, and returns them as they will apply.
	Parse func(cfg *Config, s Statement, words []string) ([]string, error)
}
