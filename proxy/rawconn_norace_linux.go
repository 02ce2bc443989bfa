//go:build !race

package proxy

func raceBeforeCall(uintptr, []byte)         {}
func raceAfterCall(uintptr, uintptr, []byte) {}
