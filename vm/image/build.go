package image

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/host/hostcmd"
)

//go:embed kernel.sh
var kernelHook string

// A builder makes what an image lacks. It exists only while the store is locked.
type builder struct {
	store, temp string
	host        hostcmd.Runner
	programs    map[string]string
	progress    *progressDisplay
	log         *buildLog
}

func newBuilder(store, temp string, progress *progressDisplay) (*builder, error) {
	file, err := os.OpenFile(filepath.Join(store, "build.log"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	return &builder{store, temp, hostRunner(store), map[string]string{}, progress, &buildLog{file: file, progress: progress}}, nil
}

// make builds the initrd, and the disks if asked. What can fail quickly comes first.
func (b *builder) make(ctx context.Context, r Recipe, g guestProgram, disks bool) (err error) {
	if disks {
		err = b.findPrograms()
	}
	if g.binary == nil {
		err = errors.Join(err, b.findGo())
	}
	if err == nil && g.binary == nil {
		g.binary, err = b.compileGuest(ctx)
	}
	if err == nil && disks {
		err = b.buildImage(ctx, r)
	}
	if err != nil {
		return err
	}
	return b.addInitrd(filepath.Join(b.store, r.ID()), g)
}

func (b *builder) buildImage(ctx context.Context, r Recipe) error {
	b.progress.step("Fetching Debian's packages, for an image that is built once")
	plan, err := b.planApt(ctx)
	if err != nil {
		return err
	}
	raw := filepath.Join(b.temp, "raw.tar")
	clean := filepath.Join(b.temp, "clean.tar")
	if err := b.bootstrap(ctx, r, plan, raw); err != nil {
		return err
	}
	b.progress.step("Making the disks")
	kernel, err := b.scrubFile(clean, raw, plan.files)
	if err == nil {
		kernel, err = decompressKernel(kernel)
	}
	if err != nil {
		return err
	}
	root := filepath.Join(b.temp, "root")
	out := filepath.Join(b.temp, "image")
	if err := errors.Join(os.Remove(raw), os.Mkdir(root, 0o700), home.WriteFile(filepath.Join(out, kernelFile), kernel)); err != nil {
		return err
	}
	// Only one run of fakeroot remembers the owners that tar sets.
	const unpack = `"$1" --extract --preserve-permissions --numeric-owner --file "$2" --directory "$3" && shift 3 && exec "$@"`
	system := slices.Concat([]string{"/bin/sh", "-c", unpack, "sh", b.programs["tar"], clean, root},
		b.mke2fs("-N", "2097152", "-d", root, filepath.Join(out, systemFile), "32G"))
	if err := b.run(ctx, job{name: "making the system disk", wrappers: []string{"fakeroot"}, args: system}); err != nil {
		return err
	}
	if err := os.Remove(clean); err != nil {
		return err
	}
	if err := b.run(ctx, job{args: b.mke2fs("-N", "4194304", filepath.Join(out, homeFile), "64G")}); err != nil {
		return err
	}
	for _, disk := range []string{filepath.Join(out, systemFile), filepath.Join(out, homeFile)} {
		if err := CopySparse(disk, disk); err != nil {
			return err
		}
	}
	modules, err := b.packModules(ctx, root)
	if err != nil {
		return err
	}
	if err := home.WriteFile(filepath.Join(out, modulesFile), modules); err != nil {
		return err
	}
	return publish(out, b.store, r.manifest())
}

func (b *builder) bootstrap(ctx context.Context, r Recipe, plan aptPlan, archive string) error {
	packages := slices.Concat(standardPackages, r.extras())
	args := slices.Concat([]string{
		b.programs["mmdebstrap"], "--verbose", "--variant=minbase", "--format=tar",
		"--include=" + strings.Join(packages, ","),
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/info/*", "--dpkgopt=path-exclude=/usr/share/doc/*",
		// Some packages' scripts fail without the folders, and the licences ask to be kept.
		"--dpkgopt=path-include=/usr/share/man/man[1-9]", "--dpkgopt=path-include=/usr/share/doc/*/copyright",
		// A misspelt package is found out in seconds, and not after the base system is installed.
		`--extract-hook=APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get --simulate install ` + strings.Join(packages, " ") + " >/dev/null",
		"--customize-hook=" + kernelHook,
		// A build that is cut off is thrown away, so its dpkg need not wait for the disk. The guest's does.
		"--dpkgopt=force-unsafe-io", `--customize-hook=sed -i /force-unsafe-io/d "$1/etc/dpkg/dpkg.cfg.d/99mmdebstrap"`,
	}, plan.options, []string{plan.suite, archive}, plan.mirrors)
	if sameRelease(hostRoot) {
		return b.run(ctx, job{wrappers: []string{"fakechroot", "fakeroot"}, args: slices.Insert(args, 1, "--mode=fakechroot")})
	}
	args = slices.Insert(args, 1, "--mode=unshare")
	if os.Geteuid() != 0 {
		// mmdebstrap's own mapping leaves the user out, and could then neither enter the store nor be cleared up after.
		inNamespace := []string{b.programs["unshare"], "--map-root-user", "--map-auto", "--mount"}
		if err := b.run(ctx, job{args: append(slices.Clone(inNamespace), "true")}); err != nil {
			return fmt.Errorf("off Debian, the build needs util-linux 2.38, user namespaces, "+
				"and a range for you in /etc/subuid and /etc/subgid; "+
				"without them, build the image in a Debian container and use verbot image import. %w", err)
		}
		args = append(inNamespace, args...)
	}
	return b.run(ctx, job{name: "mmdebstrap", args: args})
}

func (b *builder) scrubFile(to, from string, added map[string][]byte) ([]byte, error) {
	in, err := os.Open(from)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(out, 1<<20)
	kernel, err := scrub(buffered, bufio.NewReaderSize(in, 1<<20), b.temp, added)
	return kernel, errors.Join(err, buffered.Flush(), out.Close())
}

// mke2fs returns a command for a file system that takes almost no disk space while it is empty. The inode tables are
// zeroed now, to become holes: otherwise the guest's kernel would write them out, into every workspace's disk.
func (b *builder) mke2fs(args ...string) []string {
	return append([]string{
		b.programs["mke2fs"], "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-m", "0", "-J", "size=64",
		"-O", "has_journal,sparse_super2,^resize_inode",
		"-E", "lazy_itable_init=0,lazy_journal_init=1,num_backup_sb=1,root_owner=0:0",
	}, args...)
}
