package awsprofile

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"verbot/internal/host/hostcmd"
	"verbot/internal/testutil/testdeps"
)

// A setup is a user's files and variables, and the keys, region and endpoint that they give.
type setup struct {
	config, credentials, profile string
	env                          map[string]string
	want                         string
}

const (
	keys      = "aws_access_key_id = ID\naws_secret_access_key = SECRET\n"
	otherKeys = "aws_access_key_id = OTHER\naws_secret_access_key = SECRET\n"
	process   = `credential_process = printf {\"Version\":1,\"AccessKeyId\":\"%s\",\"SecretAccessKey\":\"SECRET\"} `
	services  = "[default]\nservices = lab\nendpoint_url = http://all\n[services lab]\ns3 =\n  # note\n  endpoint_url = http://s3\n"
)

// likeTheCLI has setups that botocore reads in the same way.
var likeTheCLI = map[string]setup{
	"capitals and colons": {credentials: "[default]\nAWS_ACCESS_KEY_ID: ID\nAws_Secret_Access_Key:SECRET\nRegion : r", want: "ID SECRET r"},
	"CRLF and CR": {
		credentials: strings.ReplaceAll("[default]\n"+keys, "\n", "\r\n"), config: "[default]\rregion=r\r", want: "ID SECRET r",
	},
	"all indented": {
		config: "  [default] ; mine\n\toutput =\n\tregion = r\n", credentials: "[default]\n" + keys, want: "ID SECRET r",
	},
	"comments":            {config: "# a\n[default]\n; region = no\n  # b\nregion = r\n" + keys, want: "ID SECRET r"},
	"a nested block":      {config: "[default]\nregion = r\ns3 =\n  region = no\n\n  endpoint_url = no\n" + keys, want: "ID SECRET r"},
	"a continued value":   {config: "[default]\ncli_pager = less\n  region = no\n" + keys, want: "ID SECRET"},
	"a quoted name":       {config: "[profile \"my dev\"]\n" + keys + "[profile 'x']\n" + otherKeys, profile: "my dev", want: "ID SECRET"},
	"a name with a space": {credentials: "[my dev]\n" + keys, profile: "my dev", want: "ID SECRET"},
	"the later default":   {config: "[profile default]\nregion = no\n" + otherKeys + "[default]\n" + keys, want: "ID SECRET"},
	"profile default":     {config: "[default]\nregion = no\n[profile   default]\n" + keys, want: "ID SECRET"},
	"[DEFAULT]":           {config: "[DEFAULT]\nregion = r\n[profile a]\n" + keys, profile: "a", want: "ID SECRET r"},
	"broken neighbours": {
		config:      "[profile a]\nrole_arn = x\nsource_profile = gone\n[profile b]\nsso_session = gone\n[profile c\"]\n[plugins]\nx = y\n",
		credentials: "[half]\naws_access_key_id = HALF\n[default]\n" + keys, want: "ID SECRET",
	},
	"unknown values": {
		config: "[default]\nretry_mode = legacy\nmax_attempts = many\ndefaults_mode = new\nrequest_checksum_calculation = x\n" + keys,
		env:    map[string]string{"AWS_RETRY_MODE": "legacy"}, want: "ID SECRET",
	},
	"a source_profile and no role": {config: "[default]\nsource_profile = gone\nsso_region = r\n" + keys, want: "ID SECRET"},
	"keys in both files": {
		config: "[default]\naws_session_token = no\n" + otherKeys, credentials: "[default]\n" + keys, want: "ID SECRET",
	},
	"half a pair in the config":    {config: "[default]\naws_access_key_id = HALF\n", credentials: "[default]\n" + keys, want: "ID SECRET"},
	"the token's old name":         {credentials: "[default]\naws_security_token = T==\n" + keys, want: "ID SECRET T=="},
	"a process before config keys": {config: "[default]\n" + process + "ID\n" + otherKeys, want: "ID SECRET"},
	"saved keys before a process":  {config: "[default]\n" + process + "OTHER\n", credentials: "[default]\n" + keys, want: "ID SECRET"},
	"a process without a shell":    {credentials: "[default]\n" + process + "\n  a&b;c*\n", want: "a&b;c* SECRET"},
	"AWS_DEFAULT_PROFILE":          {credentials: "[a]\n" + keys, env: map[string]string{"AWS_DEFAULT_PROFILE": "a"}, want: "ID SECRET"},
	"variables first": {
		config: "[default]\nregion = r\nrole_arn = x\n",
		env:    map[string]string{"AWS_ACCESS_KEY_ID": "ID", "AWS_SECRET_ACCESS_KEY": "SECRET"}, want: "ID SECRET r",
	},
	"a named profile before variables": {
		credentials: "[a]\n" + keys, profile: "a",
		env: map[string]string{"AWS_ACCESS_KEY_ID": "OTHER", "AWS_SECRET_ACCESS_KEY": "x", "AWS_PROFILE": "gone"}, want: "ID SECRET",
	},
	"a folder for a file": {
		credentials: "[default]\n" + keys, env: map[string]string{"AWS_CONFIG_FILE": "~/.aws"}, want: "ID SECRET",
	},
	"a file for a folder": {
		credentials: "[default]\n" + keys, env: map[string]string{"AWS_CONFIG_FILE": "~/.aws/config/x"}, want: "ID SECRET",
	},
	"pasted from a page": {
		credentials: "[default] \naws_access_key_id=ID\u00a0\naws_secret_access_key=\tSECRET%/+ ", want: "ID SECRET%/+",
	},
	"an empty token": {credentials: "[default]\naws_session_token =\n" + keys + "region =\n", want: "ID SECRET"},
	"a tool's own settings": {
		credentials: "[default]\n" + keys + "x_security_token_expires = 2020-01-01T00:00:00+01:00\n", want: "ID SECRET",
	},
	"a header with no prefix": {
		config: "[a]\nregion = no\n", credentials: "[profile a]\n" + otherKeys + "[a]\n" + keys, profile: "a", want: "ID SECRET",
	},
	"a name in two cases": {credentials: "[a]\n" + keys + "[A]\n" + otherKeys, profile: "a", want: "ID SECRET"},
	"a name as SSO tools make it": {
		config: "[profile 1_Admin/eu:x@y ]\n" + keys, profile: "1_Admin/eu:x@y", want: "ID SECRET",
	},
	"a quoted argument": {config: "[default]\n" + process + `"a #b"` + "\n", credentials: "\n\n", want: "a #b SECRET"},
	"a tilde": {
		credentials: "[default]\n" + keys, env: map[string]string{"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}, want: "ID SECRET",
	},
	"a service's endpoint": {config: services, credentials: "[default]\n" + keys, want: "ID SECRET http://s3"},
	"a variable's endpoint": {
		config: services, credentials: "[default]\n" + keys, env: map[string]string{"AWS_ENDPOINT_URL": "http://env"},
		want: "ID SECRET http://env",
	},
	"ignored endpoints": {config: services, credentials: "[default]\nignore_configured_endpoint_urls = True\n" + keys, want: "ID SECRET"},
}

// beyondTheCLI has setups at which the CLI stops, or that it reads to no use.
var beyondTheCLI = map[string]setup{
	"a byte order mark": {credentials: "\ufeff[default]\n" + keys, want: "ID SECRET"},
	"given twice":       {credentials: "[default]\n" + otherKeys + "[default]\n" + keys, want: "ID SECRET"},
	"quotes and a note": {config: "[default]\nregion = \"r\" # ours\n" + keys, want: "ID SECRET r"},
	"a broken header":   {credentials: "[default]\n" + keys + "[other\n" + otherKeys, want: "ID SECRET"},
	"a pipe":            {config: "[default]\n" + process + "OTHER | sed s/OTHER/ID/\n", want: "ID SECRET"},
	"half a pair": {
		credentials: "\n[default]\naws_access_key_id = ID\n",
		want:        "credentials:3: aws_access_key_id has no aws_secret_access_key beside it",
	},
	"a swallowed line":   {config: "[default]\nregion = r\n  output = json\n", want: "config:2: the line after region is indented further"},
	"a missing profile":  {profile: "gone", want: "the profile gone is"},
	"missing services":   {config: "[default]\nservices = lab\n" + keys, want: "names the section [services lab]"},
	"a loop":             {config: "[default]\nrole_arn = x\nsource_profile = default\n", want: "leads back to it"},
	"a role and no keys": {config: "[default]\nrole_arn = x\n", want: "no source of keys"},
}

// write saves the files in a new home, and returns the variables.
func (s setup) write(t *testing.T) map[string]string {
	dir := t.TempDir()
	os.Mkdir(dir+"/.aws", 0o700)
	os.WriteFile(dir+"/.aws/config", []byte(s.config), 0o600)
	os.WriteFile(dir+"/.aws/credentials", []byte(s.credentials), 0o600)
	env := map[string]string{"HOME": dir, "AWS_EC2_METADATA_DISABLED": "true"}
	maps.Copy(env, s.env)
	return env
}

func resolve(t *testing.T, profile string, env map[string]string) string {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range env {
		t.Setenv(name, value)
	}
	p, _ := Load(profile)
	p.Runner, p.Transport, p.CheckFiles = &hostcmd.Runner{}, func(*http.Transport) {}, func() error { return nil }
	v, err := p.Read(t.Context())
	if err != nil {
		return err.Error()
	}
	endpoint := cmp.Or(p.Endpoints["AWS_ENDPOINT_URL_S3"], p.Endpoints["AWS_ENDPOINT_URL"])
	return strings.Join(strings.Fields(fmt.Sprintln(v.KeyID.Reveal(), v.Secret.Reveal(), v.SessionToken.Reveal(), p.Region, endpoint)), " ")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, setups := range []map[string]setup{likeTheCLI, beyondTheCLI} {
		for name, s := range setups {
			t.Run(name, func(t *testing.T) {
				got := resolve(t, s.profile, s.write(t))
				wantsKeys := strings.Contains(s.want, " SECRET")
				if wantsKeys && got != s.want || !strings.Contains(got, s.want) {
					t.Errorf("got %q, want %q", got, s.want)
				}
			})
		}
	}
}

func TestBotocoreAgrees(t *testing.T) {
	type input struct {
		Profile string
		Env     map[string]string
	}
	var inputs []input
	names := slices.Sorted(maps.Keys(likeTheCLI))
	for _, name := range names {
		inputs = append(inputs, input{likeTheCLI[name].profile, likeTheCLI[name].write(t)})
	}
	text, _ := json.Marshal(inputs)
	cmd := exec.Command(testdeps.Program(t, "botocore-python"), "testdata/resolve.py")
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, bytes.NewReader(text), os.Stderr
	out, err := cmd.Output()
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	if err != nil || len(lines) != len(names) {
		t.Fatalf("%v: %s", err, out)
	}
	for i, name := range names {
		if lines[i] != likeTheCLI[name].want {
			t.Errorf("%s: botocore has %q, want %q", name, lines[i], likeTheCLI[name].want)
		}
	}
}

// keyServer stands in for STS, SSO and a container's agent. The id of the keys that it gives says how they were asked for.
func keyServer(w http.ResponseWriter, r *http.Request) {
	switch action := r.FormValue("Action"); {
	case action != "":
		_, signer, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		signer, _, _ = strings.Cut(signer, "/")
		fmt.Fprintf(w, "<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>SECRET</SecretAccessKey>"+
			"<SessionToken>T</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>",
			action, signer+r.FormValue("WebIdentityToken")+"-"+r.FormValue("RoleArn")+r.FormValue("ExternalId"))
	case r.URL.Path == "/federation/credentials":
		fmt.Fprintf(w,
			`{"roleCredentials":{"accessKeyId":"%s-%s","secretAccessKey":"SECRET","sessionToken":"T","expiration":4070908800000}}`,
			r.Header.Get("X-Amz-Sso_bearer_token"), r.FormValue("role_name"))
	default:
		fmt.Fprintf(w, `{"AccessKeyId":"%s","SecretAccessKey":"SECRET"}`, r.Header.Get("Authorization"))
	}
}

func TestChainsThatAskAServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(keyServer))
	defer server.Close()
	token := filepath.Join(t.TempDir(), "token")
	os.WriteFile(token, []byte("WEB"), 0o600)
	const sso = "sso_account_id = 1\nsso_role_name = reader\n"
	for want, config := range map[string]string{
		"ID-a-bx": "role_arn = b\nexternal_id = x\nsource_profile = my a\n[profile 'my a']\nrole_arn = a\nsource_profile = c\n" +
			"[profile c]\n" + keys,
		"ID-self":        "role_arn = self\nsource_profile = default\n" + keys,
		"WEB-web":        "role_arn = web\nweb_identity_token_file = " + token + "\n",
		"SESSION-reader": sso + "sso_session = my org\n" + keys + "[sso-session 'my org']\nsso_start_url = https://start\nsso_region = r\n",
		"LEGACY-reader":  sso + "sso_start_url = https://start\nsso_region = r\n",
		"AGENT":          "",
		"AGENT-task":     "role_arn = task\ncredential_source = EcsContainer\n",
	} {
		t.Run(want, func(t *testing.T) {
			env := setup{config: "[default]\n" + config, env: map[string]string{
				"AWS_ENDPOINT_URL": server.URL, "AWS_CONTAINER_CREDENTIALS_FULL_URI": server.URL,
				"AWS_CONTAINER_AUTHORIZATION_TOKEN": "AGENT",
			}}.write(t)
			cache := env["HOME"] + "/.aws/sso/cache"
			os.MkdirAll(cache, 0o700)
			for key, token := range map[string]string{"my org": "SESSION", "https://start": "LEGACY"} {
				saved := fmt.Appendf(nil, `{"accessToken":%q,"expiresAt":"2099-01-01T00:00:00Z"}`, token)
				os.WriteFile(fmt.Sprintf("%s/%x.json", cache, sha1.Sum([]byte(key))), saved, 0o600)
			}
			if got := resolve(t, "", env); !strings.HasPrefix(got, want+" SECRET") {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestASummaryHidesKeysAndNothingThatRuns(t *testing.T) {
	for content, want := range map[string]string{
		"[a]\r\nAWS_Secret_Access_Key: s\r\n# aws_session_token = t\r\nregion = r": "[a]\nregion = r\n",
		"[a]\naws_session_token = wrapped\n  token\n":                              "[a]\n",
		"[a]\ncredential_process = keys\n  aws_x | planted\n":                      "[a]\ncredential_process = keys\n  aws_x | planted\n",
		"[a]\naws_x = 1\rcredential_process = planted\n":                           "[a]\ncredential_process = planted\n",
	} {
		if got := parseINI("", content).withoutKeys; got != want {
			t.Errorf("%q: got %q", content, got)
		}
	}
}
