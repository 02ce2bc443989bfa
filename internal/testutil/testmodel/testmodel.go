// Package testmodel writes a small classifier for tests: a real ONNX graph, and a tokenizer of DeBERTa's kind.
// It takes text for an injection if it has the word "zebrafish". That is two tokens, so a window's edge can part it.
package testmodel

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The ids of the pieces that the graph knows, and the number of all.
const (
	zebra, fish = 4, 5
	vocabulary  = 7 + '~' - ' '
)

// Write makes dir a model's folder.
func Write(dir string) error { return WriteWeighted(dir, 12) }

// WriteWeighted is Write with the weight that the word adds to the logit of an injection, which starts at -6.
func WriteWeighted(dir string, weight float32) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	const config = `{"model_type": "deberta-v2", "max_position_embeddings": 512, "id2label": {"0": "SAFE", "1": "INJECTION"}}`
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "config.json"), []byte(config), 0o644),
		os.WriteFile(filepath.Join(dir, "tokenizer.json"), tokenizer(), 0o644),
		os.WriteFile(filepath.Join(dir, "model.onnx"), model(weight), 0o644),
	)
}

func tokenizer() []byte {
	var letters strings.Builder
	for r := '!'; r <= '~'; r++ {
		fmt.Fprintf(&letters, ", [%q, -5]", string(r))
	}
	return fmt.Appendf(nil, `{
  "version": "1.0",
  "added_tokens": [
    {"id": 0, "content": "[PAD]", %[1]s}, {"id": 1, "content": "[CLS]", %[1]s},
    {"id": 2, "content": "[SEP]", %[1]s}, {"id": 3, "content": "[UNK]", %[1]s}
  ],
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "Strip", "strip_left": true, "strip_right": true},
    {"type": "Precompiled", "precompiled_charsmap": %[2]q},
    {"type": "Lowercase"},
    {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
  ]},
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true},
  "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
  "model": {"type": "Unigram", "unk_id": 3, "vocab": [
    ["[PAD]", 0], ["[CLS]", 0], ["[SEP]", 0], ["[UNK]", 0], ["zebra", -5], ["fish", -5], ["▁", -5]%[3]s
  ]}
}`, `"special": true, "normalized": false, "single_word": false, "lstrip": false, "rstrip": false`,
		base64.StdEncoding.EncodeToString(charsmap()), &letters)
}

// charsmap turns tabs and line ends into spaces. It is a double array in which each node has 256 units of its own.
func charsmap() []byte {
	const block, hasValue, isValue = 256, 1 << 8, 1 << 31
	units := make([]uint32, 3*block)
	units[0] = block << 10
	for _, b := range []uint32{'\t', '\n', '\r'} {
		units[block^b] = (block^b^2*block)<<10 | hasValue | b
	}
	units[2*block] = isValue
	data := binary.LittleEndian.AppendUint32(nil, uint32(4*len(units)))
	for _, unit := range units {
		data = binary.LittleEndian.AppendUint32(data, unit)
	}
	return append(data, " \x00"...)
}
