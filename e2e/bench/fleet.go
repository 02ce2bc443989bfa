//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	fleetSize = 100
	idleTime  = 10 * time.Second
)

// measureFleet starts many proxies at once, sends a request with a credential through each, and gives the cost of one.
func (l *lab) measureFleet() error {
	if !(measure{name: "fleet"}).wanted() {
		return nil
	}
	l.stop()
	defer l.stop()
	at := l.origin.address
	if err := l.write("fleet.rules",
		"allow web "+at+" read-only\ncredential api token hosts="+at+" from=env:TOKEN\nset upstream-ca cert.pem\n"); err != nil {
		return err
	}
	var alone []float64
	for i := range 5 {
		_, took, err := l.startProxies(fmt.Sprint("alone", i, "-"), 1)
		l.stop()
		if err != nil {
			return err
		}
		alone = append(alone, took.Seconds()*1000)
	}
	proxies, took, err := l.startProxies("fleet", fleetSize)
	if err != nil {
		return err
	}
	starting := proxies.cpu()
	for i := range proxies {
		const script = `. "$0"; curl -fsSo /dev/null -H "Authorization: Bearer $TOKEN" "$1"`
		if _, err := output(l.command("sh", "-ec", script, l.path(fmt.Sprint("fleet", i, ".env")),
			"https://"+at+"/api/small")); err != nil {
			return err
		}
	}
	before, since := proxies.cpu(), time.Now()
	time.Sleep(idleTime)
	idle := float64(proxies.cpu()-before) / float64(time.Since(since))

	fmt.Printf("fleet of %d proxies\n", fleetSize)
	row := func(name string, figure float64, unit string) { fmt.Printf("  %-28s %8.3g %s\n", name, figure, unit) }
	row("start of one alone", median(alone), "ms")
	row("start of all at once", took.Seconds(), "s")
	row("CPU to start, each", starting.Seconds()*1000/fleetSize, "ms")
	row("memory (PSS), each", proxies.memoryMiB("Pss:")/fleetSize, "MiB")
	row("memory (RSS), each", proxies.memoryMiB("Rss:")/fleetSize, "MiB")
	row("idle CPU, each", idle*1000/fleetSize, "thousandths of a core")
	return nil
}

// A fleet is processes that have no children.
type fleet []process

// startProxies returns when each has written its env file.
func (l *lab) startProxies(name string, n int) (proxies fleet, took time.Duration, err error) {
	start, awaited := time.Now(), []string{}
	for i := range n {
		name := fmt.Sprint(name, i)
		cmd := l.command(l.path("verbot"), "proxy", "-w", name, "-p", l.path("fleet.rules"), "--listen", "127.0.0.1:0", "--monitor",
			"127.0.0.1:0", "--env-file", l.path(name+".env"))
		if err := cmd.Start(); err != nil {
			return nil, 0, err
		}
		l.started, proxies, awaited = append(l.started, cmd), append(proxies, process(cmd.Process.Pid)), append(awaited,
			l.path(name+".env"))
	}
	for ; len(awaited) > 0; time.Sleep(time.Millisecond) {
		if time.Since(start) > commandLimit {
			return nil, 0, fmt.Errorf("%d proxies have not started within %v", len(awaited), commandLimit)
		}
		awaited = slices.DeleteFunc(awaited, func(path string) bool {
			_, err := os.Stat(path)
			return err == nil
		})
	}
	return proxies, time.Since(start), nil
}

func (f fleet) cpu() (total time.Duration) {
	for _, p := range f {
		total += p.ownCPU()
	}
	return total
}

func (f fleet) memoryMiB(field string) (total float64) {
	for _, p := range f {
		for _, rollup := range p.files("smaps_rollup") {
			var kB float64
			_, value, _ := strings.Cut(rollup, field)
			_, _ = fmt.Sscan(value, &kB) // the kernel wrote it
			total += kB / 1024
		}
	}
	return total
}
