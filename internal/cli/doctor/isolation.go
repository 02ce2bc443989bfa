package doctor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"verbot/internal/host/hostpath"
	"verbot/internal/policy"
	"verbot/vm"
)

func checkIsolation(m policy.Machine) (results []Result) {
	// add notes a check of something that only a virtual machine needs.
	add := func(check, works string, err error, needed bool) {
		r := Result{check, OK, works, ""}
		if err != nil && needed {
			r = failure(check, Failed, err)
		} else if err != nil {
			r = failure(check, Warning, err)
			if !m.Enabled {
				r.Detail += " (this matters only with --vm)"
			}
		}
		results = append(results, r)
	}
	if runtime.GOOS != "linux" {
		add("hypervisor", "installed", vm.CanBoot(vm.Spec{}), true)
		return results
	}
	add("namespaces", "a command has run in them", tryNamespaces(), true) // QEMU runs in them too
	add("qemu", "QEMU, qemu-img and virtiofsd are installed", vm.CanBoot(vm.Spec{}), m.Enabled)
	if m.Accel != vm.Emulated {
		err := vm.CanAccelerate()
		add("kvm", "usable", err, m.Enabled && m.Accel == vm.Hardware)
		if last := &results[len(results)-1]; err != nil && last.Fix == "" {
			last.Fix = "switch on virtualisation in the firmware or the cloud, or accept a slower machine with set accel tcg"
		}
	}
	return results
}

// tryNamespaces starts a guest that has an empty home and no way out, and runs a command in it.
func tryNamespaces() error {
	dir, err := os.MkdirTemp("", "verbot-doctor-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder that you can write to", err)
	}
	defer os.RemoveAll(dir)
	guest, err := vm.Start(vm.Spec{
		Home: "/home/user", HomeDir: hostpath.Real(dir), Handle: func(conn net.Conn, _ string, _ uint16) { conn.Close() },
	})
	if err != nil {
		return err
	}
	defer guest.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	process, err := guest.Run(vm.Command{Args: []string{"/bin/sh", "-c", ":"}, Dir: "/", Stdio: [3]*os.File{null, null, null}})
	if err != nil {
		return err
	}
	if end, ok := <-process.Events; !ok || end.Code != 0 {
		return errors.New("/bin/sh does not run in them; to see why, run verbot run -- /bin/sh")
	}
	return nil
}
