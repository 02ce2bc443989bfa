package mcp

import (
	"errors"
	"os"
	"testing"

	"verbot/internal/host/home"
)

func TestAChangeThatIsNotStoredSuspendsThePin(t *testing.T) {
	dirs, warnings := home.Dirs{State: t.TempDir()}, 0
	s := OpenPinStore(dirs, "a", func(string) { warnings++ })
	reads, destroys := []Tool{{Name: "t", Hints: Hints{ReadOnly: true}}}, []Tool{{Name: "t", Hints: Hints{Destructive: true}}}
	s.RecordTools("server", reads)
	if pin := s.Pin("server", "t"); !pin.Listed || !pin.Hints.ReadOnly {
		t.Fatalf("at first: %+v", pin)
	}

	lock := s.path + ".lock" // as a folder, it stops root too
	if err := errors.Join(os.Remove(lock), os.Mkdir(lock, 0o700)); err != nil {
		t.Fatal(err)
	}
	s.RecordTools("server", destroys)
	if err := os.Remove(lock); err != nil {
		t.Fatal(err)
	}
	OpenPinStore(dirs, "b", nil).RecordTools("other", reads)
	if pin := s.Pin("server", "t"); pin.Listed || warnings != 1 {
		t.Errorf("once another workspace has changed the file: %+v, after %d warnings", pin, warnings)
	}

	s.RecordTools("server", destroys)
	if pin := s.Pin("server", "t"); !pin.Listed || !pin.Changed {
		t.Errorf("once it is stored: %+v", pin)
	}
}
