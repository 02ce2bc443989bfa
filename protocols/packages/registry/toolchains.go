package registry

import "os"

// nodeMirrorVariables are those of nvm, fnm, n, mise, nodenv and node-gyp.
var nodeMirrorVariables = []string{
	"NVM_NODEJS_ORG_MIRROR", "FNM_NODE_DIST_MIRROR", "N_NODE_MIRROR", "NODE_MIRROR", "MISE_NODE_MIRROR_URL", "NODE_BUILD_MIRROR_URL",
	"NODEJS_ORG_MIRROR",
}

// mirrorsIn returns the mirrors that some variables name, and hands the variables to the guest.
func mirrorsIn(variables ...string) (s Settings) {
	for _, name := range variables {
		if address := s.addURL(os.Getenv(name)); address != "" {
			s.Env = append(s.Env, name+"="+address)
		}
	}
	return s
}

func nodeSettings() Settings {
	s := mirrorsIn(nodeMirrorVariables...)
	s.Public = s.URLs == nil
	return s
}

func rustSettings() Settings {
	s := mirrorsIn("RUSTUP_DIST_SERVER", "RUSTUP_UPDATE_ROOT")
	s.Public = mirrorsIn("RUSTUP_DIST_SERVER").URLs == nil
	return s
}
