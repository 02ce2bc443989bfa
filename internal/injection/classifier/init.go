package classifier

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// The helper starts in two steps. The kernel confines one thread at a time, and Go has several from its start,
// so the launcher confines one and makes it the whole process with exec.
const (
	launcherName = "verbot-classifier-launcher"
	helperName   = "verbot-classifier"
)

// Init is called first in main. In the helper process it never returns.
func Init() {
	if len(os.Args) != 3 {
		return
	}
	var err error
	library, model := os.Args[1], os.Args[2]
	switch os.Args[0] {
	case launcherName:
		err = launch(library, model)
	case helperName:
		err = serve(library, model)
	default:
		return
	}
	fmt.Fprintln(os.Stderr, err)
	os.Exit(1)
}

func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // which outlasts an upgrade
	}
	return os.Executable()
}

func launch(library, model string) error {
	self, err := executable()
	if err != nil {
		return err
	}
	// What verbot itself inherited is not marked to be closed.
	dir, err := os.Open(descriptorsDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	open, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, name := range open {
		if fd, err := strconv.Atoi(name); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	runtime.LockOSThread()
	if err := confine(self, library, model); err != nil {
		return fmt.Errorf("its process cannot be confined: %w", err)
	}
	return syscall.Exec(self, []string{helperName, library, model}, nil)
}

func serve(library, model string) error {
	// The input closes however the parent ends, and that is seen even while the runtime is stuck.
	requests := make(chan []int32, 1)
	go func() {
		for {
			ids, err := readList[int32](os.Stdin)
			if err != nil {
				os.Exit(0)
			}
			requests <- ids
		}
	}()
	run, err := load(library, model)
	if err != nil {
		return err
	}
	for {
		logits, err := run(<-requests)
		if err != nil {
			return err
		}
		if err := writeList(os.Stdout, logits); err != nil {
			return err
		}
	}
}
