package policy

import (
	"slices"
	"strings"
)

// A Preset is what a use statement can name.
type Preset struct {
	Name  string `json:"name"`
	About string `json:"about"`
}

// Presets lists them, each with the comment that its file starts with.
func Presets() (presets []Preset) {
	for _, name := range presetNames() {
		content, _ := presetFiles.ReadFile("presets/" + name + ".rules") // it is embedded
		first, _, _ := strings.Cut(string(content), "\n")
		presets = append(presets, Preset{name, strings.TrimPrefix(first, "# ")})
	}
	return presets
}

// Modes lists what may follow a preset's name.
func Modes() []string { return slices.Clone(modes) }
