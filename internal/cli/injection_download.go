package cli

import (
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"verbot/internal/host/home"
	"verbot/internal/injection/classifier"
)

func injectionDownloadCommand() *cobra.Command {
	from := classifier.DefaultSource()
	cmd := &cobra.Command{
		Use:     "download [flags] [DIR]",
		Short:   "Download the classifier's model, unless one is there, and print its folder",
		Example: "  verbot injection download\n  verbot injection download --repo example/guard-onnx ~/models/guard",
		Args:    argCount(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dirs, err := home.Find()
			if err != nil {
				return err
			}
			dir := classifier.DefaultDir(dirs)
			if len(args) > 0 {
				dir = args[0]
			} else if cmd.Flags().Changed("repo") || cmd.Flags().Changed("revision") {
				return fmt.Errorf("%s is for the default model; name a folder for this one", dir)
			}
			if err := classifier.Fetch(cmd.Context(), http.DefaultClient, from, dir, cmd.ErrOrStderr()); err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), dir)
			return err
		},
	}
	cmd.Flags().StringVar(&from.Repo, "repo", from.Repo, "the repository on the hub, as `owner/name`")
	cmd.Flags().StringVar(&from.Revision, "revision", from.Revision, "its branch, tag or `commit`")
	return cmd
}
