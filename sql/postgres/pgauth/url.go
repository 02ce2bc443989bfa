// Package pgauth logs in to PostgreSQL for the guest. It is the only part of the protocol that sees a real password.
package pgauth

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/protocols"
	"verbot/swap"
)

// urlScheme may name a driver, as SQLAlchemy's does.
var urlScheme = protocols.LazyRegexp(`^postgres(?:ql)?(\+\w+)?://`)

func isURL(s string) bool {
	return urlScheme().MatchString(s) || strings.HasPrefix(s, "host=") || strings.Contains(s, " host=")
}

// ParseURL reads a URL, or a connection string of keywords, as libpq does. Its error quotes none of it.
func ParseURL(s string) (*swap.Database, error) {
	d, _, err := parse(s)
	return d, err
}

// parse also returns the configuration for a login, with any password.
func parse(given string) (*swap.Database, *pgconn.Config, error) {
	s := given
	if len(s) > 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'') { // as copied from a .env file
		s = s[1 : len(s)-1]
	}
	if !isURL(s) {
		return nil, nil, errors.New("it is not a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE; " +
			"a password alone needs url= beside it")
	}
	scheme := strings.TrimSuffix(cmp.Or(urlScheme().FindString(s), "postgresql"), "://")
	s = urlScheme().ReplaceAllString(s, "postgres://")
	s = strings.Replace(s, "sslmode=no-verify", "sslmode=require", 1) // node-postgres's word
	config, err := pgconn.ParseConfig(s)
	if err != nil || strings.Contains(config.Host+config.Database, "@") { // the rest of a password
		return nil, nil, errors.New("it is not a valid URL: percent-encode the signs in its password, " +
			"and check its port, its sslmode and the files that it names")
	}
	host, err := protocols.ParseHost(config.Host)
	if err != nil {
		return nil, nil, errors.New("its host is no name or address; a Unix socket cannot be used")
	}
	isOtherHost := func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host || f.Port != config.Port }
	if slices.ContainsFunc(config.Fallbacks, isOtherHost) {
		return nil, nil, errors.New("it names several hosts; write a credential for each")
	}
	d := &swap.Database{
		At: protocols.Endpoint{Host: host, Port: config.Port}, User: config.User, Name: cmp.Or(config.Database, config.User),
		Scheme: scheme, Options: url.Values{}, URL: swap.NewSecret(given),
	}
	for name, value := range config.RuntimeParams {
		if name != "options" { // which verbot sends itself, since it may say which server is meant
			d.Options.Set(name, value)
			delete(config.RuntimeParams, name)
		}
	}
	return d, config, nil
}
