package agent

import (
	"maps"
	"reflect"
	"slices"
)

// A table is a JSON object or a TOML table.
type table = map[string]any

// commandLineKeys are the lists whose order matters. The others are sets, such as of permissions.
var commandLineKeys = []string{"args", "notify"}

// merge is a three-way merge: it applies to current what has changed from given to next. Where both have changed a value, current's
// stays.
func merge(given, next, current table) table {
	merged := orEmpty(maps.Clone(current))
	for key, value := range given {
		currentTable, hasTable := current[key].(table)
		_, stays := next[key]
		switch {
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
		case isList && hasList && !slices.Contains(commandLineKeys, key):
			givenList, _ := given[key].([]any)
			removed := without(givenList, nextList)
			added := without(nextList, givenList)
			merged[key] = append(without(currentList, removed), without(added, currentList)...)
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
	if len(t) == 0 {
		delete(parent, key)
	} else {
		parent[key] = t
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
