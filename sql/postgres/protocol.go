package postgres

import (
	"embed"
	"errors"

	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/sql/postgres/internal/statement"
	"verbot/sql/postgres/pgauth"
	"verbot/sql/postgres/pgsurvey"
)

//go:embed presets
var presets embed.FS

// Protocol describes PostgreSQL's wire protocol.
var Protocol = &spec.Protocol{
	Name:        Name,
	Verbs:       spec.Verbs{List: func(string) []string { return statement.Verbs() }, Handshake: statement.HandshakeVerbs},
	Resources:   resourceSyntax,
	Stream:      Decoder{},
	Connector:   pgauth.Connector{},
	Credentials: []spec.CredentialKind{credential},
	Presets:     presets,
	PresetHosts: presetHosts,
	Statements:  &spec.Statements{Schemes: urlSchemes, ParseURL: parseDatabaseURL, Decode: Explain},
	Replay:      spec.Replay{VaryLocked: varyLocked},
	Learning:    learningHints,
	Auditing:    spec.Auditing{Auditor: pgsurvey.Auditor},
	Discovery:   spec.Discovery{Find: discoverDatabases, Order: 50},
}

func presetHosts(_ *spec.Config, use spec.Statement, _ string) spec.PresetHosts {
	hosts := spec.CredentialHosts(use, credential.Kind)
	if hosts == nil {
		use.Warn(errors.New("the postgres preset allows nothing, since no credential names a database; " +
			"add: credential db postgres from=env:DATABASE_URL (a command or a keyring needs url= too)"))
	}
	return spec.PresetHosts{Hosts: hosts}
}

func parseDatabaseURL(url string) (server protocols.Endpoint, database string, err error) {
	parsed, err := pgauth.ParseURL(url)
	if err != nil {
		return server, "", err
	}
	return parsed.At, parsed.Name, nil
}
