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

	"verbot/internal/text"
)

// These bound the work that a guest's file can cause: what is nested grows with its depth when it is written out.
const (
	maxDepth    = 32
	maxTOMLSize = 256 << 10
)

// A table is a JSON object or a TOML table.
type table = map[string]any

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
	if next, err = d.decode(encoded); err != nil { // for the types that the other two have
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
	if d.isTOML() && len(content) > maxTOMLSize {
		return table{}, fmt.Errorf("it is larger than the limit of %d KiB", maxTOMLSize>>10)
	}
	var settings table
	format := "a JSON object"
	if d.isTOML() {
		format, err = "TOML", toml.Unmarshal([]byte(content), &settings)
	} else if err = json.Unmarshal([]byte(content), new(json.RawMessage)); err == nil {
		decoder := json.NewDecoder(strings.NewReader(content))
		decoder.UseNumber()
		err = decoder.Decode(&settings)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return table{}, fmt.Errorf("line %d is not JSON", 1+strings.Count(content[:max(min(int(syntax.Offset), len(content))-1, 0)], "\n"))
	} else if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return table{}, fmt.Errorf("line %d is not TOML", line)
	} else if err != nil {
		return table{}, errors.New("it is not " + format)
	} else if isDeeper(settings, maxDepth) {
		return table{}, fmt.Errorf("it is nested deeper than the limit of %d levels", maxDepth)
	}
	return orEmpty(settings), nil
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

// commandLines are the lists whose order matters. The others are sets, such as of permissions.
var commandLines = []string{"args", "notify"}

// merge applies to current what has changed from given to next. Where both have changed a value, current's stays.
func merge(given, next, current table) table {
	merged := orEmpty(maps.Clone(current))
	for key, value := range given {
		currentTable, hasTable := current[key].(table)
		switch _, stays := next[key]; {
		case stays:
		case reflect.DeepEqual(value, current[key]):
			delete(merged, key)
		case hasTable:
			put(merged, key, merge(child(given, key), nil, currentTable))
		}
	}
	for key, value := range next {
		nextTable, isTable := value.(table)
		nextList, isList := value.([]any)
		currentTable, hasTable := current[key].(table)
		currentList, hasList := current[key].([]any)
		switch {
		case reflect.DeepEqual(given[key], current[key]):
			merged[key] = value
		case isTable && hasTable:
			merged[key] = merge(child(given, key), nextTable, currentTable)
		case isList && hasList && !slices.Contains(commandLines, key):
			givenList, _ := given[key].([]any)
			merged[key] = append(without(currentList, without(givenList, nextList)), without(without(nextList, givenList), currentList)...)
		}
	}
	return merged
}

func without(list, others []any) []any {
	return slices.DeleteFunc(slices.Clone(list), func(item any) bool {
		return slices.ContainsFunc(others, func(other any) bool { return reflect.DeepEqual(item, other) })
	})
}

func orEmpty(t table) table {
	if t == nil {
		return table{}
	}
	return t
}

// child returns the table under a key, or an empty one that is no part of its parent.
func child(parent table, key string) table {
	t, _ := parent[key].(table)
	return orEmpty(t)
}

// put sets a key, or removes it if the table is empty.
func put(parent table, key string, t table) {
	if parent[key] = t; len(t) == 0 {
		delete(parent, key)
	}
}

func pick(from table, keys ...string) table {
	picked := maps.Clone(from)
	maps.DeleteFunc(picked, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	return picked
}

func drop(from table, keys ...string) {
	for _, key := range keys {
		delete(from, key)
	}
}
