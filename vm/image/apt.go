package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/protocols"
)

// defaultSuite is for a host that has no sources of Debian's.
const defaultSuite = "trixie"

// hostRoot is the host's file system, except in tests.
var hostRoot = os.DirFS("/")

var (
	// transportSetting is what apt needs to reach a mirror. It may hold passwords, and stays out of the image.
	transportSetting = protocols.LazyRegexp(`(?i)^Acquire::(https?::|Retries |ForceIPv[46] )`)
	// dateSetting lets apt take a snapshot of a mirror, so the guest needs it too.
	dateSetting = protocols.LazyRegexp(`(?i)^Acquire::Check-(Valid-Until|Date) `)
)

// An aptPlan says where the packages come from.
type aptPlan struct {
	suite string
	// options and mirrors are arguments for mmdebstrap. Without mirrors it takes Debian's own.
	options, mirrors []string
	// files go into the image.
	files map[string][]byte
}

func (b *builder) planApt(ctx context.Context) (aptPlan, error) {
	var dump bytes.Buffer
	env := b.cleanEnv()
	if file := os.Getenv("APT_CONFIG"); file != "" {
		env = append(env, "APT_CONFIG="+file)
	}
	err := b.run(ctx, job{args: []string{b.programs["apt-config"], "dump"}, env: env, stdout: &dump})
	if err != nil {
		return aptPlan{}, err
	}
	auth := filepath.Join(b.temp, "auth.conf")
	settingsFile := filepath.Join(b.temp, "apt.conf")
	sourcesFile := filepath.Join(b.temp, "host.sources")
	// Pattern-Only keeps apt from trying a name with a dot or a plus as a regular expression.
	settings := fmt.Appendf(nil, "APT::Cmd::Pattern-Only \"true\";\nDir::Etc::netrc \"%s\";\n", auth)
	plan := aptPlan{options: []string{"--aptopt=" + settingsFile}, files: map[string][]byte{}}
	for line := range strings.Lines(dump.String()) {
		if dateSetting().MatchString(line) {
			const file = "etc/apt/apt.conf.d/50dates"
			plan.files[file] = append(plan.files[file], line...)
		} else if !transportSetting().MatchString(line) {
			continue
		}
		settings = append(settings, line...)
	}
	suite, sources := debianSources(hostRoot, runtime.GOARCH)
	plan.suite = suite
	if suite != "" {
		plan.mirrors = []string{sourcesFile}
		maps.Copy(plan.files, guestSources(hostRoot, sources))
	} else {
		const keyring = debianKeyring + "keyring.gpg"
		if !hostpath.Exists(keyring) {
			return plan, errors.New("this host has no apt sources of Debian's, and no keys to check Debian's own mirror with; " +
				"install debian-archive-keyring (on Fedora, debian-keyring)")
		}
		plan.suite = defaultSuite
		plan.options = append(plan.options, "--keyring="+keyring)
	}
	return plan, errors.Join(home.WriteFile(auth, hostAptCredentials(hostRoot)), home.WriteFile(settingsFile, settings),
		home.WriteFile(sourcesFile, formatSources(sources)))
}

// sameRelease reports whether the image will be of the host's own release. Only then does fakechroot work, since it
// runs the image's C library with the host's loader.
func sameRelease(host fs.FS) bool {
	_, onDebian := hostRelease(host)
	suite, _ := debianSources(host, runtime.GOARCH)
	return onDebian && suite != ""
}

// hostAptCredentials returns those of apt's credentials that the user may read.
func hostAptCredentials(host fs.FS) []byte {
	var all []byte
	files, _ := fs.Glob(host, "etc/apt/auth.conf.d/*.conf")
	for _, file := range append([]string{"etc/apt/auth.conf"}, files...) {
		data, _ := fs.ReadFile(host, file)
		all = append(append(all, data...), '\n')
	}
	return all
}
