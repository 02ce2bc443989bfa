package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/vm/image"
)

func imageCommand() *cobra.Command {
	return commandGroup("image", "Build, list and move the images that virtual machines boot",
		imageBuildCommand(), imageListCommand(), imageRemoveCommand(), imageExportCommand(), imageImportCommand())
}

// withStore gives a command the images, and lets it clear up after a first interrupt. A second one ends it.
func withStore(run func(cmd *cobra.Command, store image.Store, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dirs, err := home.Find()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		context.AfterFunc(ctx, stop)
		cmd.SetContext(ctx)
		return run(cmd, image.Store{Dir: dirs.Images()}, args)
	}
}

func imageBuildCommand() *cobra.Command {
	var at workspaceFlags
	var packages []string
	cmd := &cobra.Command{
		Use:     "build [flags]",
		Short:   "Build the image that a policy asks for, unless it is there, and print its id",
		Example: "  verbot image build\n  verbot image build --packages jq,ripgrep",
		Args:    argCount(0, 0),
		RunE: withStore(func(cmd *cobra.Command, store image.Store, _ []string) error {
			at.forMachine = true
			_, p, err := at.load(cmd)
			if err != nil {
				return err
			}
			packages = append(packages, p.Machine.Packages...)
			img, err := store.Prepare(cmd.Context(), image.Recipe{Packages: packages}, os.Stderr)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), img.ID)
			}
			return err
		}),
	}
	at.policyFlags(cmd)
	cmd.Flags().StringSliceVar(&packages, "packages", nil, "Debian packages to add to the policy's, as `a,b`")
	return cmd
}

func imageListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the images",
		Example: "  verbot image list --json",
		Args:    argCount(0, 0),
		RunE: withStore(func(cmd *cobra.Command, store image.Store, _ []string) error {
			list, err := store.List()
			if err != nil {
				return err
			}
			return printRows(cmd.OutOrStdout(), asJSON, list, "ID\tSIZE\tPACKAGES", func(s image.Summary) []string {
				return []string{s.ID, formatSize(s.Bytes), strings.Join(append([]string{"standard"}, s.Packages...), " + ")}
			})
		}),
	}
	jsonLinesFlag(cmd, &asJSON)
	return cmd
}

func imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "remove ID",
		Short:   "Delete an image that no workspace uses",
		Example: "  verbot image remove 5d41402abc4b",
		Args:    argCount(1, 1),
		RunE: withStore(func(cmd *cobra.Command, store image.Store, args []string) error {
			dirs, err := home.Find()
			if err != nil {
				return err
			}
			return store.Remove(cmd.Context(), args[0], dirs.Workspaces())
		}),
	}
}

func imageExportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export FILE [ID]",
		Short:   "Write an image to a file, or with - to standard output",
		Example: "  verbot image export verbot.image",
		Args:    argCount(1, 2),
		RunE: withStore(func(cmd *cobra.Command, store image.Store, args []string) error {
			id, err := chooseImage(store, args[1:])
			if err != nil {
				return err
			}
			export := func(to io.Writer) error { return store.Export(cmd.Context(), id, to) }
			if args[0] != "-" {
				return writeAtomically(args[0], export)
			}
			if term.IsTerminal(int(os.Stdout.Fd())) {
				return errors.New("an image cannot be shown on a terminal; name a file, or redirect the output")
			}
			return export(os.Stdout)
		}),
	}
}

// chooseImage returns the image that was named, or else the only one.
func chooseImage(store image.Store, named []string) (string, error) {
	if len(named) > 0 {
		return named[0], store.Has(named[0])
	}
	list, err := store.List()
	switch {
	case err != nil:
		return "", err
	case len(list) == 0:
		return "", errors.New("there is no image; run verbot image build")
	case len(list) > 1:
		return "", fmt.Errorf("there are %d images; add an id from verbot image list", len(list))
	default:
		return list[0].ID, nil
	}
}

// writeAtomically replaces a file only when write succeeds. A pipe or a device is written to as it is.
func writeAtomically(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(f), f.Close())
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	path = hostpath.Real(path)
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	err = errors.Join(write(f), f.Chmod(0o644), f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

func imageImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "import FILE",
		Short:   "Add an image from a file, or with - from standard input, and print its id",
		Example: "  ssh builder verbot image export - | verbot image import -",
		Args:    argCount(1, 1),
		RunE: withStore(func(cmd *cobra.Command, store image.Store, args []string) error {
			from := cmd.InOrStdin()
			if args[0] != "-" {
				f, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer f.Close()
				from = f
			}
			id, added, err := store.Import(cmd.Context(), from)
			if err != nil {
				return err
			}
			if !added {
				cmd.PrintErrf("verbot: image %s is here already, and was kept; to replace it, run verbot image remove %[1]s first\n", id)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), id)
			return err
		}),
	}
}
