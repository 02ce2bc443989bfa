package mcphost

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"verbot/internal/host/hostcmd"
	"verbot/swap"
)

// accessKey is unique to this process, and so to one workspace. It is never stored.
var accessKey = sync.OnceValue(func() string { return rand.Text() + rand.Text() })

// AccessKeySource is the source of the token that a Host asks of the proxy.
type AccessKeySource struct{}

func (AccessKeySource) Read(context.Context) (swap.Value, error) {
	return swap.Value{Secret: swap.NewSecret(accessKey())}, nil
}

func (AccessKeySource) Advice() string { return "start verbot again" }

func (AccessKeySource) String() string { return "command" }

// A Program is a server that speaks on its standard input and output.
type Program struct {
	// Name is the credential's, and Host is where the guest reaches it.
	Name, Host string
	// Command is a line of shell.
	Command string
	// Secrets has the source of each variable. With Optional, one that is absent is left out.
	Secrets  map[string]swap.Source
	Optional bool
	Runner   *hostcmd.Runner
}

// ServerName is the name by which TLS addresses the program. It follows from all that defines it, so a request that
// one policy has allowed never reaches the program that another policy has at the same host.
func (p *Program) ServerName() string {
	sources := map[string]string{}
	for variable, source := range p.Secrets {
		sources[variable] = source.String()
	}
	definition := fmt.Appendf(nil, "%q %q %q %t %q", p.Host, p.Command, sources, p.Optional, p.Runner.Avoid)
	return fmt.Sprintf("%.16x.%s", sha256.Sum256(definition), Domain)
}

// minSecretLength is the length below which a secret could occur in any response by chance.
const minSecretLength = 8

func (p *Program) readSecrets(ctx context.Context) (map[string]swap.Secret, error) {
	secrets := map[string]swap.Secret{}
	for variable, source := range p.Secrets {
		value, err := source.Read(ctx)
		switch {
		case p.Optional && errors.Is(err, swap.ErrAbsent):
		case err != nil:
			return nil, &swap.SourceError{Credential: p.Name, Advice: source.Advice(), Err: err}
		case len(value.Secret.Reveal()) < minSecretLength:
			return nil, fmt.Errorf("%s of credential %s has fewer than %d characters, too few to be masked in responses; "+
				"if it is no secret, set it in command=", variable, p.Name, minSecretLength)
		default:
			secrets[variable] = value.Secret
		}
	}
	return secrets, nil
}

// scrubberOf returns a function that masks secrets for as long as the program that has them runs. The workspace's
// vault knows them too, but keeps only the latest few.
func scrubberOf(secrets map[string]swap.Secret) func(string) string {
	var vaults []*swap.Vault
	for _, secret := range secrets {
		for _, escapeHTML := range []bool{false, true} { // Go's encoder does so, and most others do not
			v := swap.NewVault(nil, nil)
			form := secret.Reveal()
			for range 3 { // as it is, in a JSON string, and in JSON that a tool returns as text
				v.AlwaysScrub(swap.NewSecret(form))
				form = jsonEscape(form, escapeHTML)
			}
			vaults = append(vaults, v)
			if !strings.ContainsAny(secret.Reveal(), "<>&") {
				break
			}
		}
	}
	return func(text string) string {
		for _, v := range vaults {
			text = v.Scrub(text)
		}
		return text
	}
}

// jsonEscape returns text as it stands between the quotes of a JSON string.
func jsonEscape(text string, escapeHTML bool) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // a string always can be
	return quoted.String()[1 : quoted.Len()-len("\"\n")]
}

// inheritedVariables are the only ones of the user's that a program gets. Any other could be a secret that nothing scrubs.
var inheritedVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
}

// supervisorScript runs $1, and ends its process group once descriptor 3 reads as closed, which it does however verbot ends.
const supervisorScript = `(trap '' TERM; read -r _ <&3; kill -TERM 0; sleep 2; kill -KILL 0) >/dev/null 2>&1 &
exec /bin/sh -c "$1" 3<&-`

// command returns the program, ready to run. Closing the other end of stopPipe ends it.
func (p *Program) command(secrets map[string]swap.Secret, stopPipe *os.File) (*exec.Cmd, error) {
	cmd, err := p.Runner.Command(context.Background(), nil, "/bin/sh", "-c", supervisorScript, "sh", p.Command)
	if err != nil {
		return nil, err
	}
	cmd.Env = slices.DeleteFunc(cmd.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(inheritedVariables, name)
	})
	for variable, secret := range secrets {
		cmd.Env = append(cmd.Env, variable+"="+secret.Reveal())
	}
	cmd.ExtraFiles = []*os.File{stopPipe}
	return cmd, nil
}
