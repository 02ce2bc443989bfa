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
	// adapt turns the user's settings into the workspace's, and may modify its argument. label names the user's file.
	adapt func(t *settingsCopier, label string, userSettings table) table
}

func (t *settingsCopier) mergeDocument(d document) error {
	if t.Exposes(filepath.Join(t.Home, d.name)) {
		return nil
	}
	given, _ := d.decode([]byte(t.record.Documents[d.name])) // a damaged record is none
	userSettings, err := t.readDocument(d)
	next := d.adapt(t, t.label(d.name), userSettings)
	if err != nil {
		t.warn("%s cannot be read, so the workspace keeps the settings that it has: %v", t.label(d.name), withoutPath(err))
		next = merge(nil, given, next)
	}
	encoded, err := d.encode(next)
	if err != nil {
		return err
	}
	next, err = d.decode(encoded) // so that its values have the same types as those it is compared with
	if err != nil {
		return err
	}
	saved, err := t.guestHome.ReadHome(d.name)
	if errors.Is(err, fs.ErrNotExist) {
		given = nil
	} else if err != nil {
		return err
	}
	current, err := d.decode(saved)
	if err != nil {
		return fmt.Errorf("%w; fix or remove it there", err)
	}
	if merged := merge(given, next, current); !reflect.DeepEqual(merged, current) {
		content, err := d.encode(merged)
		if err == nil && d.isTOML() {
			old, _ := text.Decode(saved) // as decode has done
			content = keepComments([]byte(old), content)
		}
		if err == nil {
			err = t.guestHome.WriteHome(d.name, content)
		}
		if err != nil {
			return err
		}
	}
	t.record.Documents[d.name] = string(encoded)
	return nil
}

// readDocument returns the user's settings, which are empty if there are none or they cannot be read.
func (t *settingsCopier) readDocument(d document) (table, error) {
	resolved, err := t.resolve(t.hostPath(d.name))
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

// decode returns a table even with an error. The error quotes nothing from the file, which may hold secrets.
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
	if exceedsDepth(settings, maxDepth) {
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

func exceedsDepth(value any, levels int) bool {
	items, _ := value.([]any)
	if t, ok := value.(table); ok {
		items = slices.Collect(maps.Values(t))
	}
	return levels < 0 || slices.ContainsFunc(items, func(item any) bool { return exceedsDepth(item, levels-1) })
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
