package project

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"verbot/internal/host/hostpath"
)

var gitignoreEscapes = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")

// Exclude has git ignore a file of verbot's, by an entry in its repository's info/exclude. It does nothing where there is
// no repository, or that file cannot be written.
func (p Project) Exclude(path string) {
	list, entry := p.exclusion(path)
	if list == "" {
		return
	}
	_ = os.Mkdir(filepath.Dir(list), 0o755) // most repositories have it
	editExclusions(list, os.O_CREATE, func(old string) string { return strings.ReplaceAll(old, entry, "") + entry })
}

// Unexclude removes the entry that Exclude has written.
func (p Project) Unexclude(path string) {
	if list, entry := p.exclusion(path); list != "" {
		editExclusions(list, 0, func(old string) string { return strings.ReplaceAll(old, entry, "") })
	}
}

// exclusion returns the info/exclude of the repository that a resolved path is in, and the path's entry.
func (p Project) exclusion(path string) (list, entry string) {
	owner := p
	nearest := Find(filepath.Dir(path), "/")
	if nearest.CommonDir != "" && nearest.Root != p.Root {
		owner = nearest
	}
	relative, isInside := strings.CutPrefix(path, owner.Root+"/")
	list = filepath.Join(owner.CommonDir, "info", "exclude")
	if owner.CommonDir == "" || !isInside || hostpath.Real(list) != list { // a guest may have made the link
		return "", ""
	}
	return list, "\n# verbot holds this file's place while a workspace runs\n/" + gitignoreEscapes.Replace(relative) + "\n"
}

func editExclusions(list string, flags int, edit func(string) string) {
	const maxSize = 1 << 20
	file, err := os.OpenFile(list, flags|os.O_RDWR|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return
	}
	old, err := io.ReadAll(io.LimitReader(file, maxSize))
	edited := edit(string(old))
	if err != nil || edited == string(old) {
		return
	}
	if _, err := file.WriteAt([]byte(edited), 0); err == nil {
		_ = file.Truncate(int64(len(edited)))
	}
}
