//go:build linux

package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rogpeppe/go-internal/testscript"
)

const realPassword = "real/Pass:word@0f1e2d3c"

// postgres [-18] starts PostgreSQL, which logs each statement to $PGLOG. $DATABASE_URL is its superuser's, who needs TLS and SCRAM.
// The users "old" and "plain" log in with MD5 and a password, and "open" with nothing.
func postgres(ts *testscript.TestScript, _ bool, args []string) {
	version := strings.Join(args, "")
	need(ts, false, []string{"initdb" + version, "psql"})
	d, port := newDaemon(ts, "postgres"), nextPort()
	d.write("password", realPassword)
	d.write("hba.conf", "hostssl all lab 127.0.0.1/32 scram-sha-256\nhost all old 127.0.0.1/32 md5\n"+
		"host all plain 127.0.0.1/32 password\nhost all open 127.0.0.1/32 trust\n")
	initdb := exec.Command("initdb"+version, "-D", d.dir+"/data", "-U", "lab", "--pwfile", d.dir+"/password",
		"-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
	if out, err := initdb.CombinedOutput(); err != nil {
		ts.Fatalf("%v\n%s", err, out)
	}
	flags := []string{"-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F"}
	for _, setting := range []string{"hba_file=" + d.dir + "/hba.conf",
		"ssl=on", "ssl_cert_file=../public.crt", "ssl_key_file=../private.key",
		"log_statement=all", "log_connections=on", "autovacuum=off", "shared_memory_type=mmap", "dynamic_shared_memory_type=mmap",
		"shared_buffers=32MB"} {
		flags = append(flags, "-c", setting)
	}
	d.stop = syscall.SIGQUIT // on which it gives its shared memory back
	d.start([]string{"PATH=" + os.Getenv("PATH")}, "postgres"+version, flags...)
	address := func(database string) string {
		return fmt.Sprintf("postgres://%s@127.0.0.1:%s/%s?sslmode=verify-full&sslrootcert=%s/public.crt",
			url.UserPassword("lab", realPassword), port, database, d.dir)
	}
	conn, err := pgconn.Connect(context.Background(), address("postgres"))
	for deadline := time.Now().Add(time.Minute); err != nil && time.Now().Before(deadline) &&
		!d.died.Load(); time.Sleep(50 * time.Millisecond) {
		conn, err = pgconn.Connect(context.Background(), address("postgres"))
	}
	log := d.dir + "/postgres" + version + ".log"
	if err != nil {
		ts.Fatalf("%v\n%s", err, ts.ReadFile(log))
	}
	defer conn.Close(context.Background())
	ts.Check(conn.Exec(context.Background(), "CREATE DATABASE lab").Close())
	psql, _ := exec.LookPath("psql")
	for name, value := range map[string]string{
		"DATABASE_URL": address("lab"), "PORT": port, "PGLOG": log, "REAL_PASSWORD": realPassword,
		"TOOLS": filepath.Dir(filepath.Dir(psql)),
	} {
		ts.Setenv(name, value)
	}
}

// guardedURL returns the URL that a bare proxy has written to an env file.
func guardedURL(ts *testscript.TestScript, envFile string) string {
	return regexp.MustCompile(`(?m)^export DATABASE_URL='?([^'\n]*)`).FindStringSubmatch(ts.ReadFile(envFile))[1]
}
