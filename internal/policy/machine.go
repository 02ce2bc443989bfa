package policy

import (
	"cmp"
	"runtime"
	"slices"
	"strconv"

	"verbot/vm"
	"verbot/vm/image"
)

// Machine has the settings of a workspace's virtual machine.
type Machine struct {
	// Enabled says that the workspace is a virtual machine even without --vm.
	Enabled  bool
	CPUs     int
	Memory   int64
	Accel    vm.Accel
	Packages []string
}

func defaultMachine() Machine {
	return Machine{Enabled: runtime.GOOS != "linux", CPUs: min(runtime.NumCPU(), 4), Memory: 4 << 30}
}

// Equal reports whether two values describe the same machine.
func (m Machine) Equal(other Machine) bool {
	return m.Enabled == other.Enabled && m.CPUs == other.CPUs && m.Memory == other.Memory && m.Accel == other.Accel &&
		slices.Equal(m.Packages, other.Packages)
}

func setIsolation(p *parser, _ statement, value word) (string, *Problem) {
	kind, err := oneOf(value, "namespaces", "vm")
	p.policy.Machine.Enabled = kind == "vm"
	return kind, err
}

func setCPUs(p *parser, _ statement, value word) (string, *Problem) {
	n, err := strconv.Atoi(value.text)
	p.policy.Machine.CPUs = n
	if err != nil || n < 1 || n > 255 {
		return "", problemAt(value.at, "%q is not a number of processors from 1 to 255", value.text)
	}
	return strconv.Itoa(n), nil
}

func setMemory(p *parser, _ statement, value word) (string, *Problem) {
	size := parseSize(value.text)
	p.policy.Machine.Memory = size
	if size < 256<<20 || size > 1<<40 {
		return "", problemAt(value.at, "%q is not a size from 256MiB to 1024GiB, such as 4GiB", value.text)
	}
	return value.text, nil
}

func setAccel(p *parser, _ statement, value word) (string, *Problem) {
	name, err := oneOf(value, "auto", "kvm", "tcg")
	p.policy.Machine.Accel = cmp.Or(map[string]vm.Accel{"kvm": vm.Hardware, "tcg": vm.Emulated}[name], vm.BestAccel)
	return name, err
}

func setImagePackage(p *parser, _ statement, value word) (string, *Problem) {
	if !image.ValidPackage(value.text) {
		return "", problemAt(value.at, "%q is not the name of a Debian package, such as postgresql-client", value.text)
	}
	p.policy.Machine.Packages = append(p.policy.Machine.Packages, value.text)
	return value.text, nil
}
