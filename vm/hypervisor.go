package vm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"
)

// A Machine describes a virtual machine. Its paths hold no symbolic links.
type Machine struct {
	Kernel, Initrd string
	// SystemDisk is a copy-on-write disk over BaseDisk, and is made if it is missing. HomeDisk is a raw one.
	BaseDisk, SystemDisk, HomeDisk string
	CPUs                           int
	// Memory is in bytes.
	Memory int64
	Accel  Accel
	// Notice is called with messages for the user about how the machine runs.
	Notice func(string)
}

// An Accel says how a machine's instructions are run.
type Accel uint8

// The ways to run them.
const (
	BestAccel Accel = iota // by the processor where that works, else emulated
	Hardware
	Emulated
)

// A hypervisor runs one virtual machine: two disks, the shared folders, one link to the host, and no network device. The machine
// ends when the process that started it does, within flushGracePeriod, or wokenFlushGracePeriod if it was paused.
type hypervisor interface {
	// check says what is missing for a start.
	check(Spec) error
	// start starts the machine. The link ends when the machine does.
	start(context.Context, launchConfig) (link io.ReadWriteCloser, shares sharedFolders, err error)
	// setPaused stops or continues the machine's processors.
	setPaused(paused bool) error
	// stop ends the machine at once, and returns when it has gone. It may follow a start that has failed.
	stop()
}

// A guardingHypervisor applies the guards on the host's side of the shared folders, so that they hold against root in the guest.
// With any other hypervisor, the guest applies the guards itself, and its commands are not root.
type guardingHypervisor interface {
	guard([]Guard) error
	// stopFileServer stops serving the folders for good.
	stopFileServer() error
}

// How long a machine whose host has been killed may take to write out its disks: one that was running, and one that was paused.
const (
	flushGracePeriod      = 3 * time.Second
	wokenFlushGracePeriod = 10 * time.Second
)

// A launchConfig is what a hypervisor starts from.
type launchConfig struct {
	Machine
	spec Spec
	// lock is to be held for as long as the disks are open.
	lock *os.File
	// log takes what the hypervisor and the guest's console print.
	log *os.File
}

// sharedFolders says how the guest finds the spec's mounts: each From is a path below sharesDir, whose first part is a virtiofs tag.
type sharedFolders struct {
	Tags   []string
	Mounts []Mount
}

const sharesDir = verbotDir + "/shares"

// kernelOptions make a quiet guest that ends the machine when it fails. The ciphers' self-tests are a tenth of an emulated boot.
const kernelOptions = "quiet loglevel=3 panic=-1 cryptomgr.notests"

// findProgram looks on the PATH, but not where a guest could have put it.
func findProgram(spec Spec, name string, also ...string) string {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), also...) {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err == nil && filepath.IsAbs(dir) && !spec.canWrite(path) {
			return path
		}
	}
	return ""
}

// createIfMissing runs a command to create a missing file. The file has a temporary name until it is complete.
func createIfMissing(path string, command func(temporary string) *exec.Cmd) error {
	if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	temporary := filepath.Join(filepath.Dir(path), ".new-disk")
	_ = os.Remove(temporary) // one left by a run that was killed
	cmd := command(temporary)
	cmd.Dir = "/"
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("making %s: %w: %s", path, err, bytes.TrimSpace(out))
	}
	return errors.Join(os.Chmod(temporary, 0o600), os.Rename(temporary, path))
}

// A tailBuffer keeps the end of what is written to it.
type tailBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (t *tailBuffer) Write(p []byte) (int, error) {
	const size = 2048
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-size):]
	return len(p), nil
}

func (t *tailBuffer) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(bytes.TrimSpace(bytes.ReplaceAll(t.text, []byte("\r"), nil)))
}
