package vm

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// pause stops parents before their children, and resume goes the other way. A shell that saw its job stop
// would take the terminal back from it. Errors from kill only say that a process has ended meanwhile.
func (p *initProcess) pause() {
	if p.stoppedBeforePause != nil {
		return
	}
	p.stoppedBeforePause = map[int]bool{}
	deadline := time.Now().Add(200 * time.Millisecond)
	for _, pid := range processes() {
		p.stoppedBeforePause[pid] = processState(pid) == 'T'
		_ = unix.Kill(pid, unix.SIGSTOP)
		for s := processState(pid); (s == 'R' || s == 'S') && time.Now().Before(deadline); s = processState(pid) {
			time.Sleep(50 * time.Microsecond)
		}
	}
	_ = unix.Kill(-1, unix.SIGSTOP) // those that were started meanwhile
}

func (p *initProcess) resume() {
	if p.stoppedBeforePause == nil {
		return
	}
	for _, pid := range slices.Backward(processes()) {
		if !p.stoppedBeforePause[pid] {
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
	p.stoppedBeforePause = nil
}

// processes returns the guest's processes but init, in the order of their ids.
func processes() []int {
	entries, _ := os.ReadDir("/proc") // we mounted it, and nothing can unmount it
	var pids []int
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && pid != 1 {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// processState returns the letter for a process's state, or 0 if it is gone.
func processState(pid int) byte {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if i := bytes.LastIndexByte(stat, ')') + 2; i >= 2 && i < len(stat) {
		return stat[i]
	}
	return 0
}
