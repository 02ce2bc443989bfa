package k8s

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"mime"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"verbot/protocols"
)

// maxYAMLSize is the server's own limit on a body. YAML takes many times its size to read.
const maxYAMLSize = 3 << 20

// A requestBody is a request's object or patch, as JSON or as protobuf. err says why it could not be parsed.
type requestBody struct {
	empty     bool
	mediaType string
	json      protocols.JSON
	protobuf  []byte
	err       error
}

func readBody(r *protocols.Request) requestBody {
	b := requestBody{err: r.CheckBody()}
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

func (b *requestBody) parse(data []byte) (err error) {
	switch b.mediaType {
	case runtime.ContentTypeJSON, "application/merge-patch+json", "application/strategic-merge-patch+json", "application/json-patch+json":
		b.json, err = protocols.ParseJSON(data)
		return err
	case runtime.ContentTypeYAML, "application/apply-patch+yaml":
		if len(data) > maxYAMLSize {
			return fmt.Errorf("it is larger than the limit of %d MiB for YAML", maxYAMLSize>>20)
		}
		converted, err := yaml.YAMLToJSONStrict(data)
		if err != nil {
			return errors.New("it is not valid YAML, a name stands twice in it, or it is past the limit on nesting or aliases")
		}
		b.json, err = protocols.ParseJSON(converted)
		return err
	case runtime.ContentTypeProtobuf:
		var envelope runtime.Unknown
		encoded, ok := bytes.CutPrefix(data, []byte("k8s\x00"))
		if !ok || envelope.Unmarshal(encoded) != nil {
			return errors.New("it is not valid protobuf")
		}
		b.protobuf = envelope.Raw
		return nil
	}
	return errors.New("it is not JSON, YAML or protobuf")
}

// objectName returns the object's metadata.name, or "".
func (b requestBody) objectName() string {
	name := b.json.Get("metadata", "name").Text()
	object := new(metav1.PartialObjectMetadata)
	if b.protobuf != nil && object.Unmarshal(b.protobuf) == nil {
		name = object.Name
	}
	if len(content.IsPathSegmentName(name)) > 0 {
		return "" // the server will refuse it
	}
	return name
}

// dryRun returns the dryRun of DeleteOptions, which are the body itself or a part of an Eviction.
func (b requestBody) dryRun(eviction bool) []string {
	options, message := b.json, b.protobuf
	if eviction {
		options = options.Get("deleteOptions")
		message, _ = embeddedMessage(message, 2)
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
