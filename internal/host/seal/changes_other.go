//go:build !linux

package seal

// A changeQueue stays empty here, so a rotated file is refused like any other new one.
type changeQueue struct{}

func watchChanges(string) *changeQueue { return nil }

func (*changeQueue) drain() []change { return nil }

func (*changeQueue) close() {}
