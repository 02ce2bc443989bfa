// Package testheap measures the memory that a benchmark holds.
package testheap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

// Watch returns a function that reports the most by which the live heap has grown since, as the collector saw it.
func Watch(b *testing.B) (report func()) {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	live := func() uint64 {
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	runtime.GC()
	before, most := live(), make(chan uint64)
	go func() {
		for peak := before; ; peak = max(peak, live()) {
			select {
			case most <- peak:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	}()
	return func() { b.ReportMetric(float64(<-most-before)/1e6, "MB-live") }
}
