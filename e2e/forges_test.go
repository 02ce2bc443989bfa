//go:build linux

package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/bcrypt"
)

// gitea starts Gitea at $GITEA, as 127.0.0.1:PORT, with the user lab and that user's $GITEA_TOKEN.
func gitea(ts *testscript.TestScript, _ bool, _ []string) {
	need(ts, false, []string{"gitea", "git", "git-lfs"})
	d, port := newDaemon(ts, "gitea"), nextPort()
	d.write("app.ini", strings.NewReplacer("{dir}", d.dir, "{port}", port, "; ", "\n").Replace(`WORK_PATH={dir}
[server]; PROTOCOL=https; HTTP_ADDR=127.0.0.1; HTTP_PORT={port}; ROOT_URL=https://127.0.0.1:{port}/; LOCAL_ROOT_URL=https://127.0.0.1:{port}/
CERT_FILE={dir}/public.crt; KEY_FILE={dir}/private.key; DISABLE_SSH=true; OFFLINE_MODE=true; LFS_START_SERVER=true
[database]; DB_TYPE=sqlite3; SQLITE_JOURNAL_MODE=WAL
[security]; INSTALL_LOCK=true; PASSWORD_HASH_ALGO=pbkdf2
[service]; REQUIRE_SIGNIN_VIEW=true
[repository]; ENABLE_PUSH_CREATE_USER=true; DEFAULT_BRANCH=main
[git.config]; receive.certNonceSeed=seed
[actions]; ENABLED=false
[cron.update_checker]; ENABLED=false
`))
	env, where := []string{"PATH=" + ts.Getenv("PATH"), "USER=test"}, []string{"--work-path", d.dir, "--config", d.dir + "/app.ini"}
	var out []byte
	for _, command := range []string{
		"migrate", "admin user create --username lab --password a-password --email lab@example.test --must-change-password=false " +
			"--access-token --access-token-scopes all",
	} {
		cmd := exec.Command("gitea", append(where, strings.Fields(command)...)...)
		cmd.Env = append(env, "HOME="+d.dir)
		var err error
		out, err = cmd.CombinedOutput()
		if err != nil {
			ts.Fatalf("gitea %s: %v\n%s", command, err, out)
		}
	}
	d.start(env, "gitea", append(where, "web")...)
	d.await("gitea", "https://127.0.0.1:"+port+"/api/healthz", "")
	ts.Setenv("GITEA", "127.0.0.1:"+port)
	ts.Setenv("GITEA_TOKEN", regexp.MustCompile(`\b[0-9a-f]{40}\b`).FindString(string(out)))
	ts.Setenv("GIT_SSL_CAINFO", d.dir+"/public.crt")
	ts.Setenv("CURL_CA_BUNDLE", d.dir+"/public.crt")
}

// registry basic|REALM starts the reference registry for registry.example.test, with the login lab:$REAL, and routes in
// $WORK/registry.rules. With a realm, a token service answers at auth. and other.example.test, and notes its requests in tokens.log.
func registry(ts *testscript.TestScript, _ bool, args []string) {
	d, port := newDaemon(ts, "registry-"+args[0]), nextPort()
	hash, _ := bcrypt.GenerateFromPassword([]byte(realToken), bcrypt.MinCost)
	d.write("users", "lab:"+string(hash)+"\n")
	auth := "htpasswd: {realm: lab, path: users}"
	if args[0] != "basic" {
		auth = fmt.Sprintf("token: {realm: 'https://%s.example.test/token', service: lab, issuer: lab, rootcertbundle: public.crt}",
			args[0])
	}
	d.write("config.yml", fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %s/data}, delete: {enabled: true}}\n"+
		"auth: {%s}\nhttp: {addr: '127.0.0.1:%s', secret: s, tls: {certificate: public.crt, key: private.key}}\n", d.dir, auth, port))
	d.start(nil, "docker-registry", "serve", "config.yml")
	d.await("docker-registry", "https://127.0.0.1:"+port+"/", "")
	tokens := d.serve(tokenService(d.cert, ts.Getenv("WORK")+"/tokens.log")).Listener.Addr()
	d.write("../registry.rules", fmt.Sprintf("set upstream-ca %s/public.crt\nroute registry.example.test 127.0.0.1:%s\n"+
		"route auth.example.test %s\nroute other.example.test %[3]s\n", d.dir, port, tokens))
	ts.Setenv("REGISTRY_DATA", d.dir+"/data/docker/registry/v2/repositories")
}

// tokenService grants all that it is asked for, to those who log in.
func tokenService(signer tls.Certificate, logPath string) http.HandlerFunc {
	appendLine(logPath, "")
	return func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		r.ParseForm()
		appendLine(logPath, fmt.Sprintf("%s %s:%s %s", r.Host, user, password, r.Form["scope"]))
		if password != "" && password != realToken {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		type grant struct {
			Type    string   `json:"type"`
			Name    string   `json:"name"`
			Actions []string `json:"actions"`
		}
		var access []grant
		for _, scope := range r.Form["scope"] {
			parts := strings.Split(scope, ":")
			if password == realToken && len(parts) == 3 {
				access = append(access, grant{parts[0], parts[1], strings.Split(parts[2], ",")})
			}
		}
		token := jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
			"iss": "lab", "aud": "lab", "exp": time.Now().Add(time.Hour).Unix(), "access": access,
		})
		token.Header["x5c"] = signer.Certificate
		signed, _ := token.SignedString(signer.PrivateKey)
		json.NewEncoder(w).Encode(map[string]string{"token": signed, "refresh_token": "a-real-refresh-token"})
	}
}
