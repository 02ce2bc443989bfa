package policy

import (
	"errors"
	"slices"
	"strings"

	"verbot/protocols/spec"
	"verbot/swap"
	"verbot/swap/source"
)

// A protocolStatement is a statement as a protocol sees it. It implements spec.Statement.
type protocolStatement struct {
	parser    *parser
	statement statement
	// descriptions are shown below the statement.
	descriptions []string
}

func (s *protocolStatement) Option(key string) string {
	w, _ := s.statement.option(key)
	return w.text
}

func (s *protocolStatement) Path(name string) string           { return s.statement.absolutePath(name) }
func (s *protocolStatement) Warn(err error)                    { s.parser.warn(s.toProblem(err)) }
func (s *protocolStatement) Describe(text string)              { s.descriptions = append(s.descriptions, text) }
func (s *protocolStatement) AllCredentials() []swap.Credential { return s.parser.allCredentials }
func (s *protocolStatement) InPreset() bool                    { return s.statement.preset != "" }
func (s *protocolStatement) InBaseRules() bool                 { return s.parser.files.inBase }

func (s *protocolStatement) Once(what string) error {
	if again := s.parser.once(what, s.statement.at()); again != nil {
		return again
	}
	return nil
}

func (s *protocolStatement) Source(text string) (from swap.Source, err error) {
	policy := s.parser.policy
	scheme, rest, _ := strings.Cut(text, ":")
	scheme = strings.ToLower(scheme)
	switch {
	case strings.TrimSpace(rest) == "":
	case scheme == "env" && source.IsVariable(rest):
		from = source.Env(rest)
	case scheme == "file":
		from = source.File{Path: s.Path(rest), Host: policy.Host}
		policy.SecretFiles = append(policy.SecretFiles, s.Path(rest))
	case scheme == "cmd":
		from = source.Command{Line: rest, Host: policy.Host}
	case scheme == "keyring":
		from = source.Keyring(rest)
	}
	if from == nil {
		return nil, errors.New(`from= is env:NAME, file:PATH, cmd:"COMMAND" or keyring:NAME; a secret itself never goes in a policy`)
	}
	policy.sources = append(policy.sources, from)
	return from, nil
}

func (s *protocolStatement) PinFile(path, summary string) bool {
	policy := s.parser.policy
	if policy.NoGuest || !s.parser.guestCanWrite(policy, policyFile{path: path}) {
		return false
	}
	i := slices.IndexFunc(policy.files, func(f policyFile) bool { return f.path == path })
	if i < 0 {
		policy.files = append(policy.files, policyFile{path, summary})
	} else if policy.files[i].content != summary {
		policy.files[i].content += summary
	}
	return true
}

// toProblem gives a protocol's error a position: that of the word that it names, or else of the statement.
func (s *protocolStatement) toProblem(err error) *Problem {
	if err == nil {
		return nil
	}
	if located, ok := errors.AsType[*Problem](err); ok {
		return located
	}
	at := s.statement.at()
	if about, ok := errors.AsType[*spec.WordError](err); ok {
		if w, given := s.statement.option(about.Word); given {
			at = w.at
		} else if i := slices.IndexFunc(s.statement.words, func(w word) bool { return w.text == about.Word }); i >= 0 {
			at = s.statement.words[i].at
		}
	}
	return problemAt(at, "%v", err)
}

// emitDescriptions adds the descriptions to what Print shows.
func (s *protocolStatement) emitDescriptions() {
	for _, description := range s.descriptions {
		s.parser.addPrintedLine(s.statement, "#   "+description)
	}
}
