//go:build linux

package e2e

import "github.com/rogpeppe/go-internal/testscript"

func mcpServer(*testscript.TestScript, bool, []string) {}
