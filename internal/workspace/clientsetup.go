package workspace

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/protocols"
)

// A clientSetup is all that a client of a bare proxy needs. It holds no real secret.
type clientSetup struct {
	// Exports is the env file, and Files are what it names, by the suffix that follows a common prefix.
	Exports string            `json:"exports"`
	Files   map[string][]byte `json:"files"`
}

// A setupFile is one of a setup's Files, where it has been written.
type setupFile struct{ prefix, suffix string }

func (b *bareProxy) proxyURL(at protocols.Endpoint) string {
	return (&url.URL{Scheme: "http", User: url.UserPassword("verbot", b.password), Host: at.String()}).String()
}

// setupFor returns the setup of a client that finds the proxy at an address, and keeps the files at a prefix.
func (b *bareProxy) setupFor(at protocols.Endpoint, prefix string) (*clientSetup, error) {
	store := newTrustStore(b.ca, b.current.Load().Policy)
	address := b.proxyURL(at)
	cacerts, err := store.forJava()
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{".ca.pem": store[:1].pem(), ".bundle.pem": store.pem(), ".p12": cacerts}
	var env []string
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"} {
		env = append(env, name+"="+address, strings.ToLower(name)+"="+address)
	}
	env = append(env, "NO_PROXY=", "no_proxy=", "NODE_USE_ENV_PROXY=1",
		"JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore="+strconv.Quote(prefix+".p12"))
	for _, c := range b.clientSettings(address) {
		files[c.Suffix] = c.Content
		for _, name := range c.Unset {
			env = append(env, name+"=")
		}
		env = append(env, c.Variables(prefix+c.Suffix)...)
	}
	databases, err := b.forwardDatabases(at.Host, prefix+".bundle.pem")
	if err != nil {
		return nil, err
	}
	env = slices.Concat(env, databases, trustEnv(prefix+".ca.pem", prefix+".bundle.pem"), b.current.Load().credentials.Env())
	var exports strings.Builder
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		fmt.Fprintf(&exports, "export %s=%s\n", name, text.ShellQuote(value))
	}
	return &clientSetup{exports.String(), files}, nil
}

func (s *clientSetup) writeFiles(prefix string) error {
	for suffix, content := range s.Files {
		if err := home.WriteFile(prefix+suffix, content); err != nil {
			return err
		}
	}
	return nil
}

// write writes the env file last, since clients wait for it to appear.
func (s *clientSetup) write(envFile string) error {
	if err := s.writeFiles(envFile); err != nil {
		return err
	}
	return home.WriteFile(envFile, []byte(s.Exports))
}

// isSpecialFile reports whether a path is not a regular file, as /dev/stdout is not. Such a path must not be replaced.
func isSpecialFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.Mode().IsRegular()
}

func (b *bareProxy) envIsStdout() bool {
	if b.EnvFile == "" {
		return b.PasswordFile == ""
	}
	env, envErr := os.Stat(b.EnvFile)
	stdout, stdoutErr := os.Stdout.Stat()
	return envErr == nil && stdoutErr == nil && os.SameFile(env, stdout)
}

// writeEnv gives the clients on this machine their setup.
func (b *bareProxy) writeEnv() (err error) {
	b.envMu.Lock()
	defer b.envMu.Unlock()
	if !b.ready.Load() {
		return nil // a reload has come as the proxy ends
	}
	if b.EnvFile == "" && b.PasswordFile != "" {
		return nil // they fetch it, and standard output may be a log
	}
	prefix := b.path("proxy")
	direct := b.EnvFile == "" || isSpecialFile(b.EnvFile)
	if !direct {
		// Beside the env file, which is what a container gets to see.
		prefix, err = filepath.Abs(b.EnvFile)
		if err != nil {
			return err
		}
	}
	s, err := b.setupFor(b.address, prefix)
	if err != nil {
		return err
	}
	for suffix, content := range s.Files {
		b.written[setupFile{prefix, suffix}] = content
	}
	if !direct {
		return s.write(prefix)
	}
	if err := s.writeFiles(prefix); err != nil {
		return err
	}
	if b.EnvFile == "" {
		_, err = os.Stdout.WriteString(s.Exports)
		return err
	}
	return os.WriteFile(b.EnvFile, []byte(s.Exports), 0o600)
}

// removeEnvFile marks the proxy as not ready, and removes the env file: its port and password are no longer valid, and clients wait
// for it to appear. It leaves a file that verbot did not write.
func (b *bareProxy) removeEnvFile() {
	b.envMu.Lock()
	defer b.envMu.Unlock()
	b.ready.Store(false)
	if isSpecialFile(b.EnvFile) {
		return
	}
	old, _ := os.ReadFile(b.EnvFile)
	if strings.HasPrefix(strings.Replace(string(old), "'", "", 1), "export HTTPS_PROXY=http://verbot:") {
		_ = os.Remove(b.EnvFile) // writeEnv reports a folder that cannot be written
	}
}

// removeSetup removes the env file and those that it names, unless a client has changed them. With an identity they
// stay, since their clients go on with the next proxy.
func (b *bareProxy) removeSetup() {
	b.removeEnvFile() // after which nothing more is written
	if b.identity != nil {
		return
	}
	for f, content := range b.written {
		path := f.prefix + f.suffix
		if now, err := os.ReadFile(path); err == nil && bytes.Equal(now, content) {
			_ = os.Remove(path) // what stays holds no secret
		}
		if strings.Contains(f.suffix, "/") {
			_ = syscall.Rmdir(filepath.Dir(path)) // which leaves a folder that a client has put its own files in
		}
	}
}
