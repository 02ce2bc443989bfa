package project

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"verbot/vm"
)

// A stub is created at a guarded path that does not exist, since only what exists can be mounted over. Git ignores sockets and empty
// folders, so those are used where possible. Each kind is recognisable without a record, so the next run can clean up after one that
// was killed.
type stub uint8

const (
	noStub       stub = iota
	emptyFolder       // with the sticky bit
	emptyFile         // a socket that nothing listens on
	emptyJSON         // likewise
	emptyMCP          // likewise
	emptyConfig       // a git settings file with only a comment
	ownCommonDir      // a commondir file that names its own folder
)

func (k stub) content() string {
	return map[stub]string{emptyConfig: "# kept empty by verbot while a workspace runs\n", ownCommonDir: ".\n"}[k]
}

func (k stub) create(path string) error {
	switch k {
	case emptyFile, emptyJSON, emptyMCP:
		err := syscall.Mknod(path, syscall.S_IFSOCK|0o600, 0)
		if !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.EOPNOTSUPP) {
			return err
		}
		fallthrough // this file system has no sockets
	case emptyFolder:
		return os.Mkdir(path, fs.ModeSticky|0o755)
	}
	// Git fails on an empty commondir, so the file must not be seen half written.
	temporary := path + ".verbot-" + rand.Text()
	f, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(k.content())
	err = errors.Join(err, f.Close())
	if err == nil {
		err = os.Link(temporary, path)
	}
	return errors.Join(err, os.Remove(temporary))
}

func (k stub) isAt(path string) bool {
	info, err := os.Lstat(path)
	switch {
	case k == noStub || err != nil:
		return false
	case k.content() != "":
		return info.Mode().IsRegular() && readSmall(path)+"\n" == k.content()
	}
	return info.Mode().Type() == fs.ModeSocket || info.IsDir() && info.Mode()&fs.ModeSticky != 0
}

func (k stub) remove(path string) {
	if k.isAt(path) && os.Remove(path) != nil {
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			_ = os.Chmod(path, info.Mode().Perm()) // it has been filled, and is the user's now
		}
	}
}

// stubContents are the files that the guest sees in place of a socket stub.
var stubContents = map[stub]vm.File{
	emptyFile: {Path: "/run/verbot/blank"},
	emptyJSON: {Path: "/run/verbot/blank.json", Content: []byte("{}\n")},
	emptyMCP:  {Path: "/run/verbot/blank.mcp.json", Content: []byte(`{"mcpServers": {}}` + "\n")},
}

// guard returns what to mount over a target as it is now.
func (t target) guard() vm.Guard {
	if blank, ok := stubContents[t.stub]; ok && t.stub.isAt(t.path) {
		return vm.Guard{Path: t.path, Access: vm.Hidden, With: blank.Path}
	}
	return vm.Guard{Path: t.path, Access: t.access}
}
