// Verbot-guest is the first process of a workspace's virtual machine. verbot puts it there; it has no use elsewhere.
package main

import (
	"fmt"
	"os"

	"verbot/vm"
)

func main() {
	vm.Init()
	vm.RunAgent()
	fmt.Fprintf(os.Stderr, "verbot-guest (%s) runs only as the first process of a virtual machine; see verbot run --vm\n", vm.Protocol)
	os.Exit(2)
}
