package k8s

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
)

// kindTable lists the built-in resources. Its first lines describe the format.
//
//go:embed kinds.txt
var kindTable string

// A builtinKind is a resource that every cluster has.
type builtinKind struct {
	plural, group string
	namespaced    bool
	// abbreviations are its singular and its short name, which kubectl accepts and the API does not.
	abbreviations []string
	subresources  []string
}

func (k *builtinKind) String() string { return strings.TrimSuffix(k.plural+"."+k.group, ".") }

var builtinKinds = sync.OnceValue(func() (kinds []*builtinKind) {
	for row := range protocols.Rows(kindTable) {
		k := &builtinKind{namespaced: row[1] == "namespaced", abbreviations: strings.Split(row[2], ","), subresources: row[3:]}
		k.plural, k.group, _ = strings.Cut(row[0], ".")
		kinds = append(kinds, k)
	}
	return kinds
})

func findKind(matches func(*builtinKind) bool) *builtinKind {
	if i := slices.IndexFunc(builtinKinds(), matches); i >= 0 {
		return builtinKinds()[i]
	}
	return nil
}

// kindByName returns the built-in kind that RESOURCE[.GROUP] names, in any letter case, or nil.
func kindByName(name string) *builtinKind {
	plural, group, hasGroup := strings.Cut(strings.ToLower(name), ".")
	return findKind(func(k *builtinKind) bool { return k.plural == plural && (!hasGroup || group != "" && k.group == group) })
}

// kindByAbbreviation returns the built-in kind of which a name is the singular or the short name, or nil.
func kindByAbbreviation(name string) *builtinKind {
	name = strings.ToLower(name)
	return findKind(func(k *builtinKind) bool { return slices.Contains(k.abbreviations, name) })
}

// kindByMisspelling returns the built-in kind of which a name is a wrong plural or a typing error, or nil.
func kindByMisspelling(name string) *builtinKind {
	const shortest = 7 // shorter names are too close to other words, as roles is to rules
	if strings.Contains(name, "*") {
		return nil
	}
	name = strings.ToLower(name)
	if k := kindByAbbreviation(strings.TrimSuffix(name, "s")); k != nil {
		return k
	}
	return findKind(func(k *builtinKind) bool { return len(k.plural) >= shortest && isOneTypoApart(name, k.plural) })
}

// isOneTypoApart reports whether two words differ by one letter that is added, left out, changed or swapped with the next.
func isOneTypoApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) == 1
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] && a[2:] == b[2:]
	return swapped || a[1:] == b || a == b[1:] || a[1:] == b[1:]
}
