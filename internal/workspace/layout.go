package workspace

import (
	"cmp"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"verbot/firewall"
	"verbot/internal/host/hostcmd"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/project"
	"verbot/internal/policy"
	"verbot/internal/workspace/toolchain"
	"verbot/swap/secrets"
	"verbot/vm"
)

// What verbot writes for the guest.
const (
	guestCA     = "/run/verbot/ca.pem"
	guestBundle = "/run/verbot/ca-bundle.pem"
)

// systemSettings may be read by any user, and can hold the password of a registry or a proxy.
var systemSettings = []string{
	"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/wgetrc", "/etc/dnf/dnf.conf",
	"/etc/apt/apt.conf", "/etc/apt/apt.conf.d/*", "/etc/apt/auth.conf", "/etc/apt/auth.conf.d/*", "/etc/profile.d/*",
}

// A layout is what a guest sees of the host.
type layout struct {
	vm.Spec
	guardPlan *project.GuardPlan
	writable  []string
	warnings  []string
	// isMachine says that the guest has a system of its own, and sees none of the host's.
	isMachine bool
}

func (s *supervisor) layOut(isMachine bool) (*layout, error) {
	p := s.current.Load().Policy
	l := &layout{isMachine: isMachine, Spec: vm.Spec{Home: s.UserHome, HomeDir: hostpath.Real(s.path("home")), HostPorts: hostPorts(p)}}
	if err := os.MkdirAll(l.HomeDir, 0o700); err != nil {
		return nil, err
	}
	sharedWritable := l.addFolders(s.Project, p.Shares)
	if err := s.seals.sealFiles(s.Name, s.Project, p, l.writable); err != nil {
		return nil, err
	}
	guestWritten := append(slices.Clone(l.writable), hostpath.Real(s.Dirs.Workspaces()))

	gitSettings := make(chan project.GitSettings, 1)
	go func() { gitSettings <- s.Project.GitSettings(hostcmd.Runner{Avoid: guestWritten}, s.UserHome) }()
	trust := make(chan trustFiles, 1)
	go func() { trust <- newTrustStore(s.ca, p).files(s.UserHome) }()
	l.guardPlan = s.Project.PlanGuards(sharedWritable)

	own := []string{hostpath.Real(s.Dirs.Config), hostpath.Real(s.Dirs.State)}
	tools := &toolchain.View{}
	if runtime.GOOS == "linux" { // no other system's programs run in a guest
		tools = toolchain.Host{Home: s.UserHome, Path: filepath.SplitList(os.Getenv("PATH")), Writable: guestWritten, Private: own}.Find()
	}
	l.Mounts = append(tools.Mounts, l.Mounts...)
	l.Links = append(tools.Links, l.Links...)
	l.addLinks(os.Getenv("HOME"))
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), os.Getenv("PWD")) {
		if filepath.IsAbs(dir) && hostpath.Within(hostpath.Real(dir), l.writable...) {
			l.addLinks(dir)
		}
	}

	l.guardInputs(p, l.guardPlan.Restrict)
	s.restrict(l, p, slices.Concat(own, tools.Secrets))
	git := <-gitSettings
	if git.HooksPath != "" {
		l.guardPlan.GuardHooks(git.HooksPath, s.Project.Root)
	}
	l.warnings = append(l.guardPlan.Warnings(), tools.Warnings...)
	return l, l.addFiles(p, git, <-trust)
}

// restrict hides the secrets that the mounts would expose, and makes read-only what the guest must not write. It also hides the
// paths in private.
func (s *supervisor) restrict(l *layout, p *policy.Policy, private []string) {
	for _, share := range p.Shares {
		path := hostpath.Real(share.Path)
		if !share.Writable && hostpath.Within(path, l.writable...) {
			l.guardPlan.Restrict(path, vm.ReadOnly)
		}
	}
	l.guardPlan.Restrict(s.UserHome, vm.Pinned)
	for _, path := range slices.Concat(private, s.otherHome(), secretFiles(p), p.LoginFolders, systemSettingsWithSecrets()) {
		if l.exposes(path) {
			l.guardPlan.Restrict(path, vm.Hidden)
		}
	}
	if path := hostpath.Real(s.Trace()); l.exposes(path) {
		l.guardPlan.Restrict(path, vm.ReadOnly)
	}
}

// otherHome returns the account's real home, if $HOME names another folder and the guest needs nothing in it.
func (s *supervisor) otherHome() []string {
	u, err := user.Current()
	if err != nil || strings.Count(u.HomeDir, "/") < 2 || hostpath.Within(s.Project.Root, u.HomeDir) ||
		hostpath.Within(s.UserHome, u.HomeDir) {
		return nil
	}
	return []string{hostpath.Real(u.HomeDir)}
}

// addFolders mounts the project and the shares, and returns those shares that are writable.
func (l *layout) addFolders(proj project.Project, shares []policy.Share) (sharedWritable []string) {
	l.writable = proj.Folders()
	for _, share := range shares {
		if path := hostpath.Real(share.Path); share.Writable {
			sharedWritable = append(sharedWritable, path)
			if !hostpath.Within(path, l.writable...) {
				l.writable = append(l.writable, path)
			}
		}
	}
	for _, share := range shares {
		l.addLinks(share.Path)
		if path := hostpath.Real(share.Path); !hostpath.Within(path, l.writable...) {
			l.Mounts = append(l.Mounts, vm.Mount{Path: path})
		}
	}
	for _, path := range l.writable {
		l.Mounts = append(l.Mounts, vm.Mount{Path: path, Writable: true})
	}
	return sharedWritable
}

// addLinks recreates a path's symbolic links in the guest, so that it resolves as on the host.
func (l *layout) addLinks(path string) {
	_, links := hostpath.Follow(path)
	for _, link := range links {
		l.Links = append(l.Links, vm.Link(link))
	}
}

// exposes reports whether the guest would see the host's file at a resolved path, and not its own.
func (l *layout) exposes(path string) bool {
	covers := func(dir string) bool {
		return hostpath.Within(path, dir) && (!hostpath.Within(path, l.Home) || hostpath.Within(dir, l.Home))
	}
	return !l.isMachine && slices.ContainsFunc(vm.SystemDirs(), covers) ||
		slices.ContainsFunc(l.Mounts, func(m vm.Mount) bool { return covers(m.Path) })
}

// secretFiles returns the files from which the host reads secrets.
func secretFiles(p *policy.Policy) []string {
	paths := slices.Clone(p.SecretFiles)
	if strings.Contains(p.ParentProxy.Reveal(), "@") {
		paths = append(paths, p.Files()...)
	}
	for i := range paths {
		paths[i] = hostpath.Real(paths[i])
	}
	return paths
}

func systemSettingsWithSecrets() []string {
	var paths []string
	for _, pattern := range systemSettings {
		matches, _ := filepath.Glob(pattern) // the patterns are valid
		paths = append(paths, slices.DeleteFunc(matches, func(path string) bool { return secrets.In(path) == "" })...)
	}
	return paths
}

func (l *layout) addFiles(p *policy.Policy, git project.GitSettings, trust trustFiles) error {
	add := func(path string, content []byte) { l.Files = append(l.Files, vm.File{Path: path, Content: content}) }
	add(guestCA, trust.ca)
	add(guestBundle, trust.bundle)
	l.addBrowserFiles(trust)
	l.Files = append(l.Files, l.guardPlan.Files(git)...)
	for _, dotGit := range l.guardPlan.WorkTrees {
		if !l.exposes(dotGit) {
			add(dotGit, nil)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(p.GuestFiles)) {
		add(strings.Replace(path, "~", l.Home, 1), []byte(p.GuestFiles[path]))
	}
	if l.isMachine {
		add(systemBundles[0], trust.bundle)
		add("/usr/local/share/ca-certificates/verbot.crt", trust.ca) // for when a package regenerates the bundle
	}
	for _, path := range existingPaths(systemBundles) {
		if l.exposes(path) {
			add(path, trust.bundle)
		}
	}
	for _, path := range trust.javaStores {
		if l.exposes(path) {
			add(path, trust.cacerts)
		}
	}
	return trust.err
}

// hostPorts returns the ports that rules name, in as few ranges as cover them.
func hostPorts(p *policy.Policy) []vm.PortRange {
	byStart := func(a, b firewall.PortRange) int { return cmp.Compare(a.From, b.From) }
	var merged []vm.PortRange
	for _, r := range slices.SortedFunc(slices.Values(p.HostPorts), byStart) {
		if last := len(merged) - 1; last >= 0 && r.From-1 <= merged[last].To {
			merged[last].To = max(merged[last].To, r.To)
		} else {
			merged = append(merged, vm.PortRange(r))
		}
	}
	return merged
}
