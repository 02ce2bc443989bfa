//go:build linux

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// need PROGRAM... skips the script if a client is not installed. In CI, it fails.
func need(ts *testscript.TestScript, _ bool, programs []string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "" {
			ts.Fatalf("%s is not installed", program)
		} else if err != nil {
			ts.Value(testKey{}).(testscript.T).Skip(program + " is not installed; make test installs it")
		}
	}
}

type testKey struct{}

// await FILE [REGEXP] waits until a file exists and matches.
// await -exec REGEXP COMMAND... waits until a command prints a match.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern, read := strings.Join(args[1:], ""), func() (string, bool) {
		data, err := os.ReadFile(ts.MkAbs(args[0]))
		return string(data), err == nil
	}
	if args[0] == "-exec" {
		pattern, read = args[1], func() (string, bool) {
			_ = ts.Exec(args[2], args[3:]...) // only what it prints counts
			return ts.ReadFile("stdout"), true
		}
	}
	var text string
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var ok bool
		text, ok = read()
		if ok && regexp.MustCompile("(?m)"+pattern).MatchString(text) {
			return
		}
	}
	ts.Fatalf("no match for %#q in:\n%s", pattern, text)
}

// expand FILE... puts the values of ${VARIABLES} into files.
func expand(ts *testscript.TestScript, _ bool, files []string) {
	for _, file := range files {
		text := regexp.MustCompile(`\$\{\w+\}`).ReplaceAllStringFunc(ts.ReadFile(file), func(s string) string {
			return ts.Getenv(s[2 : len(s)-1])
		})
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o644))
	}
}

// capture VARIABLE sets a variable to what the last command printed.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

var lastPort atomic.Int32

// freeport VARIABLE names a port that nothing in this network namespace uses.
func freePort(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], nextPort())
}

func nextPort() string { return strconv.Itoa(3000 + int(lastPort.Add(1))) }

// listen NETWORK ADDRESS notes in $WORK/reached each connection or packet that arrives there.
func listen(ts *testscript.TestScript, _ bool, args []string) {
	log, network, address := ts.Getenv("WORK")+"/reached", args[0], args[1]
	appendLine(log, "")
	if network == "udp" {
		conn, err := net.ListenPacket(network, address)
		ts.Check(err)
		ts.Defer(func() { conn.Close() })
		go func() {
			if _, _, err := conn.ReadFrom(make([]byte, 1)); err == nil {
				appendLine(log, address)
			}
		}()
		return
	}
	l, err := net.Listen(network, address)
	ts.Check(err)
	ts.Defer(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			appendLine(log, address)
			conn.Close()
		}
	}()
}

func appendLine(path, line string) {
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		defer f.Close()
		if line != "" {
			fmt.Fprintln(f, line)
		}
	}
}

// fetch is the test binary under another name: a Go client with default settings.
func fetch(url string) error {
	resp, err := http.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}
