//go:build cgo

package classifier

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	// It asks for version 22 of the C API, which every later runtime serves too. A newer one would shut those out.
	ort "github.com/yalue/onnxruntime_go"
)

const hasCgo = true

// inputs say what each input of a model holds for a token.
var inputs = map[string]func(id int32) int64{
	"input_ids":      func(id int32) int64 { return int64(id) },
	"attention_mask": func(int32) int64 { return 1 },
	"token_type_ids": func(int32) int64 { return 0 },
}

type session struct {
	*ort.DynamicAdvancedSession
	inputs []string
}

// load returns the function from token ids to logits. What it allocates lasts as long as the process.
func load(library, model string) (func([]int32) ([]float32, error), error) {
	ort.SetSharedLibraryPath(library)
	if err := ort.InitializeEnvironment(ort.WithLogLevelFatal()); err != nil {
		return nil, fmt.Errorf("%s cannot be loaded: %w; %s", library, err, howToInstall)
	}
	options, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	// The model is loaded twice, the first time only for its names.
	err = errors.Join(ort.DisableTelemetry(), options.SetIntraOpNumThreads(min(runtime.GOMAXPROCS(0), 4)),
		options.AddSessionConfigEntry("session.intra_op.allow_spinning", "0"),
		options.SetGraphOptimizationLevel(ort.GraphOptimizationLevelDisableAll))
	if err != nil {
		return nil, err
	}
	modelInputs, modelOutputs, err := ort.GetInputOutputInfoWithOptions(model, options)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be loaded, and may have to be downloaded again: %w", modelFile, err)
	}
	var s session
	for _, input := range modelInputs {
		if inputs[input.Name] == nil || input.DataType != ort.TensorElementDataTypeInt64 {
			return nil, fmt.Errorf("its input %q is not input_ids, attention_mask or token_type_ids in int64", input.Name)
		}
		s.inputs = append(s.inputs, input.Name)
	}
	if !slices.Contains(s.inputs, "input_ids") || len(modelOutputs) == 0 {
		return nil, errors.New("it is no classifier of text: it has no input_ids, or no output")
	}
	output := modelOutputs[max(0, slices.IndexFunc(modelOutputs, func(o ort.InputOutputInfo) bool { return o.Name == "logits" }))]
	if err := options.SetGraphOptimizationLevel(ort.GraphOptimizationLevelEnableAll); err != nil {
		return nil, err
	}
	s.DynamicAdvancedSession, err = ort.NewDynamicAdvancedSession(model, s.inputs, []string{output.Name}, options)
	return s.logits, err
}

func (s session) logits(ids []int32) (logits []float32, err error) {
	in := make([]ort.Value, 0, len(s.inputs))
	out := make([]ort.Value, 1)
	defer func() {
		for _, value := range slices.Concat(in, out) {
			if value != nil {
				err = errors.Join(err, value.Destroy())
			}
		}
	}()
	for _, name := range s.inputs {
		row := make([]int64, len(ids))
		for i, id := range ids {
			row[i] = inputs[name](id)
		}
		tensor, err := ort.NewTensor(ort.NewShape(1, int64(len(row))), row)
		if err != nil {
			return nil, err
		}
		in = append(in, tensor)
	}
	if err := s.Run(in, out); err != nil {
		return nil, err
	}
	tensor, ok := out[0].(*ort.Tensor[float32])
	if !ok || len(tensor.GetShape()) != 2 || tensor.GetShape()[0] != 1 {
		return nil, errors.New("its output is not one row of float32 scores")
	}
	return slices.Clone(tensor.GetData()), nil
}
