//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"verbot/internal/testutil/testca"
)

const (
	realToken = "exb-0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c"
	// nobody runs every program if root runs the benchmark, since some of them refuse root.
	nobody = 65534
	// commandLimit is how long any command but a server may take.
	commandLimit = 2 * time.Minute
)

// A lab is a folder, an origin, and the processes that have been started for them.
type lab struct {
	dir     string
	origin  *origin
	started []*exec.Cmd
}

func newLab() (_ *lab, err error) {
	l := new(lab)
	l.dir, err = os.MkdirTemp("/tmp", "verbot-bench-")
	if err != nil {
		return nil, err
	}
	cert := testca.New()
	certPEM, keyPEM := testca.PEM(cert)
	verbot, noVerbot := os.ReadFile(*verbotPath)
	self, noSelf := os.ReadFile("/proc/self/exe")
	if err := errors.Join(noVerbot, noSelf, l.own(l.dir), os.Mkdir(l.path("project"), 0o700), l.own(l.path("project")),
		l.write("cert.pem", string(certPEM)), l.write("key.pem", string(keyPEM)), l.write("verbot", string(verbot)), l.write("bench",
			string(self)),
		os.Chmod(l.path("verbot"), 0o700), os.Chmod(l.path("bench"), 0o700)); err != nil {
		return nil, err
	}
	l.origin, err = startOrigin(cert, l.dir)
	return l, err
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) own(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

func (l *lab) write(name, content string) error {
	return errors.Join(os.WriteFile(l.path(name), []byte(content), 0o600), l.own(l.path(name)))
}

func (l *lab) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.SysProcAttr = l.path("project"), &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.path("home"), "VERBOT_HOME=" + l.path("state"), "TOKEN=" + realToken,
		"AWS_EC2_METADATA_DISABLED=true",
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func output(cmd *exec.Cmd) (string, error) {
	var out strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, time.Second
	if err := cmd.Start(); err != nil {
		return "", err
	}
	limit := time.AfterFunc(commandLimit, process(cmd.Process.Pid).kill)
	err := cmd.Wait()
	if !limit.Stop() {
		err = fmt.Errorf("it did not end within %v", commandLimit)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd.Args, err, &out)
	}
	return out.String(), nil
}

// serve starts a server, and waits until it listens.
func (l *lab) serve(address string, cmd *exec.Cmd) (process, error) {
	log, err := os.CreateTemp(l.dir, "log")
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(l.own(log.Name()), cmd.Start()); err != nil {
		return 0, fmt.Errorf("%w; make bench installs the peers", err)
	}
	l.started = append(l.started, cmd)
	for range 600 {
		if conn, err := net.Dial("tcp", address); err == nil {
			return process(cmd.Process.Pid), conn.Close()
		}
		time.Sleep(50 * time.Millisecond)
	}
	said, _ := os.ReadFile(log.Name())
	return 0, fmt.Errorf("%s does not listen:\n%s", cmd.Args, said)
}

// serveVerbot starts verbot proxy, and returns the variables that it gives its clients.
func (l *lab) serveVerbot(program, name, rules string) (process, map[string]string, error) {
	address, envFile := freeAddress(), l.path(name+".env")
	if err := l.write(name+".rules", rules+"\nset upstream-ca cert.pem\n"); err != nil {
		return 0, nil, err
	}
	p, err := l.serve(address, l.command(program, "proxy", "-w", name, "-p", l.path(name+".rules"), "--listen", address,
		"--env-file", envFile))
	var exports []byte
	for try := 0; err == nil && exports == nil && try < 100; try++ {
		time.Sleep(50 * time.Millisecond)
		exports, _ = os.ReadFile(envFile)
	}
	env := map[string]string{}
	for line := range strings.Lines(string(exports)) {
		name, value, _ := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		env[name] = strings.Trim(value, "'\n")
	}
	return p, env, err
}

// stop ends what has been started.
func (l *lab) stop() {
	for _, cmd := range l.started {
		process(cmd.Process.Pid).kill()
		_ = cmd.Wait() // which reports the kill
	}
	l.started = nil
}

func (l *lab) close() {
	l.stop()
	os.RemoveAll(l.dir)
}

func freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

// A process is measured together with its descendants.
type process int

func (p process) files(name string) []string { return readAll(fmt.Sprintf("/proc/%d/%s", p, name)) }

func readAll(glob string) (contents []string) {
	paths, _ := filepath.Glob(glob)
	for _, path := range paths {
		if data, err := os.ReadFile(path); err == nil {
			contents = append(contents, string(data))
		}
	}
	return contents
}

func (p process) tree() []process {
	all := []process{p}
	for _, stat := range readAll("/proc/[0-9]*/stat") {
		var pid, parent process
		var state string
		_, _ = fmt.Sscan(stat, &pid) // the kernel wrote it
		_, _ = fmt.Sscan(stat[strings.LastIndexByte(stat, ')')+1:], &state, &parent)
		if parent == p {
			all = append(all, pid.tree()...)
		}
	}
	return all
}

func (p process) kill() {
	for _, each := range p.tree() {
		_ = syscall.Kill(int(each), syscall.SIGKILL) // it may have ended
	}
}

// cpu is the time that its threads have run, in the kernel too.
func (p process) cpu() (total time.Duration) {
	for _, each := range p.tree() {
		total += each.ownCPU()
	}
	return total
}

func (p process) ownCPU() (total time.Duration) {
	for _, stat := range p.files("task/*/schedstat") {
		ns, _ := strconv.ParseInt(strings.Fields(stat)[0], 10, 64)
		total += time.Duration(ns)
	}
	return total
}

// cpuPer returns the time that it takes for each unit of some work.
func (p process) cpuPer(unit time.Duration, work func() (float64, error)) func() (float64, error) {
	return func() (float64, error) {
		before := p.cpu()
		done, err := work()
		return float64(p.cpu()-before) / float64(unit) / done, err
	}
}

func (p process) peakMiB() (total float64) {
	for _, each := range p.tree() {
		for _, status := range each.files("status") {
			var kB float64
			_, peak, _ := strings.Cut(status, "VmHWM:")
			_, _ = fmt.Sscan(peak, &kB) // a zombie has none
			total += kB / 1024
		}
	}
	return total
}
