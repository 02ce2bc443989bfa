package swap

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/protocols"
)

// A Route is the way to a database's server.
type Route struct {
	To   protocols.Endpoint
	Dial func(context.Context) (net.Conn, error)
	// Approve is called before anything is read or dialled, with the credential that is to be used, if any, and
	// whether that needs the user's approval. Its error ends the login.
	Approve func(credential string, guarded bool) error
	// Roots verify the server. Encrypted says that the guest has asked for TLS.
	Roots     *x509.CertPool
	Encrypted bool
	// AdjustTLS, if it is set, is given each configuration before it is used.
	AdjustTLS func(*tls.Config)

	asGuest bool // the password is the guest's own
}

// A Connection is one to PostgreSQL that has been logged in.
type Connection struct {
	protocols.Server
	// Credential is the one that was used, if one was.
	Credential string
	Cancel     func(context.Context) error
}

// A LoginError says why the guest's login is not taken. Its text is safe to show to the guest.
type LoginError string

func (e LoginError) Error() string { return string(e) }

// A ServerError is the server's own answer to a login.
type ServerError struct{ Code, Message string }

func (e *ServerError) Error() string { return e.Message }

// ErrNoTLS says that a server that has to be reached over TLS does not offer it.
var ErrNoTLS = errors.New("the server does not offer TLS")

// LogIn connects to PostgreSQL: with the credential whose placeholder the guest gives, or, at a host that no
// credential names, with the guest's own password.
func (s *Set) LogIn(ctx context.Context, r Route, l protocols.Login) (*Connection, error) {
	own := s.issuedFor(r.To)
	if own == nil {
		if err := r.Approve("", false); err != nil {
			return nil, err
		}
		return logInAsGuest(ctx, r, l)
	}
	given, err := l.Password()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(own, func(c *Issued) bool {
		return c.Kind == Postgres && !c.Absent && subtle.ConstantTimeCompare([]byte(c.Placeholder), []byte(given)) == 1
	})
	if i < 0 {
		return nil, LoginError(fmt.Sprintf("%s takes only the placeholder of credential %s as the password", r.To, own[0].Name))
	}
	c := own[i]
	if err := r.Approve(c.Name, c.Ask); err != nil {
		return nil, err
	}
	conn, err := connect(ctx, func(ctx context.Context) (*pgconn.PgConn, error) { return c.logIn(ctx, r, l, true) })
	if err == nil {
		conn.Credential = c.Name
	}
	return conn, err
}

func (c *Issued) logIn(ctx context.Context, r Route, l protocols.Login, mayRenew bool) (*pgconn.PgConn, error) {
	reading, err := c.Read(ctx)
	if err != nil {
		return nil, err
	}
	d, password, err := c.databaseOf(reading.Value)
	switch {
	case err != nil:
		return nil, NewSourceError(&c.Credential, err)
	case d.At.Canonical() != r.To.Canonical():
		return nil, LoginError(fmt.Sprintf("credential %s is now for another server; start verbot again", c.Name))
	case l.User != d.User && (c.Database == nil || l.User != c.Database.User): // a source may issue a new user each time
		return nil, LoginError(fmt.Sprintf("credential %s is for the user %s only", c.Name, d.User))
	}
	config := d.config.Copy()
	config.Password, r.To = password.Reveal(), d.At // loopback has several names, and the certificate has this one
	conn, err := r.dial(ctx, config, l)
	refused, is := errors.AsType[*ServerError](err)
	if is && strings.HasPrefix(refused.Code, "28") && mayRenew && c.Renew(ctx, reading) {
		return c.logIn(ctx, r, l, false)
	}
	return conn, err
}

func logInAsGuest(ctx context.Context, r Route, l protocols.Login) (*Connection, error) {
	// Each value is given, so that none comes from the host's own variables or files.
	config, err := pgconn.ParseConfig("host=localhost user=none password=none sslmode=disable sslrootcert='' sslcert='' sslkey='' " +
		"sslnegotiation=postgres channel_binding=prefer require_auth=none target_session_attrs=any")
	if err != nil {
		return nil, err
	}
	r.asGuest, config.User, config.RuntimeParams = true, l.User, map[string]string{}
	if r.Encrypted {
		config.TLSConfig, config.Fallbacks = &tls.Config{}, []*pgconn.FallbackConfig{{}}
	}
	return connect(ctx, func(ctx context.Context) (*pgconn.PgConn, error) {
		conn, err := r.dial(ctx, config.Copy(), l)
		if err == nil || config.RequireAuth != "none" || !strings.Contains(err.Error(), "require_auth") {
			return conn, err
		}
		config.RequireAuth = passwordMethods
		config.Password, err = l.Password()
		if err != nil {
			return nil, err
		}
		return r.dial(ctx, config.Copy(), l)
	})
}

// passwordMethods leaves out those by which the host's own identity would log in.
const passwordMethods = "none,password,md5,scram-sha-256"

// dial logs in. TLS is always verified, and is left out only on loopback or for a password that is the guest's own.
func (r Route) dial(ctx context.Context, config *pgconn.Config, l protocols.Login) (*pgconn.PgConn, error) {
	addr, _ := r.To.Addr()
	wanted := config.TLSConfig
	plain := wanted == nil || slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil })
	if wanted == nil && len(config.Fallbacks) > 0 { // sslmode=allow
		wanted = config.Fallbacks[0].TLSConfig
	}
	config.Host, config.Port, config.Database, config.Fallbacks = r.To.Host, r.To.Port, l.Database, nil
	config.ValidateConnect, config.MaxProtocolVersion, config.MinProtocolVersion = nil, "3.0", "3.0"
	options := strings.TrimSpace(config.RuntimeParams["options"] + " " + l.Settings["options"])
	maps.Copy(config.RuntimeParams, l.Settings)
	if options != "" {
		config.RuntimeParams["options"] = options
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return r.Dial(ctx) }
	attempt := func(secure *tls.Config) (*pgconn.PgConn, error) {
		config.TLSConfig = secure
		conn, err := pgconn.ConnectConfig(ctx, config)
		if answer, is := errors.AsType[*pgconn.PgError](err); is {
			return nil, &ServerError{answer.Code, answer.Message}
		} else if err != nil && strings.Contains(err.Error(), "server refused TLS") {
			return nil, ErrNoTLS
		}
		return conn, err
	}
	if wanted == nil && (addr.IsLoopback() || r.asGuest) {
		return attempt(nil)
	}
	secure := r.verifying(wanted)
	if r.AdjustTLS != nil {
		r.AdjustTLS(secure)
	}
	conn, err := attempt(secure)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	if private := r.privateCA(err, secure); private != nil {
		err = private
	}
	tlsFailed := unverified || errors.Is(err, ErrNoTLS)
	if !tlsFailed || !plain || !addr.IsLoopback() {
		return conn, err
	}
	conn, plainErr := attempt(nil)
	refused, is := errors.AsType[*ServerError](plainErr)
	if is && refused.Code == "28000" && unverified {
		return nil, err // the server takes only TLS, so its certificate is what has to be mended
	}
	return conn, plainErr
}

// verifying adds to the policy's trust what the URL says: its own CA, its client certificate, and verify-ca.
func (r Route) verifying(wanted *tls.Config) *tls.Config {
	name := r.To.Host
	if r.asGuest && name == "::1" {
		name = "localhost"
	}
	if wanted == nil {
		return &tls.Config{ServerName: name, RootCAs: r.Roots}
	}
	// pgconn finds a client certificate by the address of its configuration, so that is changed in place.
	wanted.ServerName = name
	if wanted.RootCAs == nil {
		wanted.RootCAs, wanted.VerifyPeerCertificate = r.Roots, nil
	}
	wanted.InsecureSkipVerify = wanted.VerifyPeerCertificate != nil // which checks the chain, and not the name
	return wanted
}

// connect takes a connection over from pgconn.
func connect(ctx context.Context, logIn func(context.Context) (*pgconn.PgConn, error)) (*Connection, error) {
	conn, err := logIn(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	taken, err := conn.Hijack()
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	key := append(binary.BigEndian.AppendUint32(nil, taken.PID), taken.SecretKey...)
	ask := func(ctx context.Context, query string) (string, error) {
		other, err := logIn(ctx)
		if err != nil {
			return "", err
		}
		defer other.Close(ctx)
		// The guest has chosen the search path, and could have put operators in it. A pooler would keep a plain SET.
		results, err := other.Exec(ctx, "SET LOCAL search_path = pg_catalog, pg_temp; "+query).ReadAll()
		if err != nil || len(results) != 2 || len(results[1].Rows) != 1 {
			return "", errors.Join(errors.New("the server gave no answer"), err)
		}
		return string(results[1].Rows[0][0]), nil
	}
	return &Connection{
		Server: protocols.Server{
			Conn: taken.Conn, Settings: taken.ParameterStatuses, Key: string(key), Ask: ask,
		}, Cancel: conn.CancelRequest,
	}, nil
}
