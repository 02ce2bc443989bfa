package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
)

const kubeconfigText = `current-context: b
clusters:
- {name: a, cluster: {server: "https://a.example.test:6443/k8s/"}}
- {name: b, cluster: {server: "https://[::1]"}}
contexts:
- {name: a, context: {cluster: a, user: a}}
- {name: b, context: {cluster: b, user: a}}
users:
- {name: a, user: {token: a-real-token, as: viewer}}
`

func TestKubeconfigsAsPeopleSaveThem(t *testing.T) {
	var utf16LE []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + kubeconfigText)) {
		utf16LE = append(utf16LE, byte(unit), byte(unit>>8))
	}
	clusters, users, _ := strings.Cut(kubeconfigText, "users:")
	for name, files := range map[string][2]string{
		"plain": {kubeconfigText}, "BOM": {"\ufeff" + kubeconfigText}, "CRLF": {strings.ReplaceAll(kubeconfigText, "\n", "\r\n")},
		"UTF-16": {string(utf16LE)}, "in two": {clusters, "users:" + users},
	} {
		l := loader(t, "use k8s block-destructive\ncredential one kubeconfig context=a\ncredential two kubeconfig\n")
		write(t, "first", files[0])
		write(t, "second", files[1])
		t.Setenv("KUBECONFIG", "first:missing:second")
		got := printed(t, l)
		if !strings.Contains(got, "allow k8s =a.example.test:6443 block-destructive") ||
			!strings.Contains(got, "allow k8s localhost:443 ") ||
			strings.Contains(got, "a-real-token") {
			t.Errorf("%s: got\n%s", name, got)
		}
		p, _ := l.Load()
		c := p.Credentials[0]
		v, err := c.Source.Read(t.Context())
		if err != nil || v.Secret.Reveal() != "a-real-token" || c.Prefix != "/k8s" || c.Identity.Get("Impersonate-User") != "viewer" {
			t.Errorf("%s: got %+v, %v", name, c, err)
		}
	}
}

func TestKubeconfigErrorsNameTheCauseAndNoSecret(t *testing.T) {
	for says, edit := range map[string][2]string{
		`no context "c"; there are: a, b`: {"context: b", "context: c"},
		"has no current context":          {"current-context: b", ""},
		`names the user "a"`:              {"{name: a, user:", "{name: z, user:"},
		"not a PEM certificate":           {`[::1]"`, `[::1]", certificate-authority-data: eA==`},
		"not an http or https URL":        {"https://[::1]", "ftp://x"},
		`duplicate name "a"`:              {"users:\n", "users:\n- {name: a, user: {token: a-real-token}}\n"},
		"not a valid kubeconfig":          {"token: a-real-token", "token: *a-real-token"},
		"struct field":                    {"token: a-real-token", "token: [a-real-token]"},
		"cannot be read":                  {"user: {token: a-real-token,", "user: {? [a-real-token]: x, "},
	} {
		l := loader(t, "credential c kubeconfig file=k")
		write(t, "k", strings.Replace(kubeconfigText, edit[0], edit[1], 1))
		_, err := l.Load()
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "a-real") {
			t.Errorf("want an error that says %q, got %v", says, err)
		}
	}
}

func TestARotatedTokenIsTakenOnlyForTheSameServer(t *testing.T) {
	l := loader(t, "credential c kubeconfig file=k")
	write(t, "k", kubeconfigText)
	p, _ := l.Load()
	for want, text := range map[string]string{
		"a-new-token":  strings.Replace(kubeconfigText, "a-real", "a-new", 1),
		"a-real-token": strings.NewReplacer("a-real", "a-new", "[::1]", "elsewhere.example.test").Replace(kubeconfigText),
	} {
		write(t, "k", text)
		if v, _ := p.Credentials[0].Source.Read(t.Context()); v.Secret.Reveal() != want {
			t.Errorf("got %s, want %s", v.Secret.Reveal(), want)
		}
	}
}

// withProxy gives the first cluster of kubeconfigText a proxy.
func withProxy(url string) string {
	return strings.Replace(kubeconfigText, `/k8s/"`, `/k8s/", proxy-url: "`+url+`"`, 1)
}

func TestAProxyURLThatCannotBeUsed(t *testing.T) {
	for says, content := range map[string]string{
		"not an http, https or socks5 URL": withProxy("ftp://me:hunter2@proxy.example.test"),
		"with a valid host":                withProxy("http://me:hunter2%@proxy.example.test"),
		"by different proxy-urls": strings.Replace(withProxy("http://me:hunter2@proxy.example.test"), "[::1]",
			"a.example.test:6443", 1),
	} {
		l := loader(t, "credential one kubeconfig file=k context=a\ncredential two kubeconfig file=k context=b\n")
		write(t, "k", content)
		_, err := l.Load()
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("want %q, got %v", says, err)
		}
	}
}

func TestANewProxyURLNeedsTrust(t *testing.T) {
	l := loader(t, "credential c kubeconfig file=k context=a")
	l.Project, _ = filepath.EvalSymlinks(".")
	l.Project, _ = filepath.Abs(l.Project)
	write(t, "k", kubeconfigText)
	first, err := l.Load()
	if err != nil || l.PinNew(first) != nil {
		t.Fatal(err)
	}
	write(t, "k", withProxy("socks5://me:hunter2@proxy.example.test"))
	next, _ := l.Load()
	diff, _, _ := l.TrustDiff(next)
	if l.Verify(next) == nil || !strings.Contains(diff, "socks5://proxy.example.test") || strings.Contains(diff, "hunter2") {
		t.Errorf("the next start needs no trust, or shows:\n%s", diff)
	}
}

func TestSettingsInTheProjectCannotPlantAProgram(t *testing.T) {
	for statement, planted := range map[string]string{
		"credential c kubeconfig file=settings": strings.Replace(kubeconfigText, "token: a-real-token",
			"exec: {command: touch, args: [planted]}", 1),
		"credential c aws": "[default]\ncredential_process = touch planted\n",
	} {
		l := loader(t, statement)
		l.Project, _ = filepath.EvalSymlinks(".")
		l.Project, _ = filepath.Abs(l.Project)
		t.Setenv("AWS_CONFIG_FILE", "settings")
		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
		if strings.Contains(statement, "kubeconfig") {
			write(t, "settings", kubeconfigText)
		}
		first, err := l.Load()
		if err != nil || l.PinNew(first) != nil {
			t.Fatal(err)
		}
		write(t, "settings", planted)
		if v, err := first.Credentials[0].Source.Read(t.Context()); v.Secret.Reveal() != "a-real-token" &&
			(err == nil || !strings.Contains(err.Error(), "has changed")) {
			t.Errorf("%s: a running workspace got %v", statement, err)
		}
		next, _ := l.Load()
		diff, _, _ := l.TrustDiff(next)
		if l.Verify(next) == nil || !strings.Contains(diff, "touch") || strings.Contains(diff, "a-real-token") {
			t.Errorf("%s: the next start needs no trust, or shows:\n%s", statement, diff)
		}
	}
}

func TestAWebRuleForAClusterOrAWSIsAWarning(t *testing.T) {
	l := loader(t, "allow web a.example.test:6443 read-only\nallow s3.amazonaws.com\nallow web example.com\n"+
		"credential k kubeconfig file=k context=a\ncredential c aws\n")
	write(t, "k", kubeconfigText)
	p, err := l.Load()
	if err != nil || len(p.Warnings) != 2 || !strings.Contains(p.Warnings[0].Error(), "write allow k8s") ||
		!strings.Contains(p.Warnings[1].Error(), "write allow aws") {
		t.Errorf("got %v, %v", p.Warnings, err)
	}
}
