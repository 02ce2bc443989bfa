package registry

import (
	"errors"
	"os"
	"reflect"
	"testing"

	"verbot/internal/host/home"
)

func TestAStoredAnswerIsUsed(t *testing.T) {
	f := Finder{CacheDir: t.TempDir()}
	sample, err := os.ReadFile("../../../testdata/formats/registry-v1.json")
	if err := errors.Join(err, home.WriteFile(f.CacheDir+"/npm.json", sample)); err != nil {
		t.Fatal(err)
	}
	const address = "https://npm.example.com/"
	want := Settings{
		URLs: []string{address}, Public: true,
		Env: []string{"npm_config_registry=" + address}, Files: map[string]string{"~/.npmrc": "registry=" + address + "\n"},
	}
	got, err := f.cached("npm", cacheInputs{}, func() (Settings, error) { return Settings{}, errors.New("the tool was asked") })
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
