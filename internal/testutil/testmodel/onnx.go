package testmodel

import (
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers in this file are those of onnx.proto.
const float32Type, int64Type = 1, 7

// model returns a graph that looks for one token right after another. Like a real one, it has 512 positions.
func model(weight float32) []byte {
	oneHot := func(id int) []float32 {
		row := make([]float32, vocabulary)
		row[id] = 1
		return row
	}
	graph := slices.Concat(
		field(2, "zebrafish"),
		field(11, value("input_ids", int64Type, "batch", "tokens")),
		field(11, value("attention_mask", int64Type, "batch", "tokens")),
		field(11, value("token_type_ids", int64Type, "batch", "tokens")),
		field(12, value("logits", float32Type, "batch", "labels")),
		floats("is_zebra", oneHot(zebra), vocabulary),
		floats("is_fish", oneHot(fish), vocabulary),
		floats("positions", make([]float32, 512), 512),
		floats("weights", []float32{0, weight}, 1, 2),
		floats("bias", []float32{0, -6}, 2),
		integer("zero", 0), integer("one", 1), integer("last", -1), integer("end", math.MaxInt64),
		node("zebras", "Gather", "is_zebra", "input_ids"),
		node("fishes", "Gather", "is_fish", "input_ids"),
		node("left", "Slice", "zebras", "zero", "last", "one"),
		node("right", "Slice", "fishes", "one", "end", "one"),
		node("pairs", "Mul", "left", "right"),
		node("found", "ReduceMax", "pairs"),
		node("length", "ReduceSum", "attention_mask"),
		node("final", "Add", "length", "last"),
		node("position", "Gather", "positions", "final"),
		node("hidden", "Add", "found", "position"),
		node("logits", "Gemm", "hidden", "weights", "bias"),
	)
	const irVersion, opset = 8, 13
	return slices.Concat(number(1, irVersion), field(7, graph), field(8, number(2, opset)))
}

func node(output, operator string, inputs ...string) []byte {
	message := slices.Concat(field(2, output), field(4, operator))
	for _, input := range inputs {
		message = append(message, field(1, input)...)
	}
	return field(1, message)
}

func value(name string, element int64, dimensions ...string) []byte {
	var shape []byte
	for _, dimension := range dimensions {
		shape = append(shape, field(1, field(2, dimension))...)
	}
	return slices.Concat(field(1, name), field(2, field(1, slices.Concat(number(1, element), field(2, shape)))))
}

func floats(name string, values []float32, dimensions ...int64) []byte {
	var shape, raw []byte
	for _, dimension := range dimensions {
		shape = append(shape, number(1, dimension)...)
	}
	for _, v := range values {
		raw = protowire.AppendFixed32(raw, math.Float32bits(v))
	}
	return field(5, slices.Concat(shape, number(2, float32Type), field(8, name), field(9, raw)))
}

func integer(name string, v int64) []byte {
	return field(5, slices.Concat(number(1, 1), number(2, int64Type), field(8, name), field(9, protowire.AppendFixed64(nil, uint64(v)))))
}

func field[T string | []byte](n protowire.Number, content T) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), []byte(content))
}

func number(n protowire.Number, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.VarintType), uint64(v))
}
