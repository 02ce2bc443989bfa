package toolchain

import (
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testtree"
)

func TestWhatTheGuestSees(t *testing.T) {
	const secret = "_authToken=k3J9x7Qm2Zp8Lw4Vb6Nc\n"
	for name, c := range map[string]struct {
		files testtree.Files
		// These are paths below the home, separated by spaces. The last three are sorted.
		path, mounts, links, secrets string
		warnings                     int
	}{
		"programs, and not the files beside them": {
			files: testtree.Files{"bin/tool": "ELF", "bin/helper.py": "", "bin/notes.txt": "", "bin/.env": secret, "lib/x": ""},
			path:  "bin", mounts: "bin/helper.py bin/tool",
		},
		"libraries, and not the credentials beside them": {
			files: testtree.Files{".cargo/bin/cargo": "ELF", ".cargo/lib/x": "", ".cargo/credentials.toml": secret},
			path:  ".cargo/bin", mounts: ".cargo/bin/cargo .cargo/lib",
		},
		"an unpacked toolchain, without its settings": {
			files: testtree.Files{
				"go/bin/go": "ELF", "go/pkg/tool/": "", "go/VERSION": "", "go/etc/": "", "go/.cache/": "", "go/auth.txt": "",
			},
			path: "go/bin", mounts: "go/VERSION go/bin go/pkg",
		},
		"a link into node_modules, whose secret is hidden": {
			files: testtree.Files{
				"bin/npm": "-> ../n/node_modules/npm/cli.js", "n/node_modules/npm/cli.js": "#!/usr/bin/env node",
				"n/node_modules/npm/npmrc": secret,
			},
			path: "bin", mounts: "n/node_modules", links: "bin/npm", secrets: "n/node_modules/npm/npmrc",
		},
		"a script's interpreter, and what it execs": {
			files: testtree.Files{"bin/tool": "#!$ROOT/py/python\nexec \"$HOME/real/tool\"\n", "py/python": "ELF", "real/tool": "ELF"},
			path:  "bin", mounts: "bin/tool py/python real/tool",
		},
		"a script that holds a token": {
			files: testtree.Files{"bin/deploy": "#!/bin/sh\nGH_TOKEN=ghp_" + "k3J9x7Qm2Zp8Lw4Vb6NcR5tY1uH0sD8fG2aE gh\n"},
			path:  "bin", mounts: "bin/deploy", secrets: "bin/deploy", warnings: 1,
		},
		"a version manager that is not on the PATH": {
			files:  testtree.Files{".rustup/toolchains/": "", ".rustup/downloads/": ""},
			mounts: ".rustup/toolchains",
		},
		"nothing by a link that a guest could have made": {
			files: testtree.Files{"project/bin": "-> ../other", "other/tool": "ELF"},
			path:  "project/bin",
		},
		"nothing private": {files: testtree.Files{"bin/tool": "-> ../private/tool", "private/tool": "ELF"}, path: "bin", links: "bin/tool"},
		"never the whole home": {
			files: testtree.Files{"t/bin/tool": "ELF", "t/lib": "-> .."},
			path:  "t/bin", mounts: "t/bin/tool", links: "t/lib",
		},
	} {
		t.Run(name, func(t *testing.T) {
			home := testtree.New(t, c.files)
			for _, variable := range Variables() {
				t.Setenv(variable, "")
			}
			t.Setenv("HOMEBREW_PREFIX", home+"/missing")
			host := Host{Home: home, Writable: []string{home + "/project"}, Private: []string{home + "/private"}}
			for dir := range strings.FieldsSeq(c.path) {
				host.Path = append(host.Path, home+"/"+dir)
			}
			view := host.Find()

			var mounts, links []string
			for _, m := range view.Mounts {
				mounts = append(mounts, m.Path)
				if m.Writable {
					t.Errorf("%s is writable", m.Path)
				}
			}
			for _, l := range view.Links {
				links = append(links, l.Path)
			}
			check := func(what string, paths []string, want string) {
				slices.Sort(paths)
				if got := strings.ReplaceAll(strings.Join(paths, " "), home+"/", ""); got != want {
					t.Errorf("%s: got %q, want %q", what, got, want)
				}
			}
			check("mounts", mounts, c.mounts)
			check("links", links, c.links)
			check("secrets", view.Secrets, c.secrets)
			if len(view.Warnings) != c.warnings {
				t.Errorf("warnings: got %q", view.Warnings)
			}
		})
	}
}
