package setup

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"verbot/internal/builtin"
	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/host/project"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/k8s/kubeconfig"
	"verbot/protocols/discovery"
)

// newHost makes a home and a project with these files, and an environment with nothing else in it.
func newHost(t *testing.T, files map[string]string) (dir string, look func() ([]discovery.Offer, []string, *policy.Policy)) {
	dir = hostpath.Real(t.TempDir())
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
	}
	t.Setenv("HOME", dir+"/home")
	t.Setenv("KUBECONFIG", dir+"/home/.kube/config")
	files["project/.git/HEAD"] = ""
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// look also loads the policy that has every offer.
	return dir, func() ([]discovery.Offer, []string, *policy.Policy) {
		loader := policy.Loader{
			Protocols: builtin.Protocols, Workspace: "w", Dirs: home.Dirs{Config: dir + "/verbot", State: dir + "/verbot"},
			Project: dir + "/project",
		}
		offers, notes := Discover(loader, project.Find(dir+"/project", dir+"/home"), dir+"/home")
		all := slices.Clone(offers)
		for i := range all {
			all[i].Ticked = true
		}
		loader.Text = Policy(all)
		p, err := loader.Load()
		if err != nil || p.Warnings != nil {
			t.Fatalf("%v %v in:\n%s", err, p, loader.Text)
		}
		var shown strings.Builder
		List(&shown, offers)
		for line := range strings.SplitSeq(shown.String()+loader.Text+strings.Join(notes, "\n"), "\n") {
			if text.Printable(line) != line || strings.Contains(line, "hunter2") {
				t.Errorf("this is shown: %q", line)
			}
		}
		return offers, notes, p
	}
}

func quoted(s string) string {
	data, _ := json.Marshal(s) // it is a string
	return string(data)
}

func TestAProjectYieldsOnlyUntickedRulesAboutOneHost(t *testing.T) {
	for _, s := range []string{
		"a.example.com", "*", "*.example.com", "a.example.com,b.example.com", "a.example.com\nallow *", "a.example.com/\nallow *",
		"a.example.com/**",
		"a.example.com/\x1b[2J", "a.example.com/%0aallow",
		`a.example.com/" cmd:x`, "a.example.com/\u2028x", "10.0.0.0/8", "[::1]:8080", "a.example.com:1-65535",
		"me:hunter2@a.example.com/x?key=hunter2", "hunter2/x@a.example.com", "hunter2#x@a.example.com", "${GH_TOKEN}.example.com",
	} {
		_, look := newHost(t, map[string]string{
			"project/.mcp.json": `{"mcpServers":{` + quoted("a\x1b[2J\nallow *") + `:{"url":` + quoted("https://"+s) +
				`,"headers":{"Authorization":"Bearer ${GH_TOKEN}"}},"b":{"command":"sh"}}}`,
			"project/.npmrc":      "registry=https://" + s + "\n//" + s + "/:_authToken=${GH_TOKEN}\n",
			"project/.git/config": "[remote \"origin\"]\nurl = " + quoted("https://"+s) + "\n",
			"project/.env":        "DATABASE_URL=postgres://" + s + "\n",
		})
		offers, _, p := look()
		if s == "a.example.com" && len(offers) != 3 || len(p.Credentials) > 0 || len(p.Firewall.Rules()) != len(offers) {
			t.Errorf("%q: %+v", s, offers)
		}
		for _, o := range offers {
			if o.Ticked || o.Caution == "" || strings.Contains(o.Lines[0], "*") || !strings.Contains(o.Lines[0], " read-only") {
				t.Errorf("%q: %+v", s, o)
			}
		}
	}
}

func TestAContextsNameStaysOneWord(t *testing.T) {
	for _, name := range []string{"arn:aws:eks:eu-west-1:1:cluster/a", "a b", `a" file="/x`, "a” ask “", "a,", "a#b", `a\`, "日本", "a–b"} {
		_, look := newHost(t, map[string]string{"home/.kube/config": `{"apiVersion":"v1","kind":"Config",
			"clusters":[{"name":"c","cluster":{"server":"https://k8s.example.com"}}],"users":[{"name":"u","user":{"token":"hunter2"}}],
			"contexts":[{"name":` + quoted(name) +
			`,"context":{"cluster":"c","user":"u"}},{"name":"x\nallow *","context":{"cluster":"c","user":"u"}}]}`})
		_, notes, p := look()
		if len(kubeconfig.Contexts(p.Config)) != 1 || kubeconfig.Contexts(p.Config)[0].Name != name || len(notes) != 1 {
			t.Errorf("%q: %v, %q", name, kubeconfig.Contexts(p.Config), notes)
		}
	}
}

func TestABrokenFileIsANote(t *testing.T) {
	files := map[string]string{}
	for _, name := range []string{
		"home/.kube/config", "home/.docker/config.json", "home/.config/gh/hosts.yml", "home/.cursor/mcp.json", "home/.codex/config.toml",
		"project/.mcp.json", "project/.git/config",
	} {
		files[name] = "[{hunter2"
	}
	dir, look := newHost(t, files)
	if err := syscall.Mkfifo(dir+"/project/.env", 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(dir+"/home/.kube/config", dir+"/project/.npmrc"); err != nil {
		t.Fatal(err)
	}
	if _, notes, _ := look(); len(notes) != 9 {
		t.Errorf("%d notes:\n%s", len(notes), strings.Join(notes, "\n"))
	}
}

func TestAKeyGoesToItsGatewayAlone(t *testing.T) {
	_, look := newHost(t, map[string]string{})
	t.Setenv("ANTHROPIC_BASE_URL", "https://llm.example.com/v1")
	t.Setenv("ANTHROPIC_AUTH_TOKEN", "hunter2")
	_, _, p := look()
	if len(p.Credentials[0].Hosts) != 1 || p.Credentials[0].Hosts[0].String() != "llm.example.com:443" {
		t.Errorf("%+v", p.Credentials[0])
	}
}

func TestATokenIsReadFromNpmrcAsPeopleSaveIt(t *testing.T) {
	for _, content := range []string{
		"//npm.example.com/:_authToken=hunter2",
		"\ufeff//npm.example.com/:_authToken = \"hunter2\"\r\n;//npm.example.com/:_authToken=old\r\n",
	} {
		_, look := newHost(t, map[string]string{"home/.npmrc": content})
		_, _, p := look()
		v, err := p.Credentials[0].Source.Read(t.Context())
		if err != nil || v.Secret.Reveal() != "hunter2" {
			t.Errorf("%q: %q, %v", content, v.Secret.Reveal(), err)
		}
	}
}
