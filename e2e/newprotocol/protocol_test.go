//go:build linux

package newprotocol

import (
	"bufio"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/swap"
)

// notes is a made-up protocol with one message on each line. The server speaks first, and the login is a challenge:
//
//	server: HELLO NONCE
//	client: LOGIN USER BOOK HMAC(password, NONCE)
//	server: OK
//	client: get KEY | put KEY TEXT | delete KEY
//	server: OK [TEXT] | ERR MESSAGE
//
// This file is all that verbot knows of it.
var notes = &spec.Protocol{
	Name:  "notes",
	Verbs: spec.VerbsOf(verbs),
	Resources: protocols.ResourceSyntax{
		Form:  "BOOK[/KEY]",
		Check: func(p protocols.Pattern) *protocols.Mismatch { return protocols.CheckName(p.Glob) },
	},
	Stream:    decoder{},
	Connector: connector{},
	Statements: &spec.Statements{
		Schemes: []string{"notes"},
		ParseURL: func(address string) (protocols.Endpoint, string, error) {
			book, _, err := parseURL(address)
			return book.At, book.Name, err
		},
		Decode: func(book, line string, _ func([]protocols.Action) bool) []protocols.Action { return decode(book, line) },
	},
	Credentials: []spec.CredentialKind{{Name: "notes", Kind: kind, Options: []string{"from", "env"}, Parse: parseCredential}},
}

var verbs = protocols.Verbs{"connect": protocols.Read, "get": protocols.Read, "put": protocols.Write, "delete": protocols.Destructive}

func decode(book, line string) []protocols.Action {
	words := strings.Fields(line)
	if len(words) < 2 || verbs[words[0]] == protocols.Unknown {
		a := protocols.Unclassified("notes", book, "it is no command")
		a.InStream = true
		return []protocols.Action{a}
	}
	a := protocols.Action{Protocol: "notes", Verb: words[0], Resource: book + "/" + words[1], Effect: verbs[words[0]]}
	a.InStream = true
	return []protocols.Action{a}
}

type decoder struct{}

// Opening has no Recognise, since the server speaks first.
func (decoder) Opening() protocols.Opening { return protocols.Opening{} }

func (decoder) Serve(ctx context.Context, in io.Reader, s protocols.Session) error {
	guest := bufio.NewScanner(in)
	out := s.Guest()
	refuse := func(err error) error { return send(out, "ERR "+strings.Join(s.Describe(err).Lines, " ")) }

	server, book, err := logIn(ctx, guest, out, s)
	if err != nil {
		return errors.Join(err, refuse(err))
	}
	responses := bufio.NewScanner(server.Conn)
	err = send(out, "OK")
	for err == nil && guest.Scan() {
		line := guest.Text()
		actions := decode(book, line)
		run := protocols.Batch{Statements: []string{actions[0].Verb + " " + actions[0].Resource}, Actions: actions}
		if refusal := s.Rule(run).Decide(line, true); refusal != nil {
			err = refuse(refusal)
			continue
		}
		if err := send(server.Out, line); err != nil {
			return errors.Join(err, refuse(err))
		}
		if !responses.Scan() {
			return responses.Err()
		}
		s.Idle()
		err = send(out, responses.Text())
	}
	return err
}

// logIn challenges the guest in the server's place. Nothing is dialled before the policy has admitted the login.
func logIn(ctx context.Context, guest *bufio.Scanner, out protocols.Sink, s protocols.Session) (_ *protocols.Server, book string, _ error) {
	proof := challengeResponse{nonce: rand.Text()}
	if err := send(out, "HELLO "+proof.nonce); err != nil {
		return nil, "", err
	}
	var login protocols.Login
	guest.Scan() // with no line, the next step fails
	if _, err := fmt.Sscanf(guest.Text(), "LOGIN %s %s %s", &login.User, &login.Database, &proof.mac); err != nil {
		return nil, "", err
	}
	login.Actions = []protocols.Action{{
		Protocol: "notes", Verb: "connect", Resource: login.Database, Effect: protocols.Read,
		VerbHints: protocols.VerbHints{Discovery: true, InStream: true},
	}}
	if err := s.Admit(ctx, login); err != nil {
		return nil, "", err
	}
	server, err := s.Connect(ctx, proof)
	return server, login.Database, err
}

func send(to protocols.Sink, line string) error {
	_, err := fmt.Fprintln(to, line)
	return errors.Join(err, to.Flush())
}

// A challengeResponse is a protocols.Proof.
type challengeResponse struct{ nonce, mac string }

func (r challengeResponse) Matches(password string) bool {
	return hmac.Equal([]byte(r.mac), []byte(macOf(password, r.nonce)))
}

func macOf(password, nonce string) string {
	mac := hmac.New(sha256.New, []byte(password))
	mac.Write([]byte(nonce))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

// kind is that of a URL such as notes://USER:PASSWORD@HOST:PORT/BOOK.
var kind = &swap.Kind{
	NotInHeaders: true,
	Secrets: func(_ *swap.Vault, c *swap.Credential, value swap.Value) ([]swap.KnownSecret, error) {
		_, password, err := parseURL(value.Secret.Reveal())
		return []swap.KnownSecret{{Secret: swap.NewSecret(password), Credential: c.Name}}, err
	},
}

func parseURL(address string) (book swap.Database, password string, err error) {
	u, err := url.Parse(address)
	if err != nil {
		return book, "", errors.New("it is not a URL")
	}
	book = swap.Database{Scheme: u.Scheme, User: u.User.Username(), Name: strings.TrimPrefix(u.Path, "/")}
	book.At, err = protocols.ParseEndpoint(u.Host, 7070)
	password, _ = u.User.Password()
	return book, password, err
}

func parseCredential(_ *spec.Config, s spec.Statement, c *swap.Credential) error {
	value, err := c.Source.Read(context.Background()) // the test's sources are variables, which run no program
	if err != nil {
		return err
	}
	book, _, err := parseURL(value.Secret.Reveal())
	c.Database = &book
	c.Hosts = []swap.Host{swap.HostOf(book.At)}
	spec.UseSourceVariable(s, c)
	return err
}

// The connector is the only part that sees the real password.
type connector struct{}

func (connector) Kind() *swap.Kind { return kind }

func (connector) Connect(ctx context.Context, a swap.Attempt) (*protocols.Server, error) {
	if a.Credential == nil {
		return nil, swap.LoginError("the response to verbot's challenge cannot be passed on; add a credential for this host")
	}
	reading, err := a.Credential.Read(ctx)
	if err != nil {
		return nil, err
	}
	value, _ := reading.Result() // Read has waited for it
	book, password, err := parseURL(value.Secret.Reveal())
	if err != nil {
		return nil, err
	}
	conn, err := a.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := answerChallenge(conn, book.User, a.Database, password); err != nil {
		conn.Close()
		return nil, err
	}
	return &protocols.Server{Conn: conn}, nil
}

// answerChallenge is the client's side of a login.
func answerChallenge(conn io.ReadWriter, user, book, password string) error {
	lines := bufio.NewScanner(conn) // it cannot read too far, since the server waits for each line
	if !lines.Scan() {
		return errors.New("the server has not greeted")
	}
	nonce := strings.TrimPrefix(lines.Text(), "HELLO ")
	if _, err := fmt.Fprintln(conn, "LOGIN", user, book, macOf(password, nonce)); err != nil {
		return err
	}
	if !lines.Scan() || lines.Text() != "OK" {
		return &protocols.ServerError{Code: "ERR", Message: lines.Text()}
	}
	return nil
}
