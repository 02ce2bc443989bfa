package pgauth

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/protocols"
	"verbot/swap"
)

// A Connector is the protocol's swap.Connector.
type Connector struct{}

// Kind returns the kind of credential that it logs in with.
func (Connector) Kind() *swap.Kind { return Kind }

// Connect logs in with the attempt's credential, or else as the guest.
func (Connector) Connect(ctx context.Context, a swap.Attempt) (*protocols.Server, error) {
	conn, err := logIn(ctx, a)
	if err != nil {
		return nil, err
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	hijacked, err := conn.Hijack()
	if err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return &protocols.Server{
		Conn:     hijacked.Conn,
		Settings: hijacked.ParameterStatuses,
		Key:      string(append(binary.BigEndian.AppendUint32(nil, hijacked.PID), hijacked.SecretKey...)),
		Cancel:   conn.CancelRequest,
		Query:    func(ctx context.Context, query string) (string, error) { return queryValue(ctx, a, query) },
	}, nil
}

func logIn(ctx context.Context, a swap.Attempt) (*pgconn.PgConn, error) {
	if a.Credential == nil {
		return logInAsGuest(ctx, a)
	}
	reading, err := a.Credential.Read(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := logInWith(ctx, a, reading.Value)
	const invalidAuthorization = "28" // a class of SQLSTATE
	if !strings.HasPrefix(stateOf(err), invalidAuthorization) || !a.Credential.Renew(ctx, reading) {
		return conn, err
	}
	reading, err = a.Credential.Read(ctx)
	if err != nil {
		return nil, err
	}
	return logInWith(ctx, a, reading.Value)
}

// stateOf returns the SQLSTATE of a server's error, or "".
func stateOf(err error) string {
	if refusal, ok := errors.AsType[*protocols.ServerError](err); ok {
		return refusal.Code
	}
	return ""
}

func logInWith(ctx context.Context, a swap.Attempt, value swap.Value) (*pgconn.PgConn, error) {
	c := &a.Credential.Credential
	d, config, err := resolve(c, value)
	switch {
	case err != nil:
		return nil, swap.NewSourceError(c, err)
	case d.At.Canonical() != a.To.Canonical():
		return nil, swap.LoginError(fmt.Sprintf("credential %s is now for another server; start verbot again", c.Name))
	case a.User != d.User && (c.Database == nil || a.User != c.Database.User): // a source may issue a new user each time
		return nil, swap.LoginError(fmt.Sprintf("credential %s is for the user %s only", c.Name, d.User))
	}
	a.To = d.At // loopback has several names, and the certificate has this one
	return dial(ctx, a, config)
}

// passwordMethods leaves out those by which the host's own identity would log in.
const passwordMethods = "none,password,md5,scram-sha-256"

func logInAsGuest(ctx context.Context, a swap.Attempt) (*pgconn.PgConn, error) {
	// Each value is given, so that none comes from the host's own variables or files.
	config, err := pgconn.ParseConfig("host=localhost user=none password=none sslmode=disable sslrootcert='' sslcert='' sslkey='' " +
		"sslnegotiation=postgres channel_binding=prefer require_auth=none target_session_attrs=any")
	if err != nil {
		return nil, err
	}
	config.User, config.RuntimeParams = a.User, map[string]string{}
	if a.GuestUsesTLS {
		config.TLSConfig, config.Fallbacks = &tls.Config{}, []*pgconn.FallbackConfig{{}}
	}
	password, hasPassword := a.Proof.(protocols.Password)
	if hasPassword {
		config.Password, config.RequireAuth = string(password), passwordMethods
	}
	conn, err := dial(ctx, a, config)
	if err != nil && !hasPassword && strings.Contains(err.Error(), "require_auth") { // pgconn exports no such error
		return nil, protocols.ErrPasswordRequired
	}
	return conn, err
}

// dial connects and logs in. TLS is always verified, and is left out only on loopback or for a password that is the guest's own.
func dial(ctx context.Context, a swap.Attempt, config *pgconn.Config) (*pgconn.PgConn, error) {
	wanted, mayBePlain := tlsWanted(config)
	configure(config, a)
	addr, _ := a.To.Addr()
	if wanted == nil && (addr.IsLoopback() || a.Credential == nil) {
		return connect(ctx, config, nil)
	}
	verifying := verifyingTLS(a, wanted)
	conn, err := connect(ctx, config, verifying)
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	if private := findPrivateCA(a, err, verifying); private != nil {
		err = private
	}
	tlsFailed := unverified || errors.Is(err, protocols.ErrNoTLS)
	if !tlsFailed || !mayBePlain || !addr.IsLoopback() {
		return conn, err
	}
	conn, plainErr := connect(ctx, config, nil)
	if unverified && stateOf(plainErr) == "28000" {
		return nil, err // the server takes only TLS, so its certificate is what has to be fixed
	}
	return conn, plainErr
}

// tlsWanted returns what sslmode asks for, which is nil for "disable", and whether it would do without TLS.
func tlsWanted(config *pgconn.Config) (wanted *tls.Config, mayBePlain bool) {
	wanted = config.TLSConfig
	mayBePlain = wanted == nil || slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil })
	if wanted == nil && len(config.Fallbacks) > 0 { // sslmode=allow
		wanted = config.Fallbacks[0].TLSConfig
	}
	return wanted, mayBePlain
}

// configure has pgconn make one connection, through the proxy's dialer, with the guest's settings.
func configure(config *pgconn.Config, a swap.Attempt) {
	config.Host, config.Port, config.Database, config.Fallbacks = a.To.Host, a.To.Port, a.Database, nil
	config.ValidateConnect, config.MaxProtocolVersion, config.MinProtocolVersion = nil, "3.0", "3.0"
	options := strings.TrimSpace(config.RuntimeParams["options"] + " " + a.Settings["options"])
	maps.Copy(config.RuntimeParams, a.Settings)
	if options != "" {
		config.RuntimeParams["options"] = options
	}
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return a.Dial(ctx) }
}

func connect(ctx context.Context, config *pgconn.Config, tlsConfig *tls.Config) (*pgconn.PgConn, error) {
	config.TLSConfig = tlsConfig
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return nil, &protocols.ServerError{Code: refusal.Code, Message: refusal.Message}
	}
	if err != nil && strings.Contains(err.Error(), "server refused TLS") {
		return nil, protocols.ErrNoTLS
	}
	return conn, err
}

// verifyingTLS adds to the policy's trust what the URL says: its own CA, its client certificate, and verify-ca.
func verifyingTLS(a swap.Attempt, wanted *tls.Config) *tls.Config {
	// pgconn finds a client certificate by the address of its configuration, so that is changed in place.
	config := cmp.Or(wanted, &tls.Config{})
	config.ServerName = a.To.Host
	if a.Credential == nil && a.To.Host == "::1" {
		config.ServerName = "localhost"
	}
	if config.RootCAs == nil {
		config.RootCAs, config.VerifyPeerCertificate = a.Roots, nil
	}
	config.InsecureSkipVerify = config.VerifyPeerCertificate != nil // which checks the chain, and not the name
	if a.AdjustTLS != nil {
		a.AdjustTLS(config)
	}
	return config
}

// queryValue runs a query of one value on a connection of its own.
func queryValue(ctx context.Context, a swap.Attempt, query string) (string, error) {
	conn, err := logIn(ctx, a)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	// The guest has chosen the search path, and could have put operators in it. A pooler would keep a plain SET.
	results, err := conn.Exec(ctx, "SET LOCAL search_path = pg_catalog, pg_temp; "+query).ReadAll()
	if err != nil || len(results) != 2 || len(results[1].Rows) != 1 {
		return "", errors.Join(errors.New("the server returned no value"), err)
	}
	return string(results[1].Rows[0][0]), nil
}
