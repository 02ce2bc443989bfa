//go:build linux

package e2e

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7/pkg/signer"
	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/testutil/testca"
	"verbot/sigv4"
)

// A daemon is the folder of a real server in $WORK, with its certificate as public.crt and private.key.
type daemon struct {
	ts     *testscript.TestScript
	dir    string
	cert   tls.Certificate
	client *http.Client
	stop   syscall.Signal
	died   atomic.Bool
}

func newDaemon(ts *testscript.TestScript, name string) *daemon {
	d := &daemon{ts: ts, dir: ts.Getenv("WORK") + "/" + name, cert: testca.New(), stop: syscall.SIGKILL}
	ts.Check(os.MkdirAll(d.dir, 0o755))
	certificate, key := testca.PEM(d.cert)
	d.write("public.crt", string(certificate))
	d.write("private.key", string(key))
	roots := x509.NewCertPool()
	roots.AddCert(d.cert.Leaf)
	d.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	return d
}

func (d *daemon) write(name, content string) {
	d.ts.Check(os.WriteFile(d.dir+"/"+name, []byte(content), 0o600))
}

// start runs a program until the script ends, with its output in PROGRAM.log.
func (d *daemon) start(env []string, program string, args ...string) {
	need(d.ts, false, []string{program})
	log, err := os.Create(d.dir + "/" + program + ".log")
	d.ts.Check(err)
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = d.dir, append(env, "HOME="+d.dir, "AWS_EC2_METADATA_DISABLED=true"), log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	d.ts.Check(cmd.Start())
	ended := make(chan struct{})
	go func() { cmd.Wait(); d.died.Store(true); close(ended) }()
	d.ts.Defer(func() { cmd.Process.Signal(d.stop); <-ended })
}

// await waits until a URL answers with 200.
func (d *daemon) await(program, url, token string) {
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline) && !d.died.Load(); time.Sleep(100 * time.Millisecond) {
		req, _ := http.NewRequest("GET", url, nil)
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := d.client.Do(req)
		if err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			return
		}
	}
	d.ts.Fatalf("%s did not start:\n%s", program, d.ts.ReadFile(d.dir+"/"+program+".log"))
}

const realKeyID, realSecretKey = "AKIAREALREALREAL2345", "real/Secret+Key0f1e2d3c4b5a69788796a5b4c"

// startAWS gives the script's own commands the real keys, and $WORK/NAME.rules a route to the server.
func (d *daemon) startAWS(name, port string, hosts ...string) {
	rules := fmt.Sprintf("set upstream-ca %s/public.crt\n", name)
	for _, host := range hosts {
		rules += fmt.Sprintf("route %s.example.test 127.0.0.1:%s\n", host, port)
	}
	d.write("../"+name+".rules", rules)
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": realKeyID, "AWS_SECRET_ACCESS_KEY": realSecretKey, "AWS_REGION": "us-east-1",
		"AWS_CA_BUNDLE": d.dir + "/public.crt",
		"AWS_PAGER":     "", "DIRECT": "--endpoint-url=https://127.0.0.1:" + port, "PORT": port,
	} {
		d.ts.Setenv(name, value)
	}
}

// minio starts MinIO, which verifies signatures, for s3.example.test. aws $DIRECT reaches it without verbot.
func minio(ts *testscript.TestScript, _ bool, _ []string) {
	d, port := newDaemon(ts, "minio"), nextPort()
	env := []string{
		"MINIO_ROOT_USER=" + realKeyID, "MINIO_ROOT_PASSWORD=" + realSecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_DOMAIN=s3.example.test",
	}
	d.start(env, "minio", "server", "--address", "127.0.0.1:"+port, "--certs-dir", d.dir, d.dir+"/data")
	d.await("minio", "https://127.0.0.1:"+port+"/minio/health/cluster", "")
	d.startAWS("minio", port, "s3", "lab.s3")
}

// moto starts moto, which imitates most of AWS and verifies nothing, for aws.example.test.
func moto(ts *testscript.TestScript, _ bool, _ []string) {
	d, port := newDaemon(ts, "moto"), nextPort()
	d.start(nil, "moto_server", "-H", "127.0.0.1", "-p", port, "-c", "public.crt", "-k", "private.key")
	d.await("moto_server", "https://127.0.0.1:"+port+"/moto-api/", "")
	d.startAWS("moto", port, "aws")
}

type hasher struct{ hash.Hash }

func (hasher) Close() {}

// putChunks is the test binary under another name: it uploads a file in signed chunks, as MinIO's client signs them.
func putChunks(path, url string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	req, err := http.NewRequest("PUT", url, bytes.NewReader(data))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(signer.StreamingSignV4(req, os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"),
		os.Getenv("AWS_SESSION_TOKEN"), "us-east-1", int64(len(data)), time.Now().UTC(), hasher{sha256.New()}))
	if err != nil {
		return err
	}
	fmt.Println(resp.Status)
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}

// isEKSToken checks a token as an EKS cluster has it checked: it is a presigned request to STS.
func isEKSToken(auth string) bool {
	address, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(auth, "Bearer k8s-aws-v1."))
	u, err := url.Parse(string(address))
	if err != nil {
		return false
	}
	signature, _ := sigv4.Parse(nil, u.RawQuery)
	if signature == nil || signature.KeyID != realKeyID {
		return false
	}
	_, err = signature.Verify(&sigv4.Request{
		Method: "GET", Host: u.Host, Path: u.Path, Query: u.RawQuery, Header: http.Header{"X-K8s-Aws-Id": {"lab"}},
		BodyHash: fmt.Sprintf("%x", sha256.Sum256(nil)),
	}, realSecretKey)
	return err == nil
}
