package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"verbot/internal/cli/setup"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/text"
	"verbot/internal/workspace"
	"verbot/protocols/discovery"
)

type initOptions struct {
	workspaceFlags
	output            string
	only              []string
	yes, list, asJSON bool
}

func initCommand() *cobra.Command {
	var o initOptions
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a first, read-only policy from the logins and tools that you have",
		Long: "Look at your agents, clusters, logins, databases, MCP servers and the project, ask what the agent may use, and write\n" +
			"a read-only policy where verbot run finds it. It contacts nobody, copies no secret, and overwrites nothing.",
		Example: "  verbot init\n  verbot init --list\n  verbot init --only claude,k8s:staging,packages --output team.rules\n" +
			"  verbot init --yes --output -",
		Args: argCount(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	o.workspaceFlag(cmd)
	cmd.Flags().StringVarP(&o.output, "output", "o", "",
		"the new `file`, or - for standard output (default: WORKSPACE.rules in the config folder)")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "ask nothing, and take what is ticked")
	cmd.Flags().StringSliceVar(&o.only, "only", nil, "ask nothing, and take these `names` or kinds from --list")
	cmd.Flags().BoolVar(&o.list, "list", false, "print what is on offer, and write nothing")
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "as --list, with one JSON object a line")
	return cmd
}

func (o *initOptions) run(cmd *cobra.Command) error {
	ws, err := o.locate(cmd)
	if err != nil {
		return err
	}
	lists := o.list || o.asJSON
	named := cmd.Flags().Changed("only")
	asks := !lists && !named && !o.yes
	path := o.path(ws)
	switch {
	case cmd.Flags().Changed("output") && o.output == "":
		return errors.New("--output was given no file")
	case named && len(o.only) == 0:
		return errors.New("--only was given no name; verbot init --list shows them")
	case asks && (!term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd()))):
		return errors.New("there is no terminal to ask at; see what is on offer with --list, and take it with --yes or --only NAME,NAME")
	case !lists && path != "-":
		if err := setup.CheckFree(path); err != nil {
			return err
		}
	}
	offers, notes := setup.Discover(ws.Loader(), ws.Project, ws.UserHome)
	if len(offers) == 0 {
		notes = append(notes, "nothing was found that an agent could use; verbot presets lists what a policy can name")
	}
	for _, note := range notes {
		cmd.PrintErrln("note:", note)
	}
	if named {
		err = setup.Only(offers, o.only)
	} else if asks {
		err = setup.Ask(cmd.InOrStdin(), cmd.ErrOrStderr(), offers)
	}
	switch {
	case err != nil:
		return err
	case o.asJSON:
		return printRows(cmd.OutOrStdout(), true, offers, "", nil)
	case lists:
		setup.List(cmd.OutOrStdout(), offers)
		return nil
	}
	return o.write(cmd, ws, offers)
}

// path is that of the project's own policy. Where no workspace can start, it is that of every project's.
func (o *initOptions) path(ws *workspace.Workspace) string {
	switch {
	case o.output != "":
		return o.output
	case o.workspace == "" && ws.Loader().Project == "":
		return filepath.Join(ws.Dirs.Config, "default.rules")
	}
	return filepath.Join(ws.Dirs.Config, ws.Name+".rules")
}

func (o *initOptions) write(cmd *cobra.Command, ws *workspace.Workspace, offers []discovery.Offer) error {
	loader := ws.Loader()
	path := o.path(ws)
	loader.Text = setup.Policy(offers)
	loader.Base = ""
	p, err := loader.Load()
	if err != nil {
		return fmt.Errorf("nothing was written, since these do not fit together; leave one out: %w", err)
	}
	for _, warning := range p.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	if path == "-" {
		_, err := io.WriteString(cmd.OutOrStdout(), loader.Text)
		return err
	}
	if o.output == "" {
		if err := os.MkdirAll(ws.Dirs.Config, 0o700); err != nil {
			return fmt.Errorf("%w; set VERBOT_HOME to a folder that you can write to", err)
		}
	}
	if err := setup.Write(path, loader.Text); err != nil {
		return err
	}
	o.report(cmd.OutOrStdout(), ws, offers)
	return nil
}

// report says what has been written, and what to do next.
func (o *initOptions) report(out io.Writer, ws *workspace.Workspace, offers []discovery.Offer) {
	path := o.path(ws)
	flags := ""
	fmt.Fprintln(out, "Wrote", text.Printable(path))
	for _, offer := range offers {
		if offer.Ticked && offer.Next != "" {
			fmt.Fprintf(out, "For %s, %s\n", offer.ID, offer.Next)
		} else if !offer.Ticked && o.only == nil {
			fmt.Fprintln(out, "Left out:", offer.ID)
		}
	}
	if o.workspace != "" {
		flags = " --workspace " + o.workspace
	}
	if shared := filepath.Join(ws.Dirs.Config, "default.rules"); o.output != "" {
		flags += " --policy " + text.Printable(text.ShellQuote(path))
	} else if path != shared && hostpath.Exists(shared) {
		fmt.Fprintln(out, "In this workspace, it takes the place of default.rules.")
	}
	fmt.Fprintf(out, "Next: verbot doctor%s, and then verbot run%[1]s -- COMMAND\n", flags)
}
