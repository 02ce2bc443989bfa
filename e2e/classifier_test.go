//go:build linux

package e2e

import (
	"github.com/rogpeppe/go-internal/testscript"

	"verbot/internal/testutil/testmodel"
)

// onnxmodel DIR writes a model that takes any text with the word "zebrafish" for an injection.
func onnxModel(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(testmodel.Write(ts.MkAbs(args[0])))
}
