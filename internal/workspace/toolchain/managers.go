package toolchain

import (
	"cmp"
	"os"
	"path/filepath"

	"verbot/internal/host/hostpath"
)

// A versionManager, such as pyenv, runs toolchains through shims, so following links does not find them.
type versionManager struct {
	variable string // names its folder, which is otherwise dir
	dir      string // in the home, unless absolute
	parts    []string
}

var envParts = []string{"bin", "libexec", "shims", "versions", "version", "plugins", "pyenv.d", "rbenv.d"}

var versionManagers = []versionManager{
	{"PYENV_ROOT", ".pyenv", envParts},
	{"RBENV_ROOT", ".rbenv", envParts},
	{"NODENV_ROOT", ".nodenv", envParts},
	{"GOENV_ROOT", ".goenv", envParts},
	{"RUSTUP_HOME", ".rustup", []string{"toolchains", "settings.toml"}},
	{"ASDF_DATA_DIR", ".asdf", []string{"bin", "lib", "shims", "installs", "plugins", "../.tool-versions"}},
	{"MISE_DATA_DIR", ".local/share/mise", []string{"shims", "installs", "plugins"}},
	{"VOLTA_HOME", ".volta", []string{"bin", "tools", "layout.v3", "layout.v4"}},
	{"PNPM_HOME", ".local/share/pnpm", []string{"global", ".tools"}},
	{"UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", []string{"."}},
	{"HOMEBREW_PREFIX", "/home/linuxbrew/.linuxbrew", []string{"bin", "sbin", "lib", "Cellar", "opt"}},
}

// Variables returns the names of the variables that say where toolchains are.
func Variables() []string {
	names := []string{
		"JAVA_HOME", "GOROOT", "GOTOOLCHAIN", "VIRTUAL_ENV", "CONDA_PREFIX", "NVM_DIR", "PYENV_VERSION", "RUSTUP_TOOLCHAIN", "ASDF_DIR",
	}
	for _, m := range versionManagers {
		names = append(names, m.variable)
	}
	return names
}

func (v *View) addVersionManagers() {
	for _, m := range versionManagers {
		dir := cmp.Or(os.Getenv(m.variable), m.dir)
		if !filepath.IsAbs(dir) {
			dir = filepath.Join(v.host.Home, dir)
		}
		if hostpath.Exists(dir) {
			v.mountEach(dir, m.parts...)
		}
	}
	for _, variable := range []string{"JAVA_HOME", "GOROOT"} {
		if dir := os.Getenv(variable); filepath.IsAbs(dir) {
			if bin, ok := v.follow(dir + "/bin"); ok {
				v.addPrograms(bin)
			}
		}
	}
}
