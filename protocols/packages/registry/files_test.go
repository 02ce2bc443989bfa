package registry

import (
	"slices"
	"testing"

	"verbot/internal/host/home"
)

func TestPipsMirrorIsFollowedWhateverItsPassword(t *testing.T) {
	path := t.TempDir() + "/pip.conf"
	for name, value := range map[string]string{"PIP_CONFIG_FILE": path, "PIP_INDEX_URL": "", "PIP_TRUSTED_HOST": ""} {
		t.Setenv(name, value)
	}
	if err := home.WriteFile(path,
		[]byte("[global]\nindex-url = http://me@corp:100%s^fe@py.test/simple\ntrusted-host =\n  py.test\n")); err != nil {
		t.Fatal(err)
	}
	s, err := Finder{}.pypiSettings()
	if err != nil || s.Public || !slices.Contains(s.Env, "PIP_INDEX_URL=http://py.test/simple") ||
		!slices.Contains(s.Env, "PIP_TRUSTED_HOST=py.test") {
		t.Errorf("got %+v", s)
	}
}
