package k8s

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// eachProtobufField calls visit with the encoded value of each occurrence of a field in a message.
func eachProtobufField(message []byte, number protowire.Number, visit func(protowire.Type, []byte)) (valid bool) {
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

// embeddedMessage returns the message in a field. If the field occurs several times, the pieces are concatenated.
func embeddedMessage(message []byte, number protowire.Number) (inner []byte, valid bool) {
	valid = eachProtobufField(message, number, func(kind protowire.Type, value []byte) {
		if piece, _ := protowire.ConsumeBytes(value); kind == protowire.BytesType {
			inner = append(inner, piece...)
		}
	})
	if !valid {
		return nil, false
	}
	return inner, true
}
