package k8s

import (
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"verbot/protocols"
)

// A count is what a body does to spec.replicas.
type count uint8

const (
	untouched count = iota
	cleared         // to its default: one for a workload, and zero for its scale subresource
	positive
	maybeZero
)

// mayScaleToZero reports whether an update or patch could leave a workload with no replicas.
func (b body) mayScaleToZero(t *target) bool {
	var c count
	switch scale := t.subresource == "scale"; {
	case b.empty:
	case b.json == nil && (scale || slices.Contains(replicated, t.kind())):
		c = countOfMessage(b.message)
	case b.mediaType == "application/json-patch+json", b.json.IsArray():
		c = countOfOperations(b.json)
	case hasDirective(b.json, "spec"), hasDirective(b.json.Get("spec"), "replicas"):
		c = maybeZero
	default:
		c = countOfJSON(b.json.Get("spec", "replicas"))
	}
	// Even a patch that leaves the count out can clear it, with a directive or by an apply that gives it up.
	return c == maybeZero || t.subresource == "scale" && c != positive && !b.empty
}

// hasDirective reports whether a strategic merge patch names a field as "$DIRECTIVE/field". The server takes the
// directive off, and may then merge the value as the field's own.
func hasDirective(object protocols.JSON, field string) bool {
	for name := range object.Fields() {
		if strings.HasPrefix(name, "$") && strings.HasSuffix(name, "/"+field) {
			return true
		}
	}
	return false
}

// countOfJSON takes only a plain number for positive: a server rounds others, or cuts them to 32 bits.
func countOfJSON(value protocols.JSON) count {
	switch n, err := strconv.ParseInt(string(value), 10, 32); {
	case value.Absent():
		return cleared
	case err == nil && n > 0:
		return positive
	case value.IsObject(), value.IsArray(), value.IsString() && strings.Trim(value.Text(), "0") != "":
		return cleared // a custom resource's field of that name, and no count
	}
	return maybeZero
}

// countOfOperations reads a JSON Patch (RFC 6902).
func countOfOperations(patch protocols.JSON) count {
	c, field := untouched, []string{"spec", "replicas"}
	for operation := range patch.Items() {
		if c == maybeZero {
			break
		}
		path := strings.Split(operation.Get("path").Text(), "/")[1:] // the server ignores what precedes the first slash
		above := func(path []string) bool { return len(path) <= len(field) && slices.Equal(path, field[:len(path)]) }
		switch op := operation.Get("op").Text(); {
		case op == "test":
		case above(path) && (op == "add" || op == "replace"):
			c = countOfJSON(operation.Get("value").Get(field[len(path):]...))
		case above(path) && op != "remove":
			c = maybeZero // a copy of a value that is not known
		case above(path), op == "move" && above(strings.Split(operation.Get("from").Text(), "/")[1:]):
			c = cleared
		}
	}
	return c
}

func countOfMessage(message []byte) count {
	c := cleared
	spec, valid := embedded(message, 2)
	valid = valid && eachField(spec, 1, func(kind protowire.Type, value []byte) {
		n, _ := protowire.ConsumeVarint(value)
		if kind == protowire.VarintType && int32(n) > 0 {
			c = positive
		} else {
			c = maybeZero
		}
	})
	if !valid {
		return maybeZero
	}
	return c
}
