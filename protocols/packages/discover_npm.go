package packages

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/discovery"
)

func npmrcPath(f *discovery.Finder) string {
	path, _ := filepath.Abs(cmp.Or(os.Getenv("NPM_CONFIG_USERCONFIG"), os.Getenv("npm_config_userconfig"),
		f.Home+"/.npmrc")) // if this fails, so does reading it
	return path
}

func npmSettings(content string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(content) {
		key, value, ok := strings.Cut(strings.TrimSpace(line), "=")
		if ok && !strings.ContainsAny(key, ";#") {
			settings[strings.TrimSpace(key)] = strings.Trim(value, " \t\"'")
		}
	}
	return settings
}

// discoverNPMRegistries offers the logins in the user's .npmrc, and the registries in the project's. Those in the user's come with
// the preset.
func discoverNPMRegistries(f *discovery.Finder) {
	path := npmrcPath(f)
	users := npmSettings(f.UserFile(path))
	projects := npmSettings(f.ProjectFile(f.Project, ".npmrc"))
	registries := slices.Concat(registriesIn(users), registriesIn(projects))
	var forInstalls, others []string
	for _, key := range slices.Sorted(maps.Keys(users)) {
		address, isToken := strings.CutSuffix(key, ":_authToken")
		if isToken && sendsToken(registries, address) {
			forInstalls = append(forInstalls, address)
		} else if isToken {
			others = append(others, address)
		} else if strings.HasSuffix(key, "_auth") || strings.HasSuffix(key, "_password") {
			f.Note("a password in %s is left out; it needs a credential with attach and user=, as in docs/credentials.md",
				f.DisplayPath(path))
		}
	}
	for _, address := range slices.Backward(forInstalls) { // of two that fit a registry, npm takes the longer
		offerNPMLogin(f, path, address, users, "")
	}
	for _, address := range others {
		offerNPMLogin(f, path, address, users, forPublishing)
	}
	if users["cafile"] != "" {
		f.Note("%s has a cafile; if a registry needs it, add it to the policy with set upstream-ca FILE", f.DisplayPath(path))
	}
	for _, key := range slices.Sorted(maps.Keys(projects)) {
		at, ok := discovery.ParseAddress(projects[key])
		if ok && (key == "registry" || strings.HasSuffix(key, ":registry")) {
			f.OfferFromProject("project-npm:"+at.Name(), "A registry in the project's .npmrc, at "+at.Name()+", with no login",
				at.AllowRule(Name))
		}
	}
}

const forPublishing = "no registry= or @scope:registry= line needs this token, so it is probably for publishing; " +
	"tick it only to install private packages"

// registriesIn returns the registries that some settings install from, as //HOST/PATH/. It leaves out npm's own, unless
// a scope is sent there: its public packages need no token, and one that has expired or may only publish breaks them.
func registriesIn(settings map[string]string) (registries []string) {
	for key, value := range settings {
		_, address, _ := strings.Cut(value, ":")
		address = strings.TrimSuffix(address, "/") + "/"
		if strings.HasSuffix(key, ":registry") || key == "registry" && address != "//registry.npmjs.org/" {
			registries = append(registries, address)
		}
	}
	return registries
}

// sendsToken reports whether npm would send the token of an address to one of the registries.
func sendsToken(registries []string, address string) bool {
	prefix := strings.TrimSuffix(address, "/") + "/"
	return slices.ContainsFunc(registries, func(registry string) bool { return strings.HasPrefix(registry, prefix) })
}

// offerNPMLogin takes an address as .npmrc has it: //HOST/PATH/.
func offerNPMLogin(f *discovery.Finder, path, address string, settings map[string]string, caution string) {
	at, ok := discovery.ParseAddress("https:" + address)
	if !ok || at.Trimmed {
		f.Note("a token in %s is left out, since it names no host", f.DisplayPath(path))
		return
	}
	o := discovery.Offer{
		ID: "npmrc:" + at.Name(), About: fmt.Sprintf("The npm registry %s, with the token in %s", at.Name(), f.DisplayPath(path)),
		Ticked: true,
	}
	o.Caution = caution
	if f.HasOffer(o.ID) {
		f.Note("%s has several tokens for %s; the one for %s is left out", f.DisplayPath(path), at.Name(), address)
		return
	}
	name := f.CredentialName("npm-" + at.Name())
	from := ""
	switch variable := discovery.VariableIn(settings[address+":_authToken"]); {
	case variable != "":
		from = "env:" + variable + " optional"
	case at.HasPlainPath() && protocols.IsAlphanumericOr(address, "-_./@:"): // npm itself refuses to print a token
		script := fmt.Sprintf(`s|^[^;#/]*%s:_authToken *= *||p`, strings.ReplaceAll(address, ".", "[.]"))
		from = "cmd:" + f.Word(fmt.Sprintf(`sed -n %s %s | tail -n 1 | tr -d '\42\47'`, text.ShellQuote(script), text.ShellQuote(path)))
	default:
		from = "keyring:" + name
		o.Next = "store its token with verbot keyring set " + name
	}
	o.Lines = []string{fmt.Sprintf("credential %s token hosts=%s attach from=%s", name, at, from), at.AllowRule(Name)}
	f.Offer(o)
}
