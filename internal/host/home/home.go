// Package home knows where verbot keeps its files, how it saves them, and how it reads the user's.
package home

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Dirs are verbot's folders. No guest may see them.
type Dirs struct {
	Config, State string
}

// Find returns the folders that VERBOT_HOME or XDG name.
func Find() (Dirs, error) {
	if dir := os.Getenv("VERBOT_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return Dirs{dir, dir}, err
	}
	config, err1 := xdg("XDG_CONFIG_HOME", ".config")
	state, err2 := xdg("XDG_STATE_HOME", ".local/state")
	if err1 != nil || err2 != nil {
		return Dirs{}, errors.New("$HOME is not set; set it, or set VERBOT_HOME to a folder for verbot's files")
	}
	return Dirs{config, state}, nil
}

func xdg(variable, fallback string) (string, error) {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "verbot"), nil
	}
	user, err := os.UserHomeDir()
	return filepath.Join(user, fallback, "verbot"), err
}

// Workspaces returns the folder that has a folder for each workspace.
func (d Dirs) Workspaces() string { return filepath.Join(d.State, "workspaces") }

// Images returns the folder that has a folder for each image of a virtual machine.
func (d Dirs) Images() string { return filepath.Join(d.State, "images") }

// WriteFile replaces a file in one step, with one that only the user can read.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	err = errors.Join(err, f.Close())
	if err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return nil
}

// formatVersion is that of every JSON file that Save writes.
const formatVersion = 1

type envelope[T any] struct {
	V    int `json:"v"`
	Data T   `json:"data"`
}

// Save stores a value as JSON, with the version of its format.
func Save[T any](path string, value T) error {
	data, err := json.MarshalIndent(envelope[T]{formatVersion, value}, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(path, append(data, '\n'))
}

// Load reads what Save stored. A missing file is no error.
func Load[T any](path string) (value T, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, false, nil
	}
	if err != nil {
		return value, false, err
	}
	var e envelope[T]
	err = json.Unmarshal(data, &e)
	switch {
	case e.V > formatVersion:
		return value, false, fmt.Errorf("%s has format %d, and this verbot reads up to %d; upgrade it", path, e.V, formatVersion)
	case err != nil || e.V < 1:
		return value, false, fmt.Errorf("%s is damaged; restore or delete it", path)
	}
	return e.Data, true, nil
}
