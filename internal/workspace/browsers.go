package workspace

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"verbot/internal/host/hostpath"
	"verbot/internal/workspace/nss"
	"verbot/vm"
)

// Browsers ignore the system's bundle. Chromium reads NSS's database in the home, and its full builds also read policies,
// which still hold when a test gives the browser another home. Firefox has a database in each profile, and reads policies.
const (
	guestNSS           = "/run/verbot/nssdb"
	guestFirefoxPolicy = "/run/verbot/firefox-policies.json"
	firefoxPolicy      = "/etc/firefox/policies/policies.json"
)

var chromiumPolicyFolders = []string{"/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing"}

// addBrowserFiles adds the files by which browsers trust the workspace's CA.
func (l *layout) addBrowserFiles(trust trustFiles) {
	l.Files = append(l.Files, vm.File{Path: guestNSS + "/cert9.db", Content: trust.nssDatabase})
	addPolicy := func(path string, content []byte) {
		// No file can be added to a folder of the host's that is shared, or that a link in its /etc leads to.
		shared := slices.ContainsFunc(l.Mounts, func(m vm.Mount) bool { return hostpath.Within(path, m.Path) })
		linked := !l.isMachine && hostpath.Real(filepath.Dir(path)) != filepath.Dir(path)
		if !shared && !linked {
			l.Files = append(l.Files, vm.File{Path: path, Content: content})
		}
	}
	for _, dir := range chromiumPolicyFolders {
		addPolicy(dir+"/policies/managed/verbot.json", chromiumPolicies(trust.store))
	}
	var hostPolicies []byte
	info, err := os.Stat(firefoxPolicy)
	if err == nil && !l.isMachine && info.Mode()&0o004 != 0 {
		hostPolicies, _ = os.ReadFile(firefoxPolicy) // Firefox too ignores a file that it cannot read
	}
	addPolicy(firefoxPolicy, firefoxPolicies(hostPolicies))
	l.Files = append(l.Files, vm.File{Path: guestFirefoxPolicy, Content: firefoxPolicies(nil)})
}

func chromiumPolicies(store trustStore) []byte {
	content, _ := json.Marshal(map[string][]string{"CACertificates": {base64.StdEncoding.EncodeToString(store[0])}}) // it has only strings
	return content
}

// firefoxPolicies adds the CA to the host's policies, since Firefox reads only one such file.
func firefoxPolicies(hostPolicies []byte) []byte {
	var document map[string]any
	if json.Unmarshal(hostPolicies, &document) != nil || document == nil {
		document = map[string]any{}
	}
	certificates := childObject(childObject(document, "policies"), "Certificates")
	installed, _ := certificates["Install"].([]any)
	certificates["Install"] = append(installed, guestCA)
	content, _ := json.Marshal(document) // it came from JSON
	return content
}

// childObject returns the JSON object under a key, and puts one there if need be.
func childObject(parent map[string]any, key string) map[string]any {
	child, ok := parent[key].(map[string]any)
	if !ok {
		child = map[string]any{}
		parent[key] = child
	}
	return child
}

// trustCAInNSS has NSS's database in the guest's home load the one with the CA, unless the user has shared their own.
func (s *supervisor) trustCAInNSS() {
	for _, name := range nss.ModuleLists {
		if s.layout.exposes(filepath.Join(s.UserHome, name)) {
			return
		}
	}
	if err := nss.Register(s.guest, guestNSS); err != nil {
		s.user.warnf("Chromium may not trust the workspace's CA: in the workspace, %v; fix or remove that", err)
	}
}
