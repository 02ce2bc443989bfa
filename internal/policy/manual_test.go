package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"verbot/internal/builtin"
	"verbot/internal/testutil/testmanual"
	"verbot/protocols/spec"
)

func TestTheManualsPoliciesLoad(t *testing.T) {
	// A new user's home has none of the logins and tools that the examples name. No other warning is in order.
	absent := regexp.MustCompile(`is left out, since|will not work|preset allows nothing`)
	for _, name := range []string{"HOME", "PATH"} {
		t.Setenv(name, t.TempDir())
	}
	for _, name := range []string{"KUBECONFIG", "DATABASE_URL", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_ENDPOINT_URL"} {
		t.Setenv(name, "")
	}
	var policies []testmanual.Part
	for _, page := range testmanual.Pages(t, "../..") {
		policies = append(policies, page.Policies()...)
	}
	if len(policies) < 20 {
		t.Errorf("only %d policies were found", len(policies))
	}
	for _, block := range policies {
		p, err := loader(t, block.Text).Load()
		if err != nil {
			t.Errorf("%s: %v", block.At, err)
			continue
		}
		for _, warning := range p.Warnings {
			if !absent.MatchString(warning.Error()) {
				t.Errorf("%s: %v", block.At, warning)
			}
		}
	}
}

func TestTheManualHasEveryWord(t *testing.T) {
	// firstWords has, by page, how each piece of code in a table starts.
	firstWords, everywhere := map[string][]string{}, []string{}
	for _, page := range testmanual.Pages(t, "../..") {
		rows := slices.DeleteFunc(slices.Clone(page.Prose), func(line testmanual.Part) bool { return !strings.HasPrefix(line.Text, "|") })
		for _, code := range (testmanual.Page{Prose: rows}).CodeSpans() {
			word, _, _ := strings.Cut(code.Text, " ")
			firstWords[page.Name] = append(firstWords[page.Name], word)
		}
		for _, code := range page.CodeSpans() {
			everywhere = append(everywhere, strings.FieldsFunc(code.Text, func(r rune) bool { return strings.ContainsRune(" =[]", r) })...)
		}
	}
	want := func(where string, has, words []string) {
		t.Helper()
		for _, word := range words {
			if !slices.Contains(has, word) {
				t.Errorf("%q is missing from %s", word, where)
			}
		}
	}
	words, kinds := slices.Collect(maps.Keys(settings)), []spec.CredentialKind{tokenKind, new(oauthParser).kind()}
	for _, protocol := range builtin.Protocols {
		words, kinds = append(words, protocol.Name), append(kinds, protocol.Credentials...)
		for _, setting := range protocol.Settings {
			words = append(words, setting.Key)
		}
	}
	want("the tables of docs/policy.md", firstWords["docs/policy.md"], append(words, presetNames(builtin.Protocols)...))
	for _, kind := range kinds {
		want("the tables of docs/credentials.md", firstWords["docs/credentials.md"], []string{kind.Name})
		want("the manual, as an option of "+kind.Name, everywhere, kind.Options)
	}
}
