// Package verbot holds the source of the program that runs inside a virtual machine, so that verbot can build
// it where no checkout is left. It is at the module's root because go:embed cannot reach upwards.
package verbot

import "embed"

// GuestSource is a module in which ./cmd/verbot-guest builds.
//
//go:embed go.mod go.sum cmd/verbot-guest vm/*.go vm/internal internal/host/wire internal/host/hostpath
var GuestSource embed.FS
