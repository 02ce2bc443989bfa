package classifier

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestHelperHoldsNothing(t *testing.T) {
	dir := modelDir(t, nil)
	inherited, err := unix.Open(filepath.Join(dir, configFile), unix.O_RDONLY, 0)
	must(t, err)
	defer unix.Close(inherited)
	c := open(t, dir)
	wantVerdict(t, c, "text", false)
	proc := fmt.Sprint("/proc/", c.helper.cmd.Process.Pid)
	if env, err := os.ReadFile(proc + "/environ"); err != nil || len(env) > 0 {
		t.Errorf("its environment has %d bytes: %v", len(env), err)
	}
	for _, fd := range globIn(proc+"/fd", "*") {
		if target, _ := os.Readlink(fd); strings.HasSuffix(target, configFile) {
			t.Errorf("it holds %s", target)
		}
	}
	for _, thread := range globIn(proc+"/task", "*") {
		if status, err := os.ReadFile(thread + "/status"); err == nil && !strings.Contains(string(status), "Seccomp:\t2") {
			t.Errorf("%s has no filter", thread)
		}
	}
}

func TestConfine(t *testing.T) {
	dir := modelDir(t, nil)
	model := filepath.Join(dir, modelFile)
	var confined, socket, readModel, readOther, write error
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // and never unlocked, so the thread ends here
		confined = confine("/proc/self/exe", filepath.Join(dir, "libonnxruntime.so"), model)
		_, socket = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		_, readModel = os.ReadFile(model)
		_, readOther = os.ReadFile(filepath.Join(dir, configFile))
		write = os.WriteFile(model, nil, 0o600)
	}()
	<-done
	must(t, errors.Join(confined, readModel))
	wantError(t, socket, "not permitted")
	if landlockVersion() == 0 {
		t.Skip("this kernel has no Landlock")
	}
	wantError(t, readOther, "permission denied")
	wantError(t, write, "permission denied")
}
