package nss

import (
	"io/fs"
	"maps"
	"strings"
	"testing"
)

type fakeHome map[string]string

func (h fakeHome) ReadHome(name string) ([]byte, error) {
	content, ok := h[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(content), nil
}

func (h fakeHome) WriteHome(name string, content []byte) error {
	h[name] = string(content)
	return nil
}

func TestRegisterKeepsTheGuestsModulesAndDatabase(t *testing.T) {
	const own = internalModule + "\n\nlibrary=own.so\nname=own\n"
	old, xdg := ModuleLists[0], ModuleLists[1]
	for name, c := range map[string]struct{ before, startsWith fakeHome }{
		"no database":          {fakeHome{}, fakeHome{old: internalModule}},
		"one in the new place": {fakeHome{xdg: own}, fakeHome{xdg: own}},
		"one in each place":    {fakeHome{old: own, xdg: ""}, fakeHome{old: own, xdg: internalModule}},
	} {
		home := maps.Clone(c.before)
		for range 2 {
			if err := Register(home, "/run/db"); err != nil {
				t.Fatal(err)
			}
		}
		if !maps.EqualFunc(home, c.startsWith, func(list, start string) bool {
			return strings.HasPrefix(list, start) && strings.Count(list, "\n\nlibrary=libsoftokn3.so\n") == 1
		}) {
			t.Errorf("with %s, the home has %q", name, home)
		}
	}
}

func TestARowThatDoesNotFitIsAnError(t *testing.T) {
	if _, err := objectTable(map[uint32][]byte{attrValue: make([]byte, pageSize)}).sqliteFile(); err == nil {
		t.Error("it was written")
	}
}
