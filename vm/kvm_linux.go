package vm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
)

const kvmDevice = "/dev/kvm"

// chooseKVM reports whether to use KVM, and tells the user when emulation is not their own choice.
func chooseKVM(m Machine) (bool, error) {
	if m.Accel == Emulated {
		return false, nil
	}
	err := CanAccelerate()
	if err != nil && m.Accel == Hardware {
		return false, fmt.Errorf("set accel kvm cannot be met, since %w", err)
	}
	if err != nil {
		m.Notice(fmt.Sprintf("the virtual machine is emulated, and so several times slower, since %v (set accel tcg silences this)", err))
	}
	return err == nil, nil
}

// CanAccelerate says why a virtual machine would be emulated, if it would.
func CanAccelerate() error {
	kvm, err := os.OpenFile(kvmDevice, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return errors.New("you may not use " + kvmDevice + "; to change that, run sudo usermod -aG kvm $USER and log in again")
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("there is no " + kvmDevice + "; switch on virtualisation in the firmware, or nested virtualisation in the cloud")
	case err != nil:
		return err
	}
	defer kvm.Close()
	// Some cloud machines have a KVM that runs only kernels made for it.
	cpu, err := os.ReadFile("/proc/cpuinfo")
	canVirtualize := bytes.Contains(cpu, []byte(" vmx")) || bytes.Contains(cpu, []byte(" svm"))
	if err == nil && runtime.GOARCH == "amd64" && !canVirtualize {
		return errors.New("the processor offers neither VT-x nor AMD-V")
	}
	return nil
}
