package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"verbot/internal/host/text"
)

// These bound the work that a guest's file can cause: what is nested grows with its depth when it is written out.
const (
	maxDepth    = 32
	maxTOMLSize = 256 << 10
)

// A document is a file of settings that both the user and the workspace's agent change.
type document struct {
	name string
	// adapt makes the workspace's settings of the user's, which it may change. label names their file.
	adapt func(t *transfer, label string, users table) table
}

func (t *transfer) mergeDocument(d document) error {
	if t.Shows(filepath.Join(t.Home, d.name)) {
		return nil
	}
	given, _ := d.decode([]byte(t.given.Documents[d.name])) // a damaged record is none
	users, err := t.readDocument(d)
	next := d.adapt(t, t.label(d.name), users)
	if err != nil {
		t.warn("%s cannot be read, so the workspace keeps the settings that it has: %v", t.label(d.name), cause(err))
		next = merge(nil, given, next)
	}
	encoded, err := d.encode(next)
	if err != nil {
		return err
	}
	next, err = d.decode(encoded)
	if err != nil { // for the types that the other two have
		return err
	}
	saved, err := t.to.ReadHome(d.name)
	if errors.Is(err, fs.ErrNotExist) {
		given = nil
	} else if err != nil {
		return err
	}
	current, err := d.decode(saved)
	if err != nil {
		return fmt.Errorf("%w; mend or remove it there", err)
	}
	if merged := merge(given, next, current); !reflect.DeepEqual(merged, current) {
		content, err := d.encode(merged)
		if err == nil && d.isTOML() {
			old, _ := text.Decode(saved) // as decode has done
			content = keepComments([]byte(old), content)
		}
		if err == nil {
			err = t.to.WriteHome(d.name, content)
		}
		if err != nil {
			return err
		}
	}
	t.given.Documents[d.name] = string(encoded)
	return nil
}

// readDocument returns the user's settings, which are empty if there are none or they cannot be read.
func (t *transfer) readDocument(d document) (table, error) {
	resolved, err := t.resolve(t.source(d.name))
	var content []byte
	if err == nil {
		content, err = t.read(resolved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return table{}, err
	}
	return d.decode(content)
}

func (d document) isTOML() bool { return path.Ext(d.name) == ".toml" }

// decode returns a table even with an error. That quotes nothing of the file, which may hold secrets.
func (d document) decode(data []byte) (table, error) {
	content, err := text.Decode(data)
	if err != nil || strings.TrimSpace(content) == "" {
		return table{}, err
	}
	parse := parseJSON
	if d.isTOML() {
		parse = parseTOML
	}
	settings, err := parse(content)
	if err != nil {
		return table{}, err
	}
	if isDeeper(settings, maxDepth) {
		return table{}, fmt.Errorf("it is nested deeper than the limit of %d levels", maxDepth)
	}
	return orEmpty(settings), nil
}

func parseJSON(content string) (settings table, err error) {
	// Unlike the decoder, Unmarshal objects to what follows the value.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(content), new(json.RawMessage)))
	if ok {
		at := max(min(int(syntax.Offset), len(content))-1, 0)
		return nil, fmt.Errorf("line %d is not JSON", 1+strings.Count(content[:at], "\n"))
	}
	decoder := json.NewDecoder(strings.NewReader(content))
	decoder.UseNumber()
	if decoder.Decode(&settings) != nil {
		return nil, errors.New("it is not a JSON object")
	}
	return settings, nil
}

func parseTOML(content string) (settings table, err error) {
	if len(content) > maxTOMLSize {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxTOMLSize>>10)
	}
	err = toml.Unmarshal([]byte(content), &settings)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("line %d is not TOML", line)
	} else if err != nil {
		return nil, errors.New("it is not TOML")
	}
	return settings, nil
}

func isDeeper(value any, levels int) bool {
	items, _ := value.([]any)
	if t, ok := value.(table); ok {
		items = slices.Collect(maps.Values(t))
	}
	return levels < 0 || slices.ContainsFunc(items, func(item any) bool { return isDeeper(item, levels-1) })
}

func (d document) encode(settings table) ([]byte, error) {
	if d.isTOML() {
		return toml.Marshal(settings)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(settings)
	return out.Bytes(), err
}
