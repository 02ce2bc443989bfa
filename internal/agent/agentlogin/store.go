package agentlogin

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"

	"verbot/internal/agent/oauth"
	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/swap"
)

const maxFileSize = 4 << 20

// A Store is an agent's login on the host. It is a swap.TokenStore.
type Store struct {
	swap.TokenStore
	Agent *Agent
	dir   string
}

// Store returns the agent's login. verbot's processes serialise their updates with a lock file in the store locks.
func (a *Agent) Store(locks oauth.Store, host *hostcmd.Runner) *Store {
	dir := a.HostFolder()
	b := backend{a, dir, []location{file{a.HostFile(), host}}}
	if a.keychain && runtime.GOOS == "darwin" {
		b.locations = []location{keychainOf(a, host), b.locations[0]}
	}
	name := fmt.Sprintf("%s+%.8x", a.Name, sha256.Sum256([]byte(hostpath.Real(dir))))
	return &Store{locks.LoginIn(name, b).TokenStore(), a, dir}
}

// Update also keeps the host's own agent from refreshing meanwhile, if that takes a lock.
func (s *Store) Update(ctx context.Context, change func(*swap.TokenSet)) error {
	unlock, err := lock(ctx, s.dir, s.Agent.refreshLock)
	if err != nil {
		return err
	}
	defer unlock()
	return s.TokenStore.Update(ctx, change)
}

// A location is where an agent may keep its document.
type location interface {
	// read returns nil if nothing is there.
	read(context.Context) ([]byte, error)
	write(context.Context, []byte) error
	fmt.Stringer
}

// A backend reads and writes the first of an agent's locations that has a document.
type backend struct {
	agent     *Agent
	dir       string
	locations []location
}

func (b backend) find(ctx context.Context) (location, document, error) {
	var readErr error
	for _, p := range b.locations {
		d, err := readDocument(ctx, p)
		if d != nil {
			return p, d, nil
		}
		if err != nil {
			readErr = errors.Join(readErr, fmt.Errorf("%s: %w", p, err))
		}
	}
	return nil, nil, readErr
}

// readDocument retries once if the document is damaged, since Codex writes its file in place.
func readDocument(ctx context.Context, p location) (document, error) {
	for range 2 {
		data, err := p.read(ctx)
		if data == nil || err != nil {
			return nil, err
		}
		var d document
		if content, err := text.Decode(data); err == nil && json.Unmarshal([]byte(content), &d) == nil && d != nil {
			return d, nil
		}
		time.Sleep(lockPoll)
	}
	return nil, errors.New("it is not a JSON object") // the parser's own words could quote a token
}

func (b backend) Load(ctx context.Context) (oauth.Record, error) {
	p, d, err := b.find(ctx)
	if d == nil {
		return oauth.Record{}, err
	}
	t, err := b.agent.read(d)
	if err != nil {
		return oauth.Record{}, fmt.Errorf("%s is not in the form that verbot knows: %w", p, err)
	}
	return oauth.RecordOf(t), nil
}

// Save rereads the document, to keep what the agent has put beside the login. It does not recreate one that the user has removed.
func (b backend) Save(ctx context.Context, r oauth.Record) error {
	unlock, err := lock(ctx, b.dir, b.agent.writeLock)
	if err != nil {
		return err
	}
	defer unlock()
	p, d, err := b.find(ctx)
	if d == nil {
		return err
	}
	b.agent.write(d, r.Tokens())
	return p.write(ctx, d.encode())
}

type file struct {
	path string
	host *hostcmd.Runner
}

func (f file) String() string { return f.path }

func (f file) read(context.Context) ([]byte, error) {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case hostpath.Escapes(f.path, f.host.Avoid...):
		return nil, errors.New("it passes a link that a guest could have made")
	case !info.Mode().IsRegular() || info.Size() > maxFileSize:
		return nil, fmt.Errorf("it is not a regular file of up to %d MiB", maxFileSize>>20)
	}
	return os.ReadFile(f.path)
}

// write leaves a link to the file as it is.
func (f file) write(_ context.Context, data []byte) error {
	return home.WriteFile(hostpath.Real(f.path), data)
}
