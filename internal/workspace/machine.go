package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"verbot/internal/host/hostpath"
	"verbot/internal/policy"
	"verbot/internal/workspace/toolchain"
	"verbot/vm"
	"verbot/vm/image"
)

// A workspace's disks. It has a system disk for each image that it has run, since such a disk works only on its base image.
const (
	homeDisk    = "home.img"
	systemDisks = "system-*.img"
)

func (w *Workspace) wantsMachine(p *policy.Policy) bool { return w.VM || p.Machine.Enabled }

func (w *Workspace) images() image.Store { return image.Store{Dir: w.Dirs.Images()} }

// A missingImageError asks the client to build one, since it has the terminal for the progress and for Ctrl-C.
type missingImageError struct{ image.Recipe }

func (missingImageError) Error() string { return "the virtual machine's image has gone missing" }

// findImage returns nil if the workspace is not to be a virtual machine.
func (w *Workspace) findImage(p *policy.Policy) (*image.Image, error) {
	if !w.wantsMachine(p) {
		return nil, nil
	}
	recipe := image.Recipe{Packages: p.Machine.Packages}
	found, err := w.images().Find(recipe)
	if !errors.Is(err, image.ErrMissing) {
		return found, err
	}
	if err := vm.CanBoot(vm.Spec{}); err != nil { // tell the user before the long build
		return nil, err
	}
	return nil, missingImageError{recipe}
}

func (w *Workspace) prepareImage(recipe image.Recipe) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	_, err := w.images().Prepare(ctx, recipe, os.Stderr)
	return err
}

// boot starts the workspace's virtual machine, and makes its disks if it has none.
func (s *supervisor) boot(ctx context.Context, from *image.Image) (vm.Guest, error) {
	build, err := from.BuildID()
	if err != nil {
		return nil, err
	}
	settings := s.current.Load().Machine
	dir := hostpath.Real(s.path(""))
	m := vm.Machine{
		Kernel: from.Kernel, Initrd: from.Initrd, BaseDisk: from.System,
		SystemDisk: filepath.Join(dir, strings.Replace(systemDisks, "*", build, 1)), HomeDisk: filepath.Join(dir, homeDisk),
		CPUs: settings.CPUs, Memory: settings.Memory, Accel: settings.Accel, Notice: func(text string) { s.user.noticef("%s", text) },
	}
	if !hostpath.Exists(m.HomeDisk) {
		if err := image.CopySparse(m.HomeDisk, from.BlankHome); err != nil {
			return nil, fmt.Errorf("the workspace's home disk cannot be made: %w", err)
		}
	}
	if !hostpath.Exists(m.SystemDisk) && s.glob(systemDisks) != nil {
		s.user.noticef("the image has changed, so this is a new system disk; " +
			"the home is as it was, and verbot workspace reset removes the old disk")
	}
	return vm.Boot(ctx, s.layout.Spec, m)
}

// adaptToMachine removes or replaces the variables that refer to the host's system, which a virtual machine cannot see.
func (l *layout) adaptToMachine(env map[string]string) {
	for _, name := range toolchain.Variables() {
		if filepath.IsAbs(env[name]) && !hostpath.Within(env[name], l.Home) && !l.exposes(hostpath.Real(env[name])) {
			delete(env, name)
		}
	}
	for name := range env {
		if strings.HasPrefix(name, "LC_") || name == "LANGUAGE" { // the image has no other locale
			delete(env, name)
		}
	}
	path := filepath.SplitList(env["PATH"])
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"} {
		if !slices.Contains(path, dir) {
			path = append(path, dir)
		}
	}
	env["PATH"], env["LANG"], env["SHELL"] = strings.Join(path, ":"), "C.UTF-8", "/bin/bash"
	env["IS_SANDBOX"] = "1" // without which Claude Code refuses some of its modes to root
}
