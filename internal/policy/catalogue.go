package policy

import (
	"slices"
	"strings"

	"verbot/protocols/spec"
)

// A Preset is what a use statement can name.
type Preset struct {
	Name  string `json:"name"`
	About string `json:"about"`
}

// Presets lists them, each with the comment that its file starts with.
func Presets(list spec.List) (presets []Preset) {
	for _, name := range presetNames(list) {
		content, _, _ := readPreset(list, name)
		first, _, _ := strings.Cut(content, "\n")
		presets = append(presets, Preset{name, strings.TrimPrefix(first, "# ")})
	}
	return presets
}

// Modes lists what may follow a preset's name.
func Modes() []string { return slices.Clone(modes) }
