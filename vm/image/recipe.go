package image

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"verbot/protocols"
)

// recipeVersion goes up when images that were built before will no longer do.
const recipeVersion = 1

var standardPackages = strings.Fields(`kmod git curl ca-certificates nodejs npm python3 python3-venv python3-pip
	sudo procps less iproute2 nftables e2fsprogs xz-utils unzip`)

// A Recipe says what an image holds.
type Recipe struct {
	// Packages are Debian's, beyond the standard ones. Order and repeats do not matter.
	Packages []string
}

// Debian Policy 5.6.1, less a hyphen at the end, which apt reads as "remove".
var packageName = protocols.LazyRegexp(`^[a-z0-9][a-z0-9+.-]*[a-z0-9+]$`)

// ValidPackage reports whether a name is one that apt cannot take for an option or a pattern.
func ValidPackage(name string) bool { return packageName().MatchString(name) }

func (r Recipe) check() error {
	for _, name := range r.Packages {
		if !ValidPackage(name) {
			return fmt.Errorf("%q is not the name of a Debian package: use lower-case letters, digits, and + - . after the first", name)
		}
	}
	return nil
}

// extras returns the packages in the one form that equal recipes share.
func (r Recipe) extras() []string {
	names := slices.DeleteFunc(append([]string{}, r.Packages...), func(name string) bool { return slices.Contains(standardPackages, name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// A manifest is an image's image.json.
type manifest struct {
	Recipe   int      `json:"recipe"`
	Arch     string   `json:"arch"`
	Packages []string `json:"packages"`
}

// id leaves the mirrors out, so that an image from another machine is found.
func (m manifest) id() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d %s %s", m.Recipe, m.Arch, strings.Join(m.Packages, " ")))
	return hex.EncodeToString(sum[:6])
}

var idPattern = protocols.LazyRegexp(`^[0-9a-f]{12}$`)
