package workspace

import (
	"fmt"

	"verbot/protocols/spec"
)

// clientSettings returns the files for the current policy's credentials. proxyURL is empty for a guest.
func (h *host) clientSettings(proxyURL string) (settings []spec.ClientSetting) {
	p := h.current.Load()
	client := &spec.Client{Config: p.Config, Placeholders: p.credentials, ProxyURL: proxyURL, CA: trustStore{h.ca.Certificate()}.pem()}
	for _, protocol := range p.Protocols {
		if protocol.ClientSettings != nil {
			settings = append(settings, protocol.ClientSettings(client)...)
		}
	}
	return append(settings, p.loginSettings(!client.IsGuest())...)
}

// writeClientSettings puts the files into the guest's home, where its tools can change them as they are used to.
func (s *supervisor) writeClientSettings() error {
	for _, c := range s.clientSettings("") {
		if err := s.guest.WriteHome(c.Path, c.Content); err != nil {
			return fmt.Errorf("~/%s could not be written in the workspace's home: %w", c.Path, err)
		}
	}
	return nil
}
