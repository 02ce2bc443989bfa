package spec

import (
	"path/filepath"
	"slices"

	"verbot/swap"
)

// A Client is who settings are written for: a guest, or a program that uses verbot proxy.
type Client struct {
	*Config
	// Placeholders has those of the policy's credentials.
	Placeholders *swap.Set
	// ProxyURL is empty for a guest, whose connections are captured.
	ProxyURL string
	// CA is the workspace's certificate authority, in PEM.
	CA []byte
}

// IsGuest reports whether the client runs in a workspace, where none of the user's own settings are in its way.
func (c *Client) IsGuest() bool { return c.ProxyURL == "" }

// A ClientSetting is a file of placeholders, in the form that one family of clients reads.
type ClientSetting struct {
	// Path is the file's place in a guest's home. For verbot proxy, Suffix follows the name of the env file.
	Path, Suffix string
	Content      []byte
	// Variable is set to the file's path, FolderVariable to its folder, and HomeVariable to the folder above that.
	Variable, FolderVariable, HomeVariable string
	// Env has other variables, as NAME=VALUE.
	Env []string
	// Unset names the variables of the user's own shell that would get in the way.
	Unset []string
}

// Variables returns the variables that go with the file, once it is at a path.
func (c ClientSetting) Variables(path string) []string {
	env := slices.Clone(c.Env)
	if c.Variable != "" {
		env = append(env, c.Variable+"="+path)
	}
	if c.FolderVariable != "" {
		env = append(env, c.FolderVariable+"="+filepath.Dir(path))
	}
	if c.HomeVariable != "" {
		env = append(env, c.HomeVariable+"="+filepath.Dir(filepath.Dir(path)))
	}
	return env
}
