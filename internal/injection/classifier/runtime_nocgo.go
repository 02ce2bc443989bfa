//go:build !cgo

package classifier

const hasCgo = false

func load(_, _ string) (func([]int32) ([]float32, error), error) { return nil, errNoRuntime }
