package setup

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/policy"
	"verbot/internal/text"
)

func (s *survey) npmrcPath() string {
	path, _ := filepath.Abs(cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"), s.home+"/.npmrc")) // if this fails, so does reading it
	return path
}

func npmSettings(content string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(content) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.ContainsAny(key, ";#") {
			settings[strings.TrimSpace(key)] = strings.Trim(value, " \t\"'")
		}
	}
	return settings
}

// npmRegistries offers the logins in the user's .npmrc, and the registries in the project's. Those in the user's come with the preset.
func (s *survey) npmRegistries() {
	path := s.npmrcPath()
	users := npmSettings(s.usersFile(path))
	for _, key := range slices.Sorted(maps.Keys(users)) {
		if address, ok := strings.CutSuffix(key, ":_authToken"); ok {
			s.offerNPMLogin(path, address, users)
		} else if strings.HasSuffix(key, "_auth") || strings.HasSuffix(key, "_password") {
			s.note("a password in %s is left out; it needs a credential with attach and user=, as in docs/credentials.md", s.label(path))
		}
	}
	if users["cafile"] != "" {
		s.note("%s has a cafile; if a registry needs it, add it to the policy with set upstream-ca FILE", s.label(path))
	}
	projects := npmSettings(s.projectsFile(s.project.Root, ".npmrc"))
	for _, key := range slices.Sorted(maps.Keys(projects)) {
		if at, ok := placeOf(projects[key]); ok && (key == "registry" || strings.HasSuffix(key, ":registry")) {
			s.offerFromProject("project-npm:"+at.name(), "A registry in the project's .npmrc, at "+at.name()+", with no login", at.allow("packages"))
		}
	}
}

// offerNPMLogin takes an address as .npmrc has it: //HOST/PATH/.
func (s *survey) offerNPMLogin(path, address string, settings map[string]string) {
	at, ok := placeOf("https:" + address)
	if !ok || at.trimmed {
		s.note("a token in %s is left out, since it names no host", s.label(path))
		return
	}
	o := Offer{ID: "npmrc:" + at.name(), About: fmt.Sprintf("The npm registry %s, with the token in %s", at.name(), s.label(path)), Ticked: true}
	if slices.ContainsFunc(s.offers, func(other Offer) bool { return other.ID == o.ID }) {
		s.note("%s has several tokens for %s; only the first is offered", s.label(path), at.name())
		return
	}
	name, from := s.credential("npm-"+at.name()), ""
	switch variable := variableIn(settings[address+":_authToken"]); {
	case variable != "":
		from = "env:" + variable + " optional"
	case at.hasPlainPath() && policy.ConsistsOf(address, "-_./@:"): // npm itself refuses to print a token
		script := fmt.Sprintf(`s|^[^;#/]*%s:_authToken *= *||p`, strings.ReplaceAll(address, ".", "[.]"))
		from = "cmd:" + word(fmt.Sprintf(`sed -n %s %s | tail -n 1 | tr -d '\42\47'`, text.ShellQuote(script), text.ShellQuote(path)))
	default:
		from, o.Next = "keyring:"+name, "store its token with verbot keyring set "+name
	}
	o.Lines = []string{fmt.Sprintf("credential %s token hosts=%s attach from=%s", name, at, from), at.allow("packages")}
	s.offer(o)
}
