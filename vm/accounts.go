package vm

import (
	"fmt"
	"io/fs"
	"strings"
)

// addHostAccounts appends the host's users and groups to the guest's passwd and group files. Only their names and
// ids are taken: no password, full name, home or list of members.
func addHostAccounts(host fs.FS, passwd, group string) (string, string) {
	for _, fields := range missingAccounts(host, "etc/passwd", passwd) {
		if fields[0] == "_apt" { // apt would try to download as that user, and fail. Without it, apt stays root.
			continue
		}
		passwd += fmt.Sprintf("%s:x:%s:%s::/nonexistent:/bin/false\n", fields[0], fields[2], fields[3])
	}
	for _, fields := range missingAccounts(host, "etc/group", group) {
		group += fmt.Sprintf("%s:x:%s:\n", fields[0], fields[2])
	}
	return passwd, group
}

// missingAccounts returns the fields of each entry in the host's file whose name the guest's file lacks.
func missingAccounts(host fs.FS, path, guestFile string) [][]string {
	content, _ := fs.ReadFile(host, path) // a container may have no such file
	var missing [][]string
	for line := range strings.Lines(string(content)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) < 4 || fields[2] == "" || strings.HasPrefix(fields[0], "#") {
			continue
		}
		if !strings.Contains("\n"+guestFile, "\n"+fields[0]+":") {
			missing = append(missing, fields)
		}
	}
	return missing
}
