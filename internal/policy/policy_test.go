package policy

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"verbot/internal/builtin"
	"verbot/internal/host/home"
)

var update = flag.Bool("update", false, "write the golden files anew")

const formats = "../../testdata/formats/"

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := home.WriteFile(path, []byte(content)); err != nil {
		t.Fatal(err)
	}
}

// loader returns the loader of p.rules in a new working directory.
func loader(t *testing.T, content string) Loader {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "p.rules", content)
	return Loader{Protocols: builtin.Protocols, Path: "p.rules", Dirs: home.Dirs{Config: t.TempDir(), State: t.TempDir()}}
}

func printed(t *testing.T, l Loader) string {
	t.Helper()
	p, err := l.Load()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := p.Print(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestEveryStatement(t *testing.T) {
	const golden = formats + "policy-v1.golden"
	got := printed(t, Loader{
		Protocols: builtin.Protocols, Path: formats + "policy-v1.rules", Dirs: home.Dirs{Config: t.TempDir(), State: t.TempDir()},
	})
	if *update {
		write(t, golden, got)
	}
	if want, _ := os.ReadFile(golden); got != string(want) {
		t.Errorf("got:\n%s", got)
	}
	if _, err := loader(t, got).Load(); err != nil {
		t.Errorf("what check prints is no policy: %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "allow web api.example.com read-only,PUT on \"/my files/**\" # café\ndefault deny\n"
	want := printed(t, loader(t, clean))
	var utf16LE []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		utf16LE = append(utf16LE, byte(unit), byte(unit>>8))
	}
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, content := range map[string]string{
		"BOM": "\ufeff" + clean, "CRLF": replace("\n", "\r\n"), "CR": replace("\n", "\r"), "UTF-16": string(utf16LE),
		"Latin-1":          replace("é", "\xe9"),
		"no last line end": strings.TrimSpace(clean), "tabs": replace("web ", "web\t\t"), "no-break spaces": replace(" ", "\u00a0"),
		"zero-width": replace(".com", ".com\u200b"), "curly quotes": replace(`"/`, "“/", `*"`, "*”"), "en dash": replace("-", "–"),
		"comma and space": replace(",", ", "), "space and comma": replace(",", " , "),
		"case": replace("allow web api", "ALLOW Web API", "read-only,PUT on", "Read-Only,put ON"),
	} {
		if got := printed(t, loader(t, content)); got != want {
			t.Errorf("%s: got\n%s", name, got)
		}
	}
}

func TestErrorsNameThePlaceAndTheCause(t *testing.T) {
	const token = "credential c token hosts=h "
	for content, want := range map[string]string{
		"":                            `1:1: the policy is empty`,
		"# only this\n":               `1:1: the policy is empty`,
		"alow web h":                  `1:1: "alow" is not a statement; did you mean "allow"?`,
		"\nallow web h.test readonly": `2:18: "readonly" is not a mode or an HTTP method; did you mean "read-only"?`,
		"allow web h GET,FETCH":       `1:17: "FETCH" is not a mode`,
		"allow web h GET POST":        `1:17: "POST" is one word too many`,
		"allow web h read-only,block-destructive":   `one mode`,
		"deny web h read-only":                      `a mode goes on an allow rule only`,
		"allow wbe h.test":                          `1:7: "wbe" is not a protocol`,
		"allow web read-only":                       `1:11: a host is missing`,
		"deny git h push on **:main":                `write **:refs/heads/main`,
		"deny git h on refs/heads/main":             `write **:refs/heads/main`,
		"deny forge h on acme/app.git":              `has no ".git"`,
		"deny oci h on /v2/app":                     `no host or slash`,
		"deny git h merge":                          `not a mode or a verb of git`,
		"credential c registry hosts=h from=env:X":  `needs user=`,
		"set package-age 3":                         `not an age`,
		"set package-check snyk":                    `there are: osv, socket`,
		"set package-check osv url=http://h":        `https URL`,
		"allow k8s h GET,POST":                      `1:17: "POST" is not a mode or a verb of k8s`,
		"deny k8s h delte":                          `did you mean "delete"`,
		"deny k8s h on prod/secret/**":              `plural name`,
		"deny k8s h on namespaces/prod/**":          `write prod/**`,
		"deny k8s h on prod":                        `write prod/**`,
		"deny aws h s3:DeleteObjekt":                `did you mean "s3:DeleteObject"`,
		"deny aws h cloudwatch:PutMetricData":       `did you mean monitoring:PutMetricData?`,
		"deny aws h nosuch:*":                       `not a mode or a verb of aws`,
		"deny aws h on my-bucket/**":                `write */my-bucket/**`,
		"deny aws h on arn:aws:s3:::b":              `REGION/BUCKET/KEY`,
		"allow web h\ndeny k8s h delete":            `2:1: this rule can never be reached`,
		"credential c kubeconfig file=missing":      `missing is missing or empty`,
		"credential c aws from=env:X":               `not an option of a credential of the kind aws`,
		"allow udp h":                               `UDP cannot be allowed`,
		"allow tcp h read-only":                     `a tcp rule does not read requests`,
		"allow web https://h.test/api/":             `write h.test, and end the rule with: on /api/**`,
		"allow web a.test, b.test":                  `one host`,
		"allow web h:99999":                         `not a port`,
		"allow web 10.0.0.0/33":                     `not an address range`,
		"allow web a*.test":                         `"*" stands alone`,
		"deny web h on admin":                       `could never match`,
		"deny web h on /a?b=1":                      `not the query`,
		"deny web h on /a#note":                     `a comment needs a space`,
		"deny web h on /a, /b":                      `one pattern`,
		`deny web h on "/a`:                         `1:15: this quote is never closed`,
		"allow web h\ndeny web x.h DELETE":          `2:1: this rule can never be reached, since p.rules:1 comes first`,
		"use github\ndeny =github.com:443 PUT":      `can never be reached`,
		"default allow\ndefault deny":               `2:1: the default is already allow`,
		"use nmp":                                   `did you mean "npm"?`,
		"include p.rules":                           `includes itself`,
		"include gone.rules":                        `1:9: the policy gone.rules cannot be read`,
		token + "from=hunter2secret":                `a secret itself never goes in a policy`,
		token + "from=env:A hunter2secret":          `not an option`,
		token + "from=env:A attach env=B":           `env= has no meaning`,
		token + "from=env:A shape=x{hex:4}":         `could be guessed`,
		token + "from=env:A\nset env A":             `set env would give the guest A`,
		"credential c token from=env:A":             `needs hosts=`,
		"route h 192.0.2.1":                         `needs a port`,
		"publish 3000\nallow localhost:3000":        `cannot be both`,
		"set injection blok":                        `did you mean "block"`,
		"set cpus 0":                                `not a number of processors`,
		"set memory 4096":                           `not a size from`,
		"set accel hvf":                             `not a value`,
		"set image-packages --force":                `not the name of a Debian package`,
		"set ask-timeout 2":                         `not a duration`,
		"set upstream-ca p.rules":                   `holds no PEM certificate`,
		"set parent-proxy ftp://me:hunter2secret@h": `the parent proxy is`,
		"allow web h\x00":                           `NUL bytes`,
		strings.Repeat("#\n", maxLines+1):           `limit of 100,000 lines`,
	} {
		_, err := loader(t, content).Load()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q:\n got %v\nwant %s", content, err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	for content, want := range map[string]string{
		"allow web h\nallow web x.h":                         "can never be reached",
		"use models\ndeny model api.openai.com web-search":   "no effect on api.openai.com:443",
		"use claude\nallow model anthropic.com web-fetch":    "no effect on api.anthropic.com:443",
		"use models\ndeny model * connector":                 "move it above",
		"deny web h write":                                   "does not cover DELETE",
		"allow web localhost":                                "write localhost:PORT",
		"deny web * on /.env\nallow tcp h:22":                "only HTTP passes here",
		"allow tcp h\ncredential c token hosts=h from=env:A": "not swapped there",
		"credential c token hosts=h from=keyring:somewhere":  "add env=NAME or attach",
	} {
		p, err := loader(t, content).Load()
		if err != nil || len(p.Warnings) != 1 || !strings.Contains(p.Warnings[0].Error(), want) {
			t.Errorf("%q: %v, %+v", content, err, p)
		}
	}
}

func TestPresetsFollowTheUsersSettings(t *testing.T) {
	user := t.TempDir()
	for _, name := range []string{"XDG_CONFIG_HOME", "CARGO_HOME", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_CONFIG_FILE"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", user)
	l := loader(t, "use pypi\nuse crates\nuse maven\n")
	got := printed(t, l)
	if !strings.Contains(got, "=index.crates.io:443 read-only") || !strings.Contains(got, "=repo1.maven.org:443 read-only") {
		t.Errorf("with no settings:\n%s", got)
	}
	write(t, user+"/.config/pip/pip.conf",
		"[global]\r\nindex_url = https://me:hunter2@py.example.test/simple\r\nextra-index-url =\r\n  http://more.example.test:8081/\r\n")
	write(t, user+"/.cargo/config.toml",
		"[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+https://rs.example.test/index/'\n")
	write(t, user+"/.m2/settings.xml", `<settings xmlns="urn:x"><servers><server><password>hunter2</password></server></servers>
		<mirrors><mirror><id>c</id><mirrorOf>*</mirrorOf><url>https://mvn.example.test/all</url></mirror></mirrors></settings>`)
	p, err := l.Load()
	if err != nil {
		t.Fatal(err)
	}
	var hosts []string
	for _, line := range p.lines[:len(p.lines)-1] {
		hosts = append(hosts, strings.Fields(line.text)[2])
	}
	if got := strings.Join(hosts, " "); got != "=py.example.test:443 =more.example.test:8081 =rs.example.test:443 =mvn.example.test:443" {
		t.Errorf("the hosts are %s", got)
	}
	forGuest := strings.Join(p.GuestEnv, " ") + p.GuestFiles["/.cargo/config.toml"] + p.GuestFiles["~/.m2/settings.xml"]
	if strings.Count(forGuest, ".example.test") != 5 || strings.Contains(forGuest, "hunter2") {
		t.Errorf("the guest gets %s", forGuest)
	}
}

func TestAHalfSavedPolicyNeverApplies(t *testing.T) {
	const strict = "allow web api.example.com read-only\n"
	l := loader(t, strict)
	synctest.Test(t, func(t *testing.T) {
		first, _ := l.Load()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		news := make(chan string, 10)
		go l.Watch(ctx, first, func(p *Policy) { news <- p.lines[0].text }, func(err error) { news <- err.Error() })
		expect := func(want string) {
			t.Helper()
			time.Sleep(time.Second)
			if len(news) != 1 {
				t.Fatalf("%d things happened within a second, want: %s", len(news), want)
			}
			if got := <-news; !strings.Contains(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		write(t, "p.rules", strict[:len("allow web api.example.com")])
		expect("may be half saved")
		write(t, "p.rules", "allow web new.example.com")
		expect("allow web new.example.com")
		if runtime.GOOS != "linux" {
			return
		}
		f, err := os.Create("p.rules")
		if err != nil {
			t.Fatal(err)
		}
		f.WriteString("default allow\n")
		expect("still open for writing")
		f.WriteString("deny web api.example.com\n")
		f.Close()
		expect("deny web api.example.com")
	})
}

func TestPinFormat1(t *testing.T) {
	sample, err := os.ReadFile(formats + "pin-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	l := loader(t, "default deny\n")
	path, _ := filepath.Abs("p.rules")
	write(t, l.pinPaths(policyFile{path: path})[0], string(sample))
	for content, trusted := range map[string]bool{"default deny\n": true, "default allow\n": false} {
		write(t, "p.rules", content)
		if p, _ := l.Load(); (l.Verify(p) == nil) != trusted {
			t.Errorf("%q: %v", content, l.Verify(p))
		}
	}
}
