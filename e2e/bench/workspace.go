//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// measureWorkspace takes wall times: of starting a workspace, and of real clients inside one and outside.
func (l *lab) measureWorkspace() error {
	at := l.origin.address
	// Outside too, a client reads all the system's roots, which is a good part of a short run.
	roots := strings.Join(append(readAll("/etc/ssl/certs/ca-certificates.crt"), readAll(l.path("cert.pem"))...), "")
	err := errors.Join(l.write("roots.pem", roots), l.write("gitconfig", "[safe]\ndirectory = *\n"),
		l.write("start.rules", "allow web example.test\ncredential api token hosts=api.example.test from=env:TOKEN\n"),
		l.write("packages.rules", "allow packages "+at+" read-only\ncredential api token hosts="+at+
			" from=env:TOKEN attach\nset upstream-ca cert.pem\n"),
		l.write("git.rules", "allow git "+at+" read-only\ncredential api git hosts="+at+
			" user=lab from=env:TOKEN\nset upstream-ca cert.pem\n"),
		l.write("aws.rules", "allow aws "+at+" read-only\ncredential cloud aws hosts="+at+"\nset upstream-ca cert.pem\n"))
	if err != nil {
		return err
	}
	inside := func(rules string, command ...string) func() *exec.Cmd {
		return l.client(l.path("verbot"), append([]string{"run", "-p", l.path(rules), "--"}, command...)...)
	}
	if err := (measure{"verbot run -- true", "ms", 8}).compare(
		entry{
			"bubblewrap", wallTime(20, l.client("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev",
				"--tmpfs", "/tmp", "--chdir", "/", "true")),
		},
		entry{"verbot", wallTime(20, func() *exec.Cmd { // each installation on PATH has to be searched for secrets
			cmd := inside("start.rules", "true")()
			cmd.Env = append(cmd.Env, "PATH=/usr/local/bin:/usr/bin:/bin")
			return cmd
		})},
		entry{"a long PATH", wallTime(20, inside("start.rules", "true"))}); err != nil {
		return err
	}
	for _, c := range []struct {
		name, rules, script string
		prepare             func() error
	}{
		{"npm install", "packages.rules", fmt.Sprintf("echo {} >package.json; "+
			"npm install --globalconfig none --loglevel error --no-audit --no-fund --fetch-retries 0 --no-update-notifier --cache cache "+
			"--registry https://%s/npm $(seq -f p%%g %d)", at, packages), func() error { return nil }},
		{"git clone", "git.rules", "git clone -q https://" + at + "/repo.git clone", l.makeRepository},
		{"aws s3 cp", "aws.rules", "aws s3 cp --quiet --endpoint-url https://" + at + " s3://bucket/object object", func() error {
			l.origin.object = bytes.Repeat(l.origin.noise, bulkMiB)
			return nil
		}},
	} {
		m := measure{c.name, "ms", 1.3}
		if !m.wanted() {
			continue
		}
		if err := c.prepare(); err != nil {
			return err
		}
		script := "mkdir result; cd result; " + c.script
		err := m.compare(entry{"outside", l.timeOnce(l.client("sh", "-ec", script))},
			entry{"verbot", l.timeOnce(inside(c.rules, "sh", "-ec", script))})
		if err != nil {
			return err
		}
	}
	return nil
}

// timeOnce also removes what the command has made. The next workspace could not, since it would guard a clone's hooks.
func (l *lab) timeOnce(command func() *exec.Cmd) func() (float64, error) {
	return func() (float64, error) {
		taken, err := wallTime(1, command)()
		return taken, errors.Join(err, os.RemoveAll(l.path("project/result")))
	}
}

func (l *lab) client(name string, args ...string) func() *exec.Cmd {
	return func() *exec.Cmd {
		cmd, roots := l.command(name, args...), l.path("roots.pem")
		cmd.Env = append(cmd.Env, "NODE_EXTRA_CA_CERTS="+l.path("cert.pem"), "GIT_SSL_CAINFO="+roots, "AWS_CA_BUNDLE="+roots,
			"AWS_ACCESS_KEY_ID=AKIABENCH00000000000", "AWS_SECRET_ACCESS_KEY="+realToken, "AWS_REGION=us-east-1")
		return cmd
	}
}

// makeRepository makes one of 2,000 files and 64 MiB.
func (l *lab) makeRepository() error {
	_, err := output(l.command("sh", "-ec", `git init -q ../seed; cd ../seed; head -c 48M /dev/urandom | base64 | split -a 3 -b 32k
		git add .; git -c user.name=bench -c user.email=bench@example.test commit -qm files
		git -c pack.window=0 gc -q; git clone -q --bare . ../repo.git`))
	return err
}

// wallTime returns the median time of some runs, in milliseconds.
func wallTime(runs int, command func() *exec.Cmd) func() (float64, error) {
	return func() (float64, error) {
		times := make([]float64, runs)
		for i := range times {
			cmd, start := command(), time.Now()
			if _, err := output(cmd); err != nil {
				return 0, err
			}
			times[i] = time.Since(start).Seconds() * 1000
		}
		return median(times), nil
	}
}
