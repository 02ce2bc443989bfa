package policy

import (
	"strings"
	"testing"
)

func TestAnAskThatOpensADatabaseIsAWarning(t *testing.T) {
	for content, warns := range map[string]bool{
		"ask postgres db.test drop\ndeny web * DELETE\ndefault allow":                                   true,
		"ask postgres *:6543 write,destructive\nallow web db.test read-only\ndefault allow":             true,
		"ask postgres 192.0.2.0/24 on prod/**\ndeny web * DELETE\nallow *":                              true,
		"deny postgres db.test drop\ndeny web * DELETE\ndefault allow":                                  false, // it stays refused
		"ask postgres db.test drop\ndefault allow":                                                      false, // it passed before, too
		"ask postgres db.test drop\ndeny web * DELETE\ndefault deny":                                    false,
		"ask postgres db.test\ndeny web * DELETE\ndefault allow":                                        false,
		"ask postgres db.test drop\nallow postgres db.test read-only\ndeny web * DELETE\ndefault allow": false,
	} {
		p, err := loader(t, content).Load()
		if err != nil {
			t.Fatal(err)
		}
		got := len(p.Warnings) == 1 && strings.Contains(p.Warnings[0].Error(), "p.rules:1:1: this rule opens more")
		if got != warns {
			t.Errorf("%q: got %v", content, p.Warnings)
		}
	}
}
