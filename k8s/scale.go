package k8s

import (
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"verbot/protocols"
)

// A replicaChange is what a body does to spec.replicas.
type replicaChange uint8

const (
	replicasUntouched replicaChange = iota
	replicasCleared                 // reset to its default: one for a workload, and zero for its scale subresource
	replicasPositive
	replicasMaybeZero
)

// mayScaleToZero reports whether an update or patch could leave a workload with no replicas.
func (b requestBody) mayScaleToZero(t *requestInfo) bool {
	var c replicaChange
	scale := t.subresource == "scale"
	switch {
	case b.empty:
	case b.json == nil && (scale || slices.Contains(replicatedKinds, t.groupResource())):
		c = replicasInProtobuf(b.protobuf)
	case b.mediaType == "application/json-patch+json", b.json.IsArray():
		c = replicasInJSONPatch(b.json)
	case hasDirective(b.json, "spec"), hasDirective(b.json.Get("spec"), "replicas"):
		c = replicasMaybeZero
	default:
		c = replicasInJSON(b.json.Get("spec", "replicas"))
	}
	// Even a patch that leaves the count out can clear it, with a directive or by an apply that gives it up.
	return c == replicasMaybeZero || t.subresource == "scale" && c != replicasPositive && !b.empty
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

// replicasInJSON counts only a plain integer as positive: a server rounds other numbers, or truncates them to 32 bits.
func replicasInJSON(value protocols.JSON) replicaChange {
	n, err := strconv.ParseInt(string(value), 10, 32)
	switch {
	case value.Absent():
		return replicasCleared
	case err == nil && n > 0:
		return replicasPositive
	case value.IsObject(), value.IsArray(), value.IsString() && strings.Trim(value.Text(), "0") != "":
		return replicasCleared // a custom resource's field of that name, and no count
	}
	return replicasMaybeZero
}

// replicasInJSONPatch reads a JSON Patch (RFC 6902).
func replicasInJSONPatch(patch protocols.JSON) replicaChange {
	c, field := replicasUntouched, []string{"spec", "replicas"}
	for operation := range patch.Items() {
		if c == replicasMaybeZero {
			break
		}
		path := strings.Split(operation.Get("path").Text(), "/")[1:] // the server ignores what precedes the first slash
		containsField := func(path []string) bool { return len(path) <= len(field) && slices.Equal(path, field[:len(path)]) }
		op := operation.Get("op").Text()
		switch {
		case op == "test":
		case containsField(path) && (op == "add" || op == "replace"):
			c = replicasInJSON(operation.Get("value").Get(field[len(path):]...))
		case containsField(path) && op != "remove":
			c = replicasMaybeZero // a copy of a value that is not known
		case containsField(path), op == "move" && containsField(strings.Split(operation.Get("from").Text(), "/")[1:]):
			c = replicasCleared
		}
	}
	return c
}

func replicasInProtobuf(message []byte) replicaChange {
	c := replicasCleared
	spec, valid := embeddedMessage(message, 2)
	valid = valid && eachProtobufField(spec, 1, func(kind protowire.Type, value []byte) {
		n, _ := protowire.ConsumeVarint(value)
		if kind == protowire.VarintType && int32(n) > 0 {
			c = replicasPositive
		} else {
			c = replicasMaybeZero
		}
	})
	if !valid {
		return replicasMaybeZero
	}
	return c
}
