// Package source reads secrets where the user keeps them on the host.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"

	"github.com/zalando/go-keyring"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/swap"
)

// secret reads a value as editors and shells leave it.
func secret(data []byte) (swap.Value, error) {
	value, err := text.Decode(data)
	value = strings.TrimFunc(value, invisible)
	if err == nil && value == "" {
		err = fmt.Errorf("it is empty: %w", swap.ErrAbsent)
	}
	return swap.Value{Secret: swap.NewSecret(value)}, err
}

// invisible takes in the zero-width characters that come along when a token is copied from a page.
func invisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

const maxFile = 1 << 20

// Env is a variable of verbot's environment.
type Env string

func (e Env) Read(context.Context) (swap.Value, error) {
	if os.Getenv(string(e)) == "" {
		return swap.Value{}, fmt.Errorf("$%s is %w", string(e), swap.ErrAbsent)
	}
	return secret([]byte(os.Getenv(string(e))))
}

func (e Env) Advice() string {
	return fmt.Sprintf("on the host, run export %s=... and start verbot again", string(e))
}

func (e Env) String() string { return "env:" + string(e) }

// A File holds a secret and nothing else.
type File struct {
	Path string
	// Host knows the folders that a guest can write to.
	Host *hostcmd.Runner
}

func (f File) Read(context.Context) (swap.Value, error) {
	if hostpath.Escapes(f.Path, f.Host.Avoid...) {
		return swap.Value{}, fmt.Errorf("%s passes a link that a guest could have made; name the file that it leads to", f.Path)
	}
	if info, err := os.Stat(f.Path); errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().Type() == fs.ModeSocket {
		return swap.Value{}, fmt.Errorf("there is no file %s: %w", f.Path, swap.ErrAbsent)
	}
	file, err := os.Open(f.Path)
	if err != nil {
		return swap.Value{}, err
	}
	defer file.Close()
	info, err := file.Stat() // of what has been opened, whatever has become of the path since
	if err != nil {
		return swap.Value{}, err
	}
	if err := f.Host.Seals.Check(f.Path, info); err != nil {
		return swap.Value{}, withTrustAdvice(err)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return swap.Value{}, err
	} else if len(data) > maxFile {
		return swap.Value{}, fmt.Errorf("%s is larger than the limit of %d MiB", f.Path, maxFile>>20)
	}
	return secret(data)
}

func withTrustAdvice(err error) error {
	return fmt.Errorf("%w; if it is yours, run verbot trust with the policy's file", err)
}

func (f File) Advice() string {
	if f.Host != nil && f.Host.Seals.CheckPath(f.Path) != nil {
		return "on the host, check that " + filepath.Base(f.Path) + " is yours, and run verbot trust"
	}
	return "on the host, save the token in " + filepath.Base(f.Path)
}

func (f File) String() string { return "file:" + f.Path }

// A Command is a line of shell that prints a secret.
type Command struct {
	Line string
	Host *hostcmd.Runner
}

func (c Command) Read(ctx context.Context) (swap.Value, error) {
	for _, path := range c.Paths() {
		if err := c.Host.Seals.CheckPath(path); err != nil {
			return swap.Value{}, withTrustAdvice(err)
		}
	}
	out, err := c.Host.Output(ctx, nil, "/bin/sh", "-c", c.Line)
	if err != nil {
		return swap.Value{}, fmt.Errorf("%s: %w", c.start(), err)
	}
	return secret(out)
}

// pathInCommand has a group for each form of a full path in a line of shell: in double quotes, in single ones, or bare.
var pathInCommand = regexp.MustCompile(`"((?:\$HOME)?/[^"]*)"|'(/[^']*)'|(?:^|[\s=<(;|&])((?:~|\$HOME)?/[^\s;|&<>()"']*)`)

// Paths returns the full paths that the command names. It runs in the root folder, so others name nothing of the project's.
func (c Command) Paths() (paths []string) {
	home := os.Getenv("HOME")
	for _, m := range pathInCommand.FindAllStringSubmatch(c.Line, -1) {
		path := m[1] + m[2] + m[3]
		if prefix, rest, _ := strings.Cut(path, "/"); prefix != "" {
			path = home + "/" + rest
		}
		if !strings.ContainsAny(path, "*?[$`") { // which the shell would expand
			paths = append(paths, filepath.Clean(path))
		}
	}
	return paths
}

// start returns the command's first plain words. The rest may hold a secret, or a detail of the host.
func (c Command) start() string {
	words := strings.Fields(c.Line)
	if len(words) == 0 || strings.Contains(words[0], "=") {
		return "its command"
	}
	start := filepath.Base(words[0])
	plain := regexp.MustCompile(`^[a-z][a-z-]{0,11}$`)
	for i, word := range words[1:] {
		if i == 2 || !plain.MatchString(word) || words[0] == "echo" || words[0] == "printf" {
			return start + " ..."
		}
		start += " " + word
	}
	return start
}

func (c Command) Advice() string { return "on the host, run " + c.start() + " to see why" }

func (c Command) String() string { return "cmd:" + c.Line }

// Keyring is an entry of the service "verbot" in the Secret Service or the macOS Keychain.
type Keyring string

func (k Keyring) Read(ctx context.Context) (swap.Value, error) {
	type result struct {
		value string
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := keyring.Get("verbot", string(k))
		done <- result{value, err}
	}()
	select {
	case <-ctx.Done():
		return swap.Value{}, fmt.Errorf("the keyring did not answer: %w", ctx.Err())
	case r := <-done:
		if errors.Is(r.err, keyring.ErrNotFound) {
			return swap.Value{}, fmt.Errorf("the keyring has no entry %s: %w", string(k), swap.ErrAbsent)
		} else if r.err != nil {
			return swap.Value{}, fmt.Errorf("the keyring cannot be opened: %w", r.err)
		}
		return secret([]byte(r.value))
	}
}

func (k Keyring) Advice() string {
	return "on the host, run verbot keyring set " + text.ShellQuote(string(k))
}

func (k Keyring) String() string { return "keyring:" + string(k) }

// Store saves a secret under this name.
func (k Keyring) Store(value []byte) error {
	s, err := secret(value)
	if err != nil {
		return err
	}
	if err := keyring.Set("verbot", string(k), s.Secret.Reveal()); err != nil {
		return fmt.Errorf("the system's keyring did not take the secret: %w; unlock it, or use from=file: or from=cmd: instead", err)
	}
	return nil
}

// HasNoSideEffect reports whether a source can be read while a policy is loaded. A command would run, and a pipe would be used up.
func HasNoSideEffect(from swap.Source) bool {
	switch from := from.(type) {
	case Env:
		return true
	case File:
		info, err := os.Stat(from.Path)
		return err != nil || info.Mode().IsRegular()
	}
	return false
}

var variableName = protocols.LazyRegexp(`^[A-Za-z_]\w*$`)

// IsVariable reports whether a name can be that of an environment variable.
func IsVariable(name string) bool { return variableName().MatchString(name) }
