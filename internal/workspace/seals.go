package workspace

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"verbot/internal/host/hostpath"
	"verbot/internal/host/project"
	"verbot/internal/host/seal"
	"verbot/internal/policy"
	"verbot/vm"
)

// A sealSet holds the seals of the credential files that lie in folders which the guest can write.
type sealSet struct {
	mu     sync.Mutex
	byPath map[string]*seal.Seal
}

// sealFiles seals each of a policy's source files that the guest could otherwise create or replace, and that has no seal yet.
func (s *sealSet) sealFiles(workspace string, proj project.Project, p *policy.Policy, writable []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPath == nil {
		s.byPath = map[string]*seal.Seal{}
	}
	for _, path := range p.SourceFiles() {
		resolved := hostpath.Real(path)
		// A link that leads out of those folders is refused when it is read, and verbot makes no file at its end.
		if s.byPath[path] != nil || !hostpath.Within(resolved, writable...) {
			continue
		}
		placed, err := p.Host.Seals.Place(workspace, path, resolved)
		if placed != nil {
			s.byPath[path] = placed
			if placed.IsStub() {
				proj.Exclude(resolved)
			}
		}
		if err != nil {
			return fmt.Errorf("%s cannot be protected: %w", path, err)
		}
	}
	return nil
}

// removeAll is called once the guest has ended.
func (s *sealSet) removeAll(proj project.Project) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(s.byPath))) {
		placed := s.byPath[path]
		err = errors.Join(err, placed.Remove())
		if info, err := os.Lstat(placed.Resolved()); err != nil || info.Size() > 0 { // else another workspace needs the empty file
			proj.Unexclude(placed.Resolved())
		}
	}
	s.byPath = nil
	return err
}

// guardInputs keeps the guest from changing what the host reads or runs for a policy, and the links on the way there.
func (l *layout) guardInputs(p *policy.Policy, restrict func(path string, access vm.Access)) {
	inputs := p.SourceFiles()
	model := p.Injection.Model
	if p.Injection.Mode != "" && model != "" && model != policy.NoModel {
		inputs = append(inputs, model)
	}
	for _, path := range inputs {
		resolved, links := hostpath.Follow(path)
		for _, link := range links {
			if hostpath.Within(link.Path, l.writable...) {
				restrict(link.Path, vm.ReadOnly)
			}
		}
		if hostpath.Within(resolved, l.writable...) {
			restrict(resolved, vm.ReadOnly)
		}
	}
}
