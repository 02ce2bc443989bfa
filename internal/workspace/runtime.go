package workspace

import (
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// loadPeriod is how often CPU use is sampled.
const loadPeriod = 500 * time.Millisecond

// tuneRuntime tunes Go's runtime for a proxy, which has a small heap and seldom needs a whole core.
var tuneRuntime = sync.OnceFunc(func() {
	go func() {
		// While the heap is small, this has the collector run a third as often. It is never written to, so it takes no memory itself.
		ballast := make([]byte, 8<<20)
		allCores := true
		last := cpuTime()
		for {
			time.Sleep(loadPeriod)
			now := cpuTime()
			allCores = adjustMaxProcs(allCores, now-last)
			last = now
			runtime.KeepAlive(ballast)
		}
	}()
})

// adjustMaxProcs uses one thread until a period's work nearly fills it. With more, each step of a request wakes
// another thread, which costs about as much as the request itself.
func adjustMaxProcs(allCores bool, busy time.Duration) bool {
	switch {
	case os.Getenv("GOMAXPROCS") != "":
	case allCores && busy < loadPeriod*7/10:
		runtime.GOMAXPROCS(1)
		return false
	case !allCores && busy > loadPeriod*9/10:
		runtime.SetDefaultGOMAXPROCS()
		return true
	}
	return allCores
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
