package policy

import (
	"slices"
	"strings"
	"testing"

	"verbot/firewall"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
	"verbot/swap"
)

// decisionOn judges a request by its web view, and by the decoders that rules name for its host.
func decisionOn(t *testing.T, rules, request string) firewall.Decision {
	t.Helper()
	p, err := loader(t, rules).Load()
	if err != nil {
		t.Fatal(err)
	}
	r, decoders := testreq.Parse(request), p.Decoders().HTTP
	var actions []protocols.Action
	for _, name := range p.Firewall.Decoders(r.To) {
		if decoders[name].Recognise(r).Recognised {
			actions = append(actions, decoders[name].Decode(r)...)
		}
	}
	return p.Firewall.Decide(r.To, append(actions, protocols.Web(r)...))
}

func TestPresetsOpenWhatTheirToolsNeedAndNoMore(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("RUSTUP_DIST_SERVER", "https://me:password@rust.example.test/rustup")
	for _, line := range []string{
		"github allow GET productionresultssa0.blob.core.windows.net/actions-results/a/logs.txt?sig=x",
		"github allow GET productionresultssa19.blob.core.windows.net/actions-results/a.zip",
		"github deny PUT productionresultssa1.blob.core.windows.net/actions-results/a.zip",
		"github deny GET productionresultssa20.blob.core.windows.net/actions-results/a.zip",
		"github deny GET stranger.blob.core.windows.net/actions-results/a.zip",
		"github allow GET results-receiver.actions.githubusercontent.com/rest/runs/1/logs",
		"github allow GET patch-diff.githubusercontent.com/raw/a/b/pull/1.diff",
		"github allow GET media.githubusercontent.com/media/a/b/main/a.png",
		"github allow GET gist.githubusercontent.com/a/1/raw/a.sh",
		"github allow POST gist.github.com/1.git/git-upload-pack",
		"github deny POST gist.github.com/1.git/git-receive-pack",
		"github deny GET camo.githubusercontent.com/a/b",
		"github quiet POST cafe.github.com/twirp/a",
		"gitlab quiet POST gitlab.com/api/v4/usage_data/track_event",
		"gitlab deny POST gitlab.com/api/v4/projects/1/issues",
		"gradle allow GET services.gradle.org/distributions/gradle-9.0.0-bin.zip",
		"gradle allow GET github.com/gradle/gradle-distributions/releases/download/v9.0.0/gradle-9.0.0-bin.zip",
		"gradle allow GET release-assets.githubusercontent.com/github-production-release-asset/696192900/a",
		"gradle deny GET release-assets.githubusercontent.com/github-production-release-asset/1/a",
		"gradle allow GET plugins.gradle.org/m2/a/b/1/b-1.pom",
		"google-maven allow GET dl.google.com/dl/android/maven2/androidx/core/core/1.0.0/core-1.0.0.aar",
		"google-maven allow GET dl.google.com/android/maven2/master-index.xml",
		"google-maven deny GET dl.google.com/linux/chrome.deb",
		"node allow GET nodejs.org/dist/v24.0.0/node-v24.0.0-linux-x64.tar.xz",
		"node allow GET nodejs.org/download/release/v24.0.0/node-v24.0.0-headers.tar.gz",
		"rust allow GET rust.example.test/rustup/dist/channel-rust-stable.toml",
		"rust deny GET static.rust-lang.org/dist/channel-rust-stable.toml",
		"docs allow GET docs.python.org/3/library/os.html",
		"docs deny POST pkg.go.dev/fetch/evil.test/DATA",
		"docs deny GET go.dev/play/p/a.go",
		"docs allow GET pip.pypa.io/en/stable/cli/",
		"docs deny GET pip.pypa.io/_/api/v2/analytics/?project=stranger&version=latest&absolute_uri=DATA",
		"docs deny GET packaging.python.org/_/api/v3/search/?q=project:stranger+DATA",
		"docs deny GET packaging.python.org/en/../_/api/v2/analytics/",
		"docs deny GET stranger.readthedocs.io/DATA",
		"gemini allow POST cloudcode-pa.googleapis.com/v1internal:loadCodeAssist",
		"gemini deny POST cloudcode-pa.googleapis.com/v1internal:setCodeAssistGlobalUserSetting",
		"gemini quiet POST cloudcode-pa.googleapis.com/v1internal:recordCodeAssistMetrics",
		"gemini quiet POST play.googleapis.com/log?format=json",
		"gemini deny GET www.googleapis.com/storage/v1/b",
	} {
		f := strings.SplitN(line, " ", 3)
		d := decisionOn(t, "use "+f[0], f[2])
		got := d.Verdict.String()
		if d.Rule.Quiet {
			got = "quiet"
		}
		if got != f[1] {
			t.Errorf("%s: got %s by %s", line, got, d.Rule.Text)
		}
	}
}

func TestARegistryInABucketOpensNoOtherBucket(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("RUSTUP_DIST_SERVER", "https://storage.googleapis.com/acme/rust")
	t.Setenv("PIP_INDEX_URL", "https://s3.eu-west-1.amazonaws.com/acme/simple/")
	t.Setenv("NODE_MIRROR", "https://s3-acme.s3.amazonaws.com/node")
	for target, want := range map[string]firewall.Verdict{
		"storage.googleapis.com/acme/rust/dist/channel-rust-stable.toml": firewall.Allow,
		"storage.googleapis.com/stranger/DATA":                           firewall.Deny,
		"storage.googleapis.com/acme-2/DATA":                             firewall.Deny,
		"storage.googleapis.com/acme/../stranger/DATA":                   firewall.Deny,
		"s3.eu-west-1.amazonaws.com/acme/files/a-1.0-py3-none-any.whl":   firewall.Allow,
		"s3.eu-west-1.amazonaws.com/stranger/simple/DATA/":               firewall.Deny,
		"s3-acme.s3.amazonaws.com/other/index.json":                      firewall.Allow,
	} {
		if got := decisionOn(t, "use rust\nuse pypi\nuse node", "GET "+target).Verdict; got != want {
			t.Errorf("%s: got %s", target, got)
		}
	}
}

func TestTheDocsPresetNamesExactHostsAndOnlyReads(t *testing.T) {
	p, err := loader(t, "use docs block-destructive").Load()
	if err != nil || len(p.Firewall.Rules()) == 0 {
		t.Fatal(err)
	}
	for _, r := range p.Firewall.Rules() {
		if !strings.HasPrefix(r.Host.String(), "=") || r.Mode != firewall.ReadOnly || r.Verbs != nil {
			t.Errorf("got %s", r.String())
		}
	}
}

func TestAModulesHostIsAllowedByTheUsersOwnRulesOnly(t *testing.T) {
	const proxy = "allow packages proxy.test block-destructive\n"
	for _, c := range []struct {
		rules, module string
		want          firewall.Verdict
	}{
		{proxy, "corp.test/lib", firewall.Deny},
		{"allow packages proxy.test download", "corp.test/lib", firewall.Deny},
		{"allow packages proxy.test ask-before-write", "corp.test/lib", firewall.Ask},
		{proxy + "allow web corp.test read-only", "corp.test/lib", firewall.Allow},
		{proxy + "allow git corp.test read-only", "corp.test/team/lib", firewall.Allow},
		{proxy + "allow web corp.test read-only on /docs/**", "corp.test/lib", firewall.Deny},
		{proxy + "ask web corp.test", "corp.test/lib", firewall.Deny},
		{proxy + "default allow", "corp.test/lib", firewall.Allow},
		{proxy + "deny corp.test\ndefault allow", "corp.test/lib", firewall.Deny},
		{proxy + "use github", "raw.githubusercontent.com/a/b/main/page", firewall.Deny},
		{"allow packages proxy.test read-only on corp.test/**", "corp.test/lib", firewall.Allow},
		{"allow packages other.test read-only,fetch on corp.test\n" + proxy, "corp.test/lib", firewall.Allow},
		{"allow packages npm.test read-only on socket.io\n" + proxy, "socket.io/DATA", firewall.Deny},
	} {
		if got := decisionOn(t, c.rules, "GET proxy.test/"+c.module+"/@v/list").Verdict; got != c.want {
			t.Errorf("%q: %s gets %s", c.rules, c.module, got)
		}
	}
}

func TestAContainerMirrorIsSentOnlyToTrustedRegistries(t *testing.T) {
	const mirror = "allow oci mirror.test block-destructive\n"
	for _, c := range []struct {
		rules, query string
		want         firewall.Verdict
	}{
		{mirror, "ns=docker.io", firewall.Allow},
		{mirror, "ns=mirror.test", firewall.Allow},
		{mirror, "ns=corp.test", firewall.Deny},
		{mirror, "n%73=corp.test", firewall.Deny},
		{mirror, "ns=docker.io&ns=corp.test", firewall.Deny},
		{mirror, "ns=docker.io.corp.test", firewall.Deny},
		{mirror, "ns=corp.test/.mirror.test", firewall.Deny},
		{mirror, "ns=corp.test%23.mirror.test", firewall.Deny},
		{mirror + "deny any eu.corp.test\nallow oci corp.test read-only", "ns=eu.corp.test", firewall.Deny},
		{mirror + "deny web corp.test\ndefault allow", "ns=corp.test", firewall.Deny},
		{mirror + "allow oci corp.test read-only", "ns=corp.test", firewall.Allow},
		{mirror + "allow oci corp.test read-only on other/**", "ns=corp.test", firewall.Deny},
		{"allow oci mirror.test fetch(unknown) on corp.test\n" + mirror, "ns=corp.test", firewall.Allow},
		{"allow oci mirror.test fetch(unknown) on corp.test:5000\n" + mirror, "ns=corp.test:5000", firewall.Allow},
	} {
		got := decisionOn(t, c.rules, "GET mirror.test/v2/team/app/manifests/1?"+c.query).Verdict
		if got != c.want {
			t.Errorf("%q: %s gets %s", c.rules, c.query, got)
		}
	}
}

func TestGeminisLoginLeavesGooglesOtherClientsAlone(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for rules, want := range map[string]bool{
		"use models":                           true,
		"use models\ndeny googleapis.com":      true,
		"use models\nallow web googleapis.com": false,
		"use models\ndefault allow":            false,
		"use gemini\nallow web googleapis.com": true,
	} {
		p, err := loader(t, rules).Load()
		if err != nil {
			t.Fatal(err)
		}
		got := slices.ContainsFunc(p.Credentials, func(c swap.Credential) bool { return c.Name == "gemini-login" })
		if got != want {
			t.Errorf("%q: got %t", rules, got)
		}
	}
}

func TestAPresetsHostAtAWSWorksInEitherOrder(t *testing.T) {
	const (
		cloud, forge = "use aws read-only\n", "use github block-destructive\n"
		upload       = "PUT github-cloud.s3.amazonaws.com/alambic/media/1"
	)
	for _, c := range []struct {
		rules, request string
		want           firewall.Verdict
	}{
		{forge + cloud, upload, firewall.Allow},
		{cloud + forge, upload, firewall.Allow},
		{cloud + forge, "PUT github-cloud.s3.amazonaws.com/other/1", firewall.Deny},
		{cloud + forge, "PUT mine.s3.amazonaws.com/alambic/media/1", firewall.Deny},
		{cloud + "use github", upload, firewall.Deny},
		{cloud + "deny web amazonaws.com PUT\n" + forge, upload, firewall.Deny},
		{"deny web amazonaws.com PUT\n" + cloud + forge, upload, firewall.Deny},
		{"allow aws amazonaws.com read-only\n" + forge, upload, firewall.Deny},
	} {
		if got := decisionOn(t, c.rules, c.request).Verdict; got != c.want {
			t.Errorf("%q: %s gets %s", c.rules, c.request, got)
		}
	}
	p, err := loader(t, cloud+forge).Load()
	if err != nil {
		t.Fatal(err)
	}
	if printed := p.lines[1].text; !strings.Contains(printed, "=github-cloud.s3.amazonaws.com") {
		t.Errorf("the second rule is printed as %q", printed)
	}
}
