package workspace

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// loadPeriod is how often the load is looked at.
const loadPeriod = 500 * time.Millisecond

// tuneRuntime fits Go's runtime to a proxy, which has a small heap and seldom a core's worth of work.
var tuneRuntime = sync.OnceFunc(func() {
	go func() {
		// While the heap is small, this has the collector run a third as often. It is never written to, so it takes no memory itself.
		ballast := make([]byte, 8<<20)
		for wide, last := true, cpuTime(); ; runtime.KeepAlive(ballast) {
			time.Sleep(loadPeriod)
			now := cpuTime()
			wide, last = setWidth(wide, now-last), now
		}
	}()
})

// setWidth uses one thread until a period's work nearly fills it. With more, each step of a request wakes
// another thread, which costs about as much as the request itself.
func setWidth(wide bool, busy time.Duration) bool {
	switch {
	case os.Getenv("GOMAXPROCS") != "":
	case wide && busy < loadPeriod*7/10:
		runtime.GOMAXPROCS(1)
		return false
	case !wide && busy > loadPeriod*9/10:
		runtime.SetDefaultGOMAXPROCS()
		return true
	}
	return wide
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
