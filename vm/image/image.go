// Package image builds and keeps what a virtual machine boots from: a kernel, an initrd and two disks.
//
// An image's folder appears whole, by a rename, and its disks never change afterwards, since workspaces' disks
// are layers over them. Whatever writes to the store holds its lock.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"verbot/internal/host/home"
)

const (
	manifestFile = "image.json"
	kernelFile   = "kernel"
	modulesFile  = "modules.cpio"
	systemFile   = "system.img"
	homeFile     = "home.img"
	initrdPrefix = "initrd-"
)

// imageFiles are an image's files besides its manifest, in the order that an archive has them.
var imageFiles = []string{kernelFile, modulesFile, systemFile, homeFile}

// A Store is a folder of images.
type Store struct{ Dir string }

// An Image is ready to boot. ID is a short, stable name; the rest are absolute, resolved paths.
type Image struct{ ID, Kernel, Initrd, System, BlankHome string }

// ErrMissing means that Prepare has work to do.
var ErrMissing = errors.New("the virtual machine's image has not been built; run verbot image build")

func (r Recipe) manifest() manifest { return manifest{recipeVersion, runtime.GOARCH, r.extras()} }

// ID returns the name of the recipe's image on this architecture.
func (r Recipe) ID() string { return r.manifest().id() }

// Find returns an image that is ready for this verbot's guest. It runs no program and writes nothing.
func (s Store) Find(r Recipe) (*Image, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	g, err := findGuest()
	if err != nil {
		return nil, err
	}
	return s.find(r.ID(), g)
}

func (s Store) find(id string, g guestProgram) (*Image, error) {
	dir, _, err := s.open(id)
	if err != nil {
		return nil, err
	}
	img := &Image{ID: id}
	for name, path := range map[string]*string{
		kernelFile: &img.Kernel, systemFile: &img.System, homeFile: &img.BlankHome, initrdPrefix + g.id: &img.Initrd,
	} {
		*path, err = filepath.EvalSymlinks(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, ErrMissing
		}
		if err != nil {
			return nil, err
		}
	}
	return img, nil
}

// open returns an image's folder, if the image is whole.
func (s Store) open(id string) (string, manifest, error) {
	dir, err := filepath.Abs(filepath.Join(s.Dir, id))
	if err != nil {
		return "", manifest{}, err
	}
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return "", manifest{}, ErrMissing
	}
	for _, name := range append([]string{manifestFile}, imageFiles...) {
		if _, err := os.Stat(filepath.Join(dir, name)); errors.Is(err, fs.ErrNotExist) {
			// Building over it would put another disk under the workspaces' layers.
			return "", manifest{}, fmt.Errorf("image %s has lost its %s; run verbot image remove %[1]s, then build it again", id, name)
		} else if err != nil {
			return "", manifest{}, err
		}
	}
	m, _, err := home.Load[manifest](filepath.Join(dir, manifestFile))
	return dir, m, err
}

// Prepare is Find, after building what is missing. It shows its progress on out.
func (s Store) Prepare(ctx context.Context, r Recipe, out io.Writer) (*Image, error) {
	if img, err := s.Find(r); !errors.Is(err, ErrMissing) {
		return img, err
	}
	g, err := findGuest()
	if err != nil {
		return nil, err
	}
	progress := newDisplay(out)
	defer progress.close()
	temp, release, err := s.lock(ctx, progress)
	if err != nil {
		return nil, err
	}
	defer release()
	if img, err := s.find(r.ID(), g); !errors.Is(err, ErrMissing) {
		return img, err
	}
	_, _, missingErr := s.open(r.ID())
	if missingErr != nil && runtime.GOOS != "linux" {
		return nil, notLinuxError(r)
	}
	b, err := newBuilder(filepath.Dir(temp), temp, progress)
	if err != nil {
		return nil, err
	}
	defer b.log.Close()
	if err := b.make(ctx, r, g, missingErr != nil); err != nil {
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the image's build was interrupted: %w", ctx.Err())
		}
		return nil, err
	}
	progress.done()
	return s.find(r.ID(), g)
}

func notLinuxError(r Recipe) error {
	flag := ""
	if extras := r.extras(); len(extras) > 0 {
		flag = " --packages " + strings.Join(extras, ",")
	}
	return fmt.Errorf("an image can only be built on Linux. On a Debian machine or container for %s, run\n"+
		"  verbot image build%s\n  verbot image export verbot.image %s\nand then, here,\n  verbot image import verbot.image",
		runtime.GOARCH, flag, r.ID())
}

// BuildID distinguishes two builds of one recipe. Their blocks differ, so an overlay disk made on one is corrupt on the other.
func (i *Image) BuildID() (string, error) {
	const uuidAt = 1024 + 0x68 // in ext4's superblock
	f, err := os.Open(i.System)
	if err != nil {
		return "", err
	}
	defer f.Close()
	uuid := make([]byte, 4)
	_, err = f.ReadAt(uuid, uuidAt)
	return fmt.Sprintf("%s.%x", i.ID, uuid), err
}
