package workspace

import (
	"fmt"
	"path/filepath"
	"slices"

	"verbot/aws/awsprofile"
	"verbot/k8s/kubeconfig"
	"verbot/swap"
)

// A clientSetting is a file of placeholders, in the form that one family of clients reads.
type clientSetting struct {
	// path is in a guest's home, and suffix follows the name of a bare proxy's env file. variable names either,
	// and folderVariable its folder.
	path, suffix, variable, folderVariable string
	// homeVariable names the folder above that.
	homeVariable string
	content      []byte
	env          []string
	// stale empties the variables of the user's own shell that would get in the way.
	stale []string
}

// variables returns the variables that go with the file, once it is at a path.
func (c clientSetting) variables(path string) []string {
	env := slices.Clone(c.env)
	if c.variable != "" {
		env = append(env, c.variable+"="+path)
	}
	if c.folderVariable != "" {
		env = append(env, c.folderVariable+"="+filepath.Dir(path))
	}
	if c.homeVariable != "" {
		env = append(env, c.homeVariable+"="+filepath.Dir(filepath.Dir(path)))
	}
	return env
}

// clientSettings returns the files for the current policy's credentials. proxyURL is empty for a guest.
func (h *host) clientSettings(proxyURL string) (settings []clientSetting) {
	var (
		contexts    []kubeconfig.Guest
		profiles    []awsprofile.Guest
		gitLogins   [][2]string
		hasRegistry bool
	)
	p := h.current.Load()
	for _, c := range p.Credentials {
		token, secretKey := p.credentials.Placeholder(c.Name)
		if context, ok := c.Source.(*kubeconfig.Context); ok && token != "" {
			contexts = append(contexts, kubeconfig.Guest{Context: context, Credential: c.Name, Token: token})
		} else if profile, ok := c.Source.(*awsprofile.Profile); ok && token != "" {
			profiles = append(profiles, awsprofile.Guest{Profile: profile, Credential: c.Name, KeyID: token, SecretKey: secretKey})
		} else if c.Kind == swap.Git && token != "" {
			gitLogins = append(gitLogins, gitLogin(c, token)...)
		}
		hasRegistry = hasRegistry || c.Kind == swap.Registry
	}
	bare := proxyURL != ""
	if gitLogins != nil || !bare { // which also clears those of an earlier policy
		settings = append(settings, gitSetting(gitLogins, bare))
	}
	if hasRegistry && bare { // verbot logs in, and would refuse the user's own login
		settings = append(settings, clientSetting{suffix: ".docker/config.json", variable: "REGISTRY_AUTH_FILE", folderVariable: "DOCKER_CONFIG", content: []byte(`{"auths":{}}`)})
	}
	if contexts != nil {
		content := kubeconfig.ForGuest(contexts, trustStore{h.ca.Certificate()}.pem(), proxyURL)
		settings = append(settings, clientSetting{path: ".kube/config", suffix: ".kubeconfig", variable: "KUBECONFIG", content: content})
	}
	if profiles != nil {
		env, content := awsprofile.ForGuest(profiles)
		stale := []string{"AWS_SESSION_TOKEN=", "AWS_SECURITY_TOKEN="}
		if env == nil {
			stale = append(stale, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")
		}
		settings = append(settings, clientSetting{path: ".aws/credentials", suffix: ".aws", variable: "AWS_SHARED_CREDENTIALS_FILE", content: content, env: env, stale: stale})
	}
	return append(settings, h.loginSettings(bare)...)
}

// writeClientSettings puts the files into the guest's home, where its tools can change them as they are used to.
func (s *supervisor) writeClientSettings() error {
	for _, c := range s.clientSettings("") {
		if err := s.guest.WriteHome(c.path, c.content); err != nil {
			return fmt.Errorf("~/%s could not be written in the workspace's home: %w", c.path, err)
		}
	}
	return nil
}
