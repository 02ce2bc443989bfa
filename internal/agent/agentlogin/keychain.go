package agentlogin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"verbot/internal/host/hostcmd"
)

// A keychain is Claude Code's item in the keychain of macOS. It is reached as Claude Code reaches it, by the
// program security, which therefore needs no approval. The keyring library would store it in an encoding of its own.
type keychain struct {
	program, service, account string
	host                      *hostcmd.Runner
}

func keychainOf(a *Agent, host *hostcmd.Runner) keychain {
	k := keychain{"/usr/bin/security", "Claude Code-credentials", cmp.Or(os.Getenv("USER"), "claude-code-user"), host}
	if dir := os.Getenv(a.FolderVariable); dir != "" {
		k.service += fmt.Sprintf("-%.4x", sha256.Sum256([]byte(dir)))
	}
	return k
}

func (k keychain) String() string { return "the keychain's item " + k.service }

func (k keychain) read(ctx context.Context) ([]byte, error) {
	const notFound = 44
	data, err := k.host.Output(ctx, nil, k.program, "find-generic-password", "-a", k.account, "-s", k.service, "-w")
	exit, ok := errors.AsType[*exec.ExitError](err)
	if ok && exit.ExitCode() == notFound {
		return nil, nil
	}
	plain, hexErr := hex.DecodeString(string(data))
	if err == nil && hexErr == nil { // as it prints what is not ASCII
		return plain, nil
	}
	return data, err
}

// write keeps the tokens out of the list of processes, unless they are too long for a line of the program's input.
func (k keychain) write(ctx context.Context, data []byte) error {
	const maxLine = 4000
	args := []string{"add-generic-password", "-U", "-a", k.account, "-s", k.service, "-X", hex.EncodeToString(data)}
	line := fmt.Sprintf("add-generic-password -U -a %q -s %q -X %x\n", k.account, k.service, data)
	if len(line) <= maxLine {
		args = []string{"-i"}
	}
	cmd, err := k.host.Command(ctx, nil, k.program, args...)
	if err != nil {
		return err
	}
	cmd.Stdin = strings.NewReader(line)
	return cmd.Run()
}
