package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"verbot/protocols/discovery"
)

const heading = `# Written by verbot init. Everything is read-only, and no secret is in this file.
# To allow more, change a read-only to ask-before-write or block-destructive. The first rule that fits decides.
# verbot check prints the rules in full, and verbot doctor tries each credential.
default deny
`

// Policy returns the text of a policy with the offers that are ticked.
func Policy(offers []discovery.Offer) string {
	out := heading
	written := []string{}
	for _, o := range offers {
		fresh := slices.DeleteFunc(slices.Clone(o.Lines), func(line string) bool { return slices.Contains(written, line) })
		if !o.Ticked || len(fresh) == 0 {
			continue
		}
		out += "\n# " + o.About + "\n"
		if o.Next != "" {
			out += "# First: " + o.Next + "\n"
		}
		out += strings.Join(fresh, "\n") + "\n"
		written = append(written, fresh...)
	}
	return out
}

// CheckFree says so if something is at a path, before the user is put to the trouble of choosing.
func CheckFree(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return taken(path)
	}
	return nil
}

func taken(path string) error {
	return fmt.Errorf("%s exists, and is left as it is; remove it, name another file with --output, or print the policy with --output -",
		path)
}

// Write makes a new file, and never changes one that exists.
func Write(path, policy string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return taken(path)
	} else if err != nil {
		return fmt.Errorf("the policy cannot be written: %w", err)
	}
	_, err = f.WriteString(policy)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(fmt.Errorf("the policy cannot be written: %w", err), os.Remove(path))
	}
	return nil
}
