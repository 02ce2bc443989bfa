package registry

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"verbot/internal/host/home"
)

func TestUVsIndexesAreFollowedWithoutTheirLogins(t *testing.T) {
	dir := t.TempDir()
	for name, value := range map[string]string{
		"UV_CONFIG_FILE": dir + "/uv.toml", "UV_DEFAULT_INDEX": "", "UV_INDEX_URL": "", "UV_INDEX": "gpu=https://me:secret@gpu.test/whl",
		"PIP_INDEX_URL": "https://pip.test/simple",
	} {
		t.Setenv(name, value)
	}
	const config = "publish-token = 'secret'\n[[index]]\nname = 'corp'\nurl = 'https://me:secret@uv.test/simple'\ndefault = true\n" +
		"[pip]\nextra-index-url = ['https://extra.test/simple', '/wheels']\n"
	if err := home.WriteFile(dir+"/uv.toml", []byte(config)); err != nil {
		t.Fatal(err)
	}
	s, err := Finder{}.Find("pypi")
	for _, address := range []string{
		"https://pip.test/simple", "https://uv.test/simple", "https://extra.test/simple", "https://gpu.test/whl",
	} {
		if !slices.Contains(s.URLs, address) {
			t.Errorf("%s is missing", address)
		}
	}
	all := fmt.Sprint(s)
	if err != nil || strings.Contains(all, "secret") || strings.Contains(all, "UV_DEFAULT_INDEX") ||
		!slices.Contains(s.Env, "UV_INDEX=gpu=https://gpu.test/whl") || !strings.Contains(s.Files["~/.config/uv/uv.toml"],
		"default = true") {
		t.Errorf("got %+v, %v", s, err)
	}
}
