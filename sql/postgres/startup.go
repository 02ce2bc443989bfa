package postgres

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// The codes that stand in place of a version in a connection's first packet.
const (
	cancelRequest = 1234<<16 | 5678
	sslRequest    = 1234<<16 | 5679
	gssRequest    = 1234<<16 | 5680

	maxStartup = 10_000 // the server's own limit
)

// Serve runs a connection to its end.
func (Decoder) Serve(ctx context.Context, guest io.Reader, proxy protocols.Session) error {
	s := newSession(ctx, proxy)
	err := s.start(guest)
	if err == nil && s.server != nil {
		err = s.relay()
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	if !s.midMessage {
		_ = s.sendToGuest(s.errorResponse(err, "FATAL")) // the guest may have gone
	}
	return err
}

// start reads packets up to the login. It leaves the session with no server if there is nothing to relay.
func (s *session) start(guest io.Reader) error {
	for range 3 { // a client may ask for GSS and then for TLS
		var size [4]byte
		if _, err := io.ReadFull(guest, size[:]); err != nil {
			return err
		}
		n := binary.BigEndian.Uint32(size[:])
		if n < 8 || n > maxStartup {
			return protocolError("the first packet has an impossible length")
		}
		packet := make([]byte, n-4)
		if _, err := io.ReadFull(guest, packet); err != nil {
			return err
		}
		switch binary.BigEndian.Uint32(packet) {
		case cancelRequest:
			s.proxy.Cancel(s.ctx, string(packet[4:]))
			return nil
		case gssRequest:
			if err := s.respondToEncryptionRequest('N'); err != nil {
				return err
			}
		case sslRequest:
			if err := cmp.Or(s.respondToEncryptionRequest('S'), s.proxy.StartTLS()); err != nil {
				s.midMessage = true
				return err
			}
		default:
			s.in = newReader(guest)
			return s.login(packet)
		}
	}
	return protocolError("the client asks for encryption again and again")
}

func (s *session) respondToEncryptionRequest(response byte) error {
	_, err := s.out.Write([]byte{response})
	return cmp.Or(err, s.out.Flush())
}

// login has the proxy judge the connection and log in for the guest, and then greets the guest as the server would.
func (s *session) login(packet []byte) error {
	login, err := s.readStartup(packet)
	if err != nil {
		return err
	}
	if err := s.proxy.Admit(s.ctx, login); err != nil {
		return err
	}
	s.server, err = s.proxy.Connect(s.ctx, nil)
	if errors.Is(err, protocols.ErrPasswordRequired) {
		var password protocols.Password
		password, err = s.requestPassword()
		if err != nil {
			return err
		}
		s.server, err = s.proxy.Connect(s.ctx, password)
	}
	if err != nil {
		return err
	}
	s.policy = newPolicyProbes(s.proxy, s.scope)
	s.catalog = &serverCatalog{query: s.queryCatalog, policy: s.policy, cache: map[string]queryResult{}}
	s.greet()
	return nil
}

// readStartup turns the guest's StartupMessage into a login, and declines any version or extension beyond protocol 3.0.
func (s *session) readStartup(packet []byte) (protocols.Login, error) {
	var hello pgproto3.StartupMessage
	minor := binary.BigEndian.Uint16(packet[2:])
	clear(packet[2:4])
	if err := hello.Decode(packet); err != nil {
		return protocols.Login{}, protocolError("the first packet is not one of protocol 3")
	}
	var extensions []string
	for _, name := range slices.Sorted(maps.Keys(hello.Parameters)) {
		if strings.HasPrefix(name, "_pq_.") {
			extensions = append(extensions, name)
			delete(hello.Parameters, name)
		}
	}
	if minor > 0 || extensions != nil {
		send(s.out, &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	settings, err := settingsOf(hello.Parameters)
	if err != nil {
		return protocols.Login{}, err
	}

	user := hello.Parameters["user"]
	s.sessionState = newSessionState(truncateName(cmp.Or(hello.Parameters["database"], user)))
	laterUses := append(slices.Clone(changingUses), sql.Use{Verb: "select", Effect: protocols.Read})
	actions := []protocols.Action{s.scope.Any(sql.Use{Verb: "connect", Effect: protocols.Read}, laterUses)}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if u := statement.SettingUse(name, settings[name]); u.Effect != protocols.Read {
			actions = append(actions, s.scope.Actions(u)...)
		}
	}
	return protocols.Login{
		User: user, Database: s.scope.Database, Client: settings["application_name"],
		Settings: startupParameters(settings, hello.Parameters), Actions: actions,
	}, nil
}

// greet sends all that follows a login, but for ReadyForQuery.
func (s *session) greet() {
	s.status, s.settings = statusIdle, s.server.Settings
	send(s.out, &pgproto3.AuthenticationOk{})
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		send(s.out, &pgproto3.ParameterStatus{Name: name, Value: s.settings[name]})
	}
	s.lockCanBeReset = lockCanBeReset(s.settings["server_version"])
	send(s.out, &pgproto3.BackendKeyData{ProcessID: binary.BigEndian.Uint32([]byte(s.server.Key)), SecretKey: []byte(s.server.Key[4:])})
	s.greeting = true
}

// lockCanBeReset reports whether a server lets a function reset transaction_read_only, and can tell whether it has then written.
func lockCanBeReset(version string) bool {
	var major int
	_, _ = fmt.Sscanf(version, "%d", &major) // it stays 0 if the version is no number
	return 10 <= major && major < 16
}

func (s *session) requestPassword() (protocols.Password, error) {
	if err := s.sendToGuest(&pgproto3.AuthenticationCleartextPassword{}); err != nil {
		return "", err
	}
	kind, size, err := s.in.header()
	if err != nil {
		return "", err
	}
	if kind != msgPassword || size > 64<<10 {
		return "", protocolError("a password was expected")
	}
	body, err := s.in.body(size)
	return protocols.Password(bytes.TrimSuffix(body, []byte{0})), err
}

// settingsOf returns the settings of a first packet, with those of its options. The options' own text is not passed on,
// so that the server cannot read more into them.
func settingsOf(parameters map[string]string) (map[string]string, error) {
	settings := map[string]string{}
	words := bufio.NewScanner(strings.NewReader(parameters["options"]))
	words.Split(optionWord)
	for words.Scan() {
		word := words.Text()
		if word == "-c" && words.Scan() {
			word += words.Text()
		}
		name, value, assigns := strings.Cut(word[min(2, len(word)):], "=")
		if !assigns || word[:2] != "-c" && word[:2] != "--" {
			return nil, refusalError(`of the server's options, only "-c NAME=VALUE" can be given`)
		}
		settings[strings.ToLower(strings.ReplaceAll(name, "-", "_"))] = value
	}
	for name, value := range parameters {
		if name != "user" && name != "database" && name != "options" {
			settings[strings.ToLower(name)] = value
		}
	}
	mode, asked := settings["replication"]
	if asked && !slices.Contains([]string{"false", "off", "no", "0"}, strings.ToLower(mode)) {
		return nil, refusalError("a replication connection cannot be guarded")
	}
	for _, name := range []string{"replication", "options", "user", "database"} {
		delete(settings, name)
	}
	return settings, nil
}

// startupParameters returns the settings as the server is sent them. Those that the guest gave as options are written as options
// again, since a pooler may be set to take these and refuse other parameters. Every pooler takes the few that it keeps for each client.
func startupParameters(settings, given map[string]string) map[string]string {
	plain := []string{"application_name", "client_encoding", "datestyle", "standard_conforming_strings", "timezone"}
	for name := range given {
		plain = append(plain, strings.ToLower(name))
	}
	parameters := map[string]string{}
	var options []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if slices.Contains(plain, name) {
			parameters[name] = settings[name]
		} else {
			options = append(options, "-c", optionSeparator().ReplaceAllString(name+"="+settings[name], `\$0`))
		}
	}
	if options != nil {
		parameters["options"] = strings.Join(options, " ")
	}
	return parameters
}

// optionSeparator matches what needs a backslash in an option.
var optionSeparator = protocols.LazyRegexp(`[\x00- \\]`)

// optionWord splits at blanks that no backslash escapes.
func optionWord(data []byte, atEOF bool) (advance int, word []byte, err error) {
	for escaped := false; advance < len(data); advance++ {
		switch c := data[advance]; {
		case !escaped && c == '\\':
			escaped = true
		case escaped || c > ' ':
			word, escaped = append(word, c), false
		case word != nil:
			return advance, word, nil
		}
	}
	if !atEOF {
		return 0, nil, nil
	}
	return advance, word, nil
}
