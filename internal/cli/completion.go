package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"verbot/internal/agent/agentlogin"
	"verbot/internal/builtin"
	"verbot/internal/cli/setup"
	"verbot/internal/host/home"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/workspace"
	"verbot/internal/workspace/ask"
	"verbot/protocols/discovery"
	"verbot/vm/image"
)

// A lister returns the values that a flag or an argument can take. Where it fails, it has none.
type lister func(*cobra.Command) []string

func fixed(values ...string) lister { return func(*cobra.Command) []string { return values } }

// addCompletion adds cobra's own commands, and tells every command what its flags and arguments take.
func addCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	examples := map[string]string{
		"help":                  "verbot help run",
		"completion":            "source <(verbot completion bash)",
		"completion bash":       "verbot completion bash > ~/.local/share/bash-completion/completions/verbot",
		"completion zsh":        `verbot completion zsh > "${fpath[1]}/_verbot"`,
		"completion fish":       "verbot completion fish > ~/.config/fish/completions/verbot.fish",
		"completion powershell": "verbot completion powershell | Out-String | Invoke-Expression",
	}
	flags := map[string]lister{
		"workspace": workspaceNames, "only": offerNames, "for": fixed("once", "5m", "1h", "session"),
		"scope": fixed(string(ask.Resource), string(ask.Rule)),
	}
	arguments := map[string][]lister{
		"workspace reset": {workspaceNames}, "workspace remove": {workspaceNames}, "presets": {presetNames, fixed(policy.Modes()...)},
		"ask show": {questionIDs}, "ask allow": {questionIDs}, "ask deny": {questionIDs}, "ask revoke": {grantIDs},
		"login": {fixed(agentlogin.Names()...)}, "logout": {fixed(agentlogin.Names()...)}, "image remove": {imageIDs},
		"explain": {fixed("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")},
	}
	walk(root, func(cmd *cobra.Command) {
		path := strings.TrimPrefix(cmd.CommandPath(), "verbot ")
		if example, ok := examples[path]; ok {
			cmd.Example = "  " + example
		}
		for name, list := range flags {
			if cmd.Flags().Lookup(name) != nil {
				_ = cmd.RegisterFlagCompletionFunc(name, completeFlag(list)) // the flag is there, and has none yet
			}
		}
		takesNone := cmd.Args != nil && !strings.Contains(strings.ReplaceAll(cmd.Use, " [flags]", ""), " ")
		if lists, ok := arguments[path]; ok || takesNone { // the others complete files
			cmd.ValidArgsFunction = completeArguments(lists)
		}
	})
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, below := range cmd.Commands() {
		walk(below, visit)
	}
}

func completeArguments(lists []lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, start string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(lists) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeFlag(lists[len(args)])(cmd, args, start)
	}
}

// completeFlag offers only values that a shell takes as they are, since some come from files that a guest can write.
func completeFlag(list lister) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, start string) (values []string, _ cobra.ShellCompDirective) {
		for _, value := range list(cmd) {
			if strings.HasPrefix(value, start) && text.ShellQuote(value) == value {
				values = append(values, value)
			}
		}
		return values, cobra.ShellCompDirectiveNoFileComp
	}
}

func namesOf[T any](items []T, name func(T) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}

func presetNames(*cobra.Command) []string {
	return namesOf(policy.Presets(builtin.Protocols), func(p policy.Preset) string { return p.Name })
}

func workspaceNames(*cobra.Command) []string {
	dirs, err := home.Find()
	if err != nil {
		return nil
	}
	list, _ := workspace.List(dirs)
	return namesOf(list, func(s workspace.Summary) string { return s.Name })
}

func imageIDs(*cobra.Command) []string {
	dirs, err := home.Find()
	if err != nil {
		return nil
	}
	list, _ := image.Store{Dir: dirs.Images()}.List()
	return namesOf(list, func(s image.Summary) string { return s.ID })
}

func offerNames(*cobra.Command) []string {
	ws, err := workspace.Locate("")
	if err != nil {
		return nil
	}
	offers, _ := setup.Discover(ws.Loader(), ws.Project, ws.UserHome)
	return namesOf(offers, func(o discovery.Offer) string { return o.ID })
}

func approvalState(cmd *cobra.Command) ask.State {
	dirs, err := home.Find()
	if err != nil {
		return ask.State{}
	}
	queues, _ := workspace.FindApprovalQueues(dirs, cmd.Flag("workspace").Value.String())
	return queues.State()
}

func questionIDs(cmd *cobra.Command) []string {
	return namesOf(approvalState(cmd).Questions, func(q ask.Question) string { return q.ID })
}

func grantIDs(cmd *cobra.Command) []string {
	return namesOf(approvalState(cmd).Grants, func(g ask.Grant) string { return g.ID })
}
