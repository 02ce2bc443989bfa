package vm

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"verbot/vm/internal/channel"
)

func TestAMachinesHomeIsReadWithoutItsLinks(t *testing.T) {
	home := t.TempDir()
	a := &agent{layout: layout{Home: home}}
	g, _ := bootPlayed(t, Spec{}, func(o agentRequest, s *channel.Stream) {
		if o.Kind == agentShutDown {
			return
		}
		rest, err := a.handle(o, s)
		if err != nil {
			report(s, channel.Failed, 0)
		} else if agree(o, s); rest != nil {
			rest()
		}
	})
	for name, content := range map[string]string{"a/empty": "", "a/long": strings.Repeat("x", 1<<20)} {
		if err := g.WriteHome(name, []byte(content)); err != nil {
			t.Fatal(err)
		}
		if got, err := g.ReadHome(name); err != nil || string(got) != content {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
	err := errors.Join(os.Symlink("a", home+"/folder"), os.Symlink("nowhere", home+"/file"), syscall.Mkfifo(home+"/pipe", 0o600),
		os.Truncate(home+"/a/long", maxHomeFile+1), g.RemoveHome("a/empty"))
	if err != nil {
		t.Fatal(err)
	}
	for name, missing := range map[string]bool{
		"a/empty": true, "b/c": true, "a/long": false, "folder/empty": false, "file": false, "pipe": false,
	} {
		_, err := g.ReadHome(name)
		if err == nil || errors.Is(err, fs.ErrNotExist) != missing {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestASilentGuestsHomeIsNotWaitedFor(t *testing.T) {
	g, _ := bootPlayed(t, Spec{}, func(o agentRequest, s *channel.Stream) {
		agree(o, s)
		<-t.Context().Done()
	})
	g.timeouts.request = briefly
	if _, err := g.ReadHome("file"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("ReadHome: %v", err)
	}
}
