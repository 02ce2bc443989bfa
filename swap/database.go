package swap

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/protocols"
)

// A Database is what a PostgreSQL URL says.
type Database struct {
	At         protocols.Endpoint
	User, Name string
	// Scheme is the URL's own, since some clients take only one spelling.
	Scheme string
	// Options are the URL's parameters that are meant for the client or the session.
	Options url.Values

	password Secret
	config   *pgconn.Config // with no password
}

// Host returns the database's host as a credential names it.
func (d *Database) Host() Host { return Host{At: d.At} }

// databaseScheme may name a driver, as SQLAlchemy's does.
var databaseScheme = protocols.LazyRegexp(`^postgres(?:ql)?(\+\w+)?://`)

func isDatabaseURL(s string) bool {
	return databaseScheme().MatchString(s) || strings.HasPrefix(s, "host=") || strings.Contains(s, " host=")
}

// ParseDatabase reads a URL, or a connection string of keywords, as libpq does. Its error quotes none of it.
func ParseDatabase(s string) (*Database, error) {
	if len(s) > 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'') { // as copied from a .env file
		s = s[1 : len(s)-1]
	}
	if !isDatabaseURL(s) {
		return nil, errors.New("it is not a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE; a password alone needs url= beside it")
	}
	scheme := strings.TrimSuffix(cmp.Or(databaseScheme().FindString(s), "postgresql"), "://")
	s = databaseScheme().ReplaceAllString(s, "postgres://")
	config, err := pgconn.ParseConfig(strings.Replace(s, "sslmode=no-verify", "sslmode=require", 1)) // node-postgres's word
	if err != nil || strings.Contains(config.Host+config.Database, "@") {                            // the rest of a password
		return nil, errors.New("it is not a valid URL: percent-encode the signs in its password, and check its port, " +
			"its sslmode and the files that it names")
	}
	d := &Database{
		Scheme: scheme, User: config.User, Name: cmp.Or(config.Database, config.User), Options: url.Values{},
		password: NewSecret(config.Password), config: config,
	}
	d.At.Host, err = protocols.ParseHost(config.Host)
	if err != nil {
		return nil, errors.New("its host is no name or address; a Unix socket cannot be used")
	}
	if slices.ContainsFunc(config.Fallbacks,
		func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host || f.Port != config.Port }) {
		return nil, errors.New("it names several hosts; write a credential for each")
	}
	d.At.Port, config.Password = config.Port, ""
	for name, value := range config.RuntimeParams {
		if name != "options" { // which verbot sends itself, since it may say which server is meant
			d.Options.Set(name, value)
		}
	}
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return name != "options" })
	return d, nil
}

// A databaseKeeper keeps a database's URL, or its password alone.
type databaseKeeper struct{}

func (databaseKeeper) issue(v *Vault, c *Issued, first *Reading) {
	if c.Database == nil && first != nil {
		<-first.ready // only the source can say where the database is
		if value, read := first.Result(); read {
			if d, _, err := c.databaseOf(value); err == nil {
				c.Database, c.Hosts = d, []Host{d.Host()}
			}
		}
	}
	c.Absent = c.Optional && first.Failed()
	c.Placeholder = v.IssuePlaceholder(&c.Credential, "") // no client checks the shape of a password
}

func (databaseKeeper) unfit(v *Vault, value string) string {
	switch {
	case strings.Contains(value, "\n"):
		return v.CheckValue(value)
	case strings.Contains(value, plainPrefix):
		return "it holds verbot's own placeholder, as in a shell that has read the env file"
	}
	return ""
}

func (databaseKeeper) secrets(_ *Vault, c *Credential, value Value) ([]KnownSecret, error) {
	d, password, err := c.databaseOf(value)
	if err != nil || !d.distinctive(password.Reveal()) {
		return nil, err
	}
	return []KnownSecret{{Secret: password, Credential: c.Name, WholeOnly: true}}, nil
}

// databaseOf returns the database and the password that a credential's value stands for.
func (c *Credential) databaseOf(v Value) (*Database, Secret, error) {
	if c.Database != nil && !isDatabaseURL(strings.Trim(v.Secret.Reveal(), `"'`)) {
		return c.Database, v.Secret, nil
	}
	d, err := ParseDatabase(v.Secret.Reveal())
	if err != nil {
		return nil, Secret{}, InvalidValueError(err.Error())
	}
	return d, d.password, nil
}

// distinctive reports whether a password can be scrubbed without garbling honest answers, as "postgres" would.
func (d *Database) distinctive(password string) bool {
	isWord := strings.Trim(strings.ToLower(password), letters) == ""
	return (len(password) >= unguessable || len(password) >= 8 && !isWord) && !strings.Contains(d.User+" "+d.Name+" "+d.At.Host, password)
}

// A GuestDatabase is a database as the guest is told of it.
type GuestDatabase struct {
	*Database
	Credential, Env, Placeholder string
}

// Databases returns those of the credentials that have been read.
func (s *Set) Databases() (all []GuestDatabase) {
	for _, c := range s.all {
		if c.Database != nil && !c.Absent {
			all = append(all, GuestDatabase{c.Database, c.Name, c.Env, c.Placeholder})
		}
	}
	return all
}
