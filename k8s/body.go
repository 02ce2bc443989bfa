package k8s

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"verbot/protocols"
)

// maxYAML is the server's own limit on a body. YAML takes many times its size to read.
const maxYAML = 3 << 20

// A body is a request's object or patch, as JSON or as a protobuf message, or else the reason why not.
type body struct {
	empty     bool
	mediaType string
	json      protocols.JSON
	message   []byte
	err       error
}

func readBody(r *protocols.Request) body {
	b := body{err: r.CheckBody()}
	b.mediaType, _, _ = mime.ParseMediaType(cmp.Or(r.Header.Get("Content-Type"), runtime.ContentTypeJSON))
	switch {
	case b.err != nil:
	case len(r.Body) == 0:
		b.empty = true
	case len(r.Header["Content-Type"]) > 1:
		b.err = errors.New("it has two content types")
	default:
		if err := b.parse(r.Body); err != nil {
			b.err = fmt.Errorf("its body cannot be read: %w", err)
		}
	}
	return b
}

func (b *body) parse(data []byte) (err error) {
	switch b.mediaType {
	case runtime.ContentTypeJSON, "application/merge-patch+json", "application/strategic-merge-patch+json", "application/json-patch+json":
		b.json, err = protocols.ParseJSON(data)
		return err
	case runtime.ContentTypeYAML, "application/apply-patch+yaml":
		if len(data) > maxYAML {
			return fmt.Errorf("it is larger than the limit of %d MiB for YAML", maxYAML>>20)
		}
		converted, err := yaml.YAMLToJSONStrict(data)
		if err != nil {
			return errors.New("it is not valid YAML, a name stands twice in it, or it is past the limit on nesting or aliases")
		}
		b.json, err = protocols.ParseJSON(converted)
		return err
	case runtime.ContentTypeProtobuf:
		var envelope runtime.Unknown
		if data, ok := bytes.CutPrefix(data, []byte("k8s\x00")); !ok || envelope.Unmarshal(data) != nil {
			return errors.New("it is not valid protobuf")
		}
		b.message = envelope.Raw
		return nil
	}
	return errors.New("it is not JSON, YAML or protobuf")
}

// name returns the name that an object gives itself, or "".
func (b body) name() string {
	name := b.json.Get("metadata", "name").Text()
	object := new(metav1.PartialObjectMetadata)
	if b.message != nil && object.Unmarshal(b.message) == nil {
		name = object.Name
	}
	if len(content.IsPathSegmentName(name)) > 0 {
		return "" // the server will refuse it
	}
	return name
}

// dryRun returns the dryRun of DeleteOptions, which are the body itself or a part of an Eviction.
func (b body) dryRun(eviction bool) []string {
	options, message := b.json, b.message
	if eviction {
		options = options.Get("deleteOptions")
		message, _ = embedded(message, 2)
	}
	decoded := new(metav1.DeleteOptions)
	if message != nil && decoded.Unmarshal(message) == nil {
		return decoded.DryRun
	}
	var values []string
	if json.Unmarshal(options.Get("dryRun"), &values) != nil {
		return nil
	}
	return values
}

// eachField calls visit with the encoded value of each field of a message that has a number.
func eachField(message []byte, number protowire.Number, visit func(protowire.Type, []byte)) (valid bool) {
	for len(message) > 0 {
		n, kind, size := protowire.ConsumeField(message)
		if size < 0 || !n.IsValid() { // the server's decoder cuts a number to 32 bits
			return false
		}
		if _, _, tag := protowire.ConsumeTag(message); n == number {
			visit(kind, message[tag:size])
		}
		message = message[size:]
	}
	return true
}

// embedded returns the message in a field. One that is given in several pieces is their concatenation.
func embedded(message []byte, number protowire.Number) (inner []byte, valid bool) {
	valid = eachField(message, number, func(kind protowire.Type, value []byte) {
		if piece, _ := protowire.ConsumeBytes(value); kind == protowire.BytesType {
			inner = append(inner, piece...)
		}
	})
	if !valid {
		return nil, false
	}
	return inner, true
}
