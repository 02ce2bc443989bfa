package policy

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"verbot/internal/host/hostpath"
)

func TestAStatementWithNoEffectIsAWarning(t *testing.T) {
	const (
		rule  = "\nallow web a.test"
		token = "\ncredential c token hosts=a.test from=env:TOKEN"
	)
	vm := func(l *Loader) { l.VM = true }
	proxy := func(l *Loader) { l.NoGuest = true }
	for _, c := range []struct {
		content string
		adjust  func(*Loader)
		warns   bool
	}{
		{"set cpus 2\nset isolation namespaces", nil, true},
		{"set memory 1GiB\nset isolation vm", nil, false},
		{"set image-packages jq", vm, false},
		{"set accel tcg", proxy, true},
		{"set isolation namespaces", vm, true},
		{"set injection-model /models/guard", nil, true},
		{"set injection-model off\nset injection log", nil, false},
		{"set trace-size 1MiB\nset trace off", nil, true},
		{"set trace-size 1MiB", nil, false},
		{"set package-age 3d" + rule, nil, true},
		{"set package-age off" + rule, nil, false},
		{"set package-check osv\nallow packages a.test read-only", nil, false},
		{"set ask-timeout 1m" + rule, nil, true},
		{"set ask-timeout 1m\nset tripwire refuse" + rule + token, nil, true},
		{"set ask-timeout 1m" + rule + token, nil, false},
		{"set ask-timeout 1m" + rule + " ask-before-write", nil, false},
		{"set ask-timeout 1m\ndefault ask", nil, false},
		{"set tripwire refuse" + rule, nil, true},
		{"set model-host b.test" + rule + token, nil, true},
		{"set model-host a.test" + rule + token, nil, false},
		{"set legacy-tls b.test" + rule, nil, true},
		{"route b.test 127.0.0.1:1" + rule, nil, true},
		{"route b.test 127.0.0.1:1" + rule, func(l *Loader) { l.Observe = true }, false},
		{"route b.test 127.0.0.1:1\nallow tcp b.test:22", nil, false},
		{"route b.test:443 127.0.0.1:1\nallow tcp b.test:22", nil, true},
		{"route b.test 127.0.0.1:1\ncredential c oauth token-url=https://b.test/token hosts=a.test from=env:TOKEN" + rule, nil, false},
		{token[1:] + "\nallow web b.test", nil, true},
		{token[1:] + " optional\nallow web b.test", nil, false},
		{token[1:] + "\ndefault ask\ndeny b.test", nil, false},
		{"credential c token hosts=*.a.test from=env:TOKEN\nallow web =api.a.test", nil, false},
		{"set env GUEST" + rule + token + " env=GUEST", nil, true},
		{"set env LANG", nil, false},
		{"set env LANG", proxy, true},
		{"publish 3000", proxy, true},
		{"share /usr/share", proxy, true},
		{"share /usr/share rw\nshare /usr/share", nil, true},
		{"use github block-destructive", nil, false},
	} {
		l := loader(t, c.content)
		if c.adjust != nil {
			c.adjust(&l)
		}
		p, err := l.Load()
		if err != nil {
			t.Fatalf("%q: %v", c.content, err)
		}
		got := len(p.Warnings) > 0 && strings.HasPrefix(p.Warnings[0].Error(), "p.rules:1:1: ") &&
			strings.Contains(p.Warnings[0].Error(), "no effect")
		if got != c.warns || !c.warns && p.Warnings != nil {
			t.Errorf("%q: got %v", c.content, p.Warnings)
		}
	}
}

func TestAModeThatComesTooLateIsAWarning(t *testing.T) {
	for content, warns := range map[string]bool{
		"use claude\nuse models read-only":          true,
		"use aws\nuse aws block-destructive":        true,
		"use claude read-only\nuse codex read-only": false,
		"use aws\nuse aws read-only":                false,
		"use claude\nuse models":                    false,
		"use claude\nuse codex":                     false,
	} {
		p, err := loader(t, content).Load()
		if err != nil {
			t.Fatal(err)
		}
		got := len(p.Warnings) == 1 && strings.Contains(p.Warnings[0].Error(), "p.rules:2:1: the mode has no effect")
		if got != warns {
			t.Errorf("%q: got %v", content, p.Warnings)
		}
	}
}

func TestAGuestCannotSupplyAMissingInclude(t *testing.T) {
	l := loader(t, "default deny\n")
	l.Project = hostpath.Real(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		first, _ := l.Load()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		rejections := make(chan error, 10)
		go l.Watch(ctx, first, func(*Policy) { t.Error("the guest's file applies") }, func(err error) { rejections <- err })
		write(t, "p.rules", "include "+l.Project+"/local.rules\n")
		time.Sleep(time.Second)
		<-rejections
		write(t, l.Project+"/local.rules", "default allow\n")
		time.Sleep(time.Second)
		if err := <-rejections; !strings.Contains(err.Error(), "verbot trust") {
			t.Errorf("got %v", err)
		}
	})
	if p, err := l.Load(); err != nil || l.Verify(p) == nil {
		t.Errorf("the guest's file applies at the next start (%v)", err)
	}
}
