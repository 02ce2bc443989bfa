package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

const appArmorFix = `AppArmor restricts user namespaces here, as it does on Ubuntu 24.04 and later. To allow them for verbot alone, run:

  sudo tee /etc/apparmor.d/verbot <<'END'
abi <abi/4.0>,
include <tunables/global>
profile verbot %q flags=(unconfined) {
  userns,
}
END
  sudo apparmor_parser -r /etc/apparmor.d/verbot

The profile is for this path, so install verbot first (go install ./cmd/verbot) if you are using go run.
To allow them for every program instead: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`

// explainIsolationError adds the likely cause, and its fix, to a failure to isolate. root is the host's file system.
func explainIsolationError(err error, root fs.FS) error {
	sysctlIs := func(sysctl, value string) bool {
		data, err := fs.ReadFile(root, "proc/sys/"+strings.ReplaceAll(sysctl, ".", "/"))
		return err == nil && strings.TrimSpace(string(data)) == value
	}
	denied := errors.Is(err, fs.ErrPermission)
	var fix string
	switch {
	case denied && sysctlIs("kernel.apparmor_restrict_unprivileged_userns", "1"):
		self, _ := os.Executable() // with none, the profile's path is for the user to fill in
		fix = fmt.Sprintf(appArmorFix, self)
	case denied && sysctlIs("kernel.unprivileged_userns_clone", "0"):
		fix = "User namespaces are switched off. To switch them on, run: sudo sysctl kernel.unprivileged_userns_clone=1"
	case errors.Is(err, syscall.ENOSPC):
		fix = "The limit on namespaces has been reached, or is zero. To raise it, run: sudo sysctl user.max_user_namespaces=15000, " +
			"and look at the other user.max_* values"
	case errors.Is(err, syscall.ENOSYS):
		fix = "verbot needs Linux 5.12 or later."
	case strings.Contains(err.Error(), "nftables"):
		fix = "The kernel needs nftables with NAT. To load it, run: sudo modprobe -a nf_tables nft_chain_nat nft_redir"
	case denied:
		fix = "Something forbids user namespaces or mounts in them. Containers usually do: there, use verbot proxy, " +
			"or start the container with --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt " +
			"systempaths=unconfined"
	default:
		return fmt.Errorf("the workspace cannot be isolated, so nothing was run: %w", err)
	}
	return fmt.Errorf("the workspace cannot be isolated, so nothing was run: %w\n%s", err, fix)
}
