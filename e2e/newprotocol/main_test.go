//go:build linux

// Package newprotocol holds that a protocol needs only its own description and a place in the list. Its test binary is
// verbot with one more protocol, which no other package has heard of, and a script drives that from the command line.
package newprotocol

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/builtin"
	"verbot/internal/cli"
	"verbot/internal/workspace"
)

const realPassword = "Zq8vN3kLw0RtY6uHb2Xc"

func TestMain(m *testing.M) {
	builtin.Protocols = append(builtin.Protocols, notes)
	workspace.Init()
	testscript.Main(m, map[string]func(){
		"verbot": func() { os.Exit(cli.Main(os.Args[1:])) },
		"notes": func() {
			if err := runClient(os.Getenv("NOTES_URL"), os.Args[1:]); err != nil {
				fmt.Fprintln(os.Stderr, err)
				os.Exit(1)
			}
		},
	})
}

func TestScripts(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts workspaces")
	}
	testscript.Run(t, testscript.Params{
		Dir:      "testdata",
		Setup:    setUp,
		Cmds:     map[string]func(*testscript.TestScript, bool, []string){"question": awaitQuestion},
		Deadline: time.Now().Add(3 * time.Minute),
	})
}

// setUp starts a server, and puts the client into the project, where a guest can see it.
func setUp(env *testscript.Env) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	env.Defer(func() { listener.Close() })
	log, err := os.Create(env.WorkDir + "/server.log")
	if err != nil {
		return err
	}
	env.Defer(func() { log.Close() })
	go (&server{log: log}).serve(listener)

	host := fmt.Sprint("localhost:", listener.Addr().(*net.TCPAddr).Port)
	env.Cd = env.WorkDir + "/project"
	env.Setenv("HOME", env.WorkDir+"/home")
	env.Setenv("VERBOT_HOME", env.WorkDir+"/verbot")
	env.Setenv("REAL", realPassword)
	env.Setenv("SERVER", host)
	env.Setenv("NOTES_URL", "notes://ann:"+realPassword+"@"+host+"/team")
	client, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	return cmp.Or(os.Mkdir(env.WorkDir+"/home", 0o755), os.Mkdir(env.Cd, 0o755), os.WriteFile(env.Cd+"/notes", client, 0o755),
		expandPolicies(env.WorkDir, host))
}

func expandPolicies(dir, host string) error {
	paths, _ := filepath.Glob(dir + "/*.rules") // the pattern is valid
	for _, path := range paths {
		rules, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		expanded := strings.ReplaceAll(string(rules), "$SERVER", host) + "set isolation namespaces\n"
		if err := os.WriteFile(path, []byte(expanded), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// awaitQuestion waits for a question that matches its argument, and sets $ID.
func awaitQuestion(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		_ = ts.Exec("verbot", "ask", "list", "--json") // it fails until the workspace runs
		var question struct{ ID, Summary string }
		if json.Unmarshal([]byte(ts.ReadFile("stdout")), &question) == nil && regexp.MustCompile(args[0]).MatchString(question.Summary) {
			ts.Setenv("ID", question.ID)
			return
		}
	}
	ts.Fatalf("no question matches %#q", args[0])
}

// runClient logs in, and prints the response to each command.
func runClient(address string, commands []string) error {
	book, password, err := parseURL(address)
	if err != nil {
		return err
	}
	conn, err := net.Dial("tcp", book.At.String())
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := answerChallenge(conn, book.User, book.Name, password); err != nil {
		return err
	}
	responses := bufio.NewScanner(conn)
	for _, command := range commands {
		fmt.Fprintln(conn, command)
		if !responses.Scan() {
			return errors.New("the server has hung up")
		}
		fmt.Println(responses.Text())
	}
	return nil
}

// A server takes only the real password, and logs each connection and command.
type server struct {
	log   *os.File
	notes sync.Map
}

func (s *server) serve(listener net.Listener) {
	s.notes.Store("password", realPassword)
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go s.serveConn(conn)
	}
}

func (s *server) serveConn(conn net.Conn) {
	defer conn.Close()
	fmt.Fprintln(s.log, "accepted")
	nonce := rand.Text()
	fmt.Fprintln(conn, "HELLO", nonce)
	lines := bufio.NewScanner(conn)
	if !lines.Scan() || lines.Text() != "LOGIN ann team "+macOf(realPassword, nonce) {
		fmt.Fprintln(conn, "ERR wrong password")
		return
	}
	fmt.Fprintln(conn, "OK")
	for lines.Scan() {
		fmt.Fprintln(s.log, lines.Text())
		verb, rest, _ := strings.Cut(lines.Text(), " ")
		key, text, _ := strings.Cut(rest, " ")
		switch verb {
		case "put":
			s.notes.Store(key, text)
		case "delete":
			s.notes.Delete(key)
		}
		note, _ := s.notes.Load(key)
		fmt.Fprintln(conn, "OK", note)
	}
}
