package postgres

import "slices"

// pathSettings decide where a name without a schema is looked up, and pathQueries return their values and then the schemas.
var (
	pathSettings = []string{"role", "search_path"}
	pathQueries  = []string{
		"SELECT " + currentSetting(pathSettings[0]),
		"SELECT " + currentSetting(pathSettings[1]),
		"SELECT pg_catalog.unnest(pg_catalog.current_schemas(false))",
	}
)

// loadSearchPath asks the server where names without a schema are looked up.
func (s *session) loadSearchPath() error {
	var statements []string
	if s.pooled && !s.txn.settingsApplied && (s.mode != writesAllowed || s.hasChangedSettings) {
		saved := s.savedSettings()
		for _, name := range inOrder(saved) {
			if slices.Contains(pathSettings, name) || name == "session_authorization" {
				statements = append(statements, setConfig(name, saved[name]))
			}
		}
	}
	rows, err := s.runInternalBatch(slices.Concat(statements, pathQueries)...)
	s.recordSearchPath(rows[min(len(rows), len(statements)):], !s.txn.inBlock)
	return err
}

// recordSearchPath takes the rows of pathQueries. outsideBlock says that they hold for the session.
func (s *session) recordSearchPath(rows []string, outsideBlock bool) {
	if len(rows) < len(pathSettings) {
		s.scope.Path = nil
		return
	}
	if s.pooled && outsideBlock {
		s.update(func() {
			for i, name := range pathSettings {
				s.save(name, []byte(rows[i]))
			}
		})
	}
	s.scope.Path = rows[len(pathSettings):]
	if len(s.scope.Path) == 0 {
		s.scope.Path = []string{"pg_catalog"}
	}
}

// refreshSearchPath reloads the search path if it may have changed. Inside a transaction a query fixes the snapshot,
// so there it does so only once a function has run.
func (s *session) refreshSearchPath() error {
	mayBeWrong := s.pathStale && s.hasTableRules
	if s.txn.inBlock {
		if mayBeWrong && s.txn.called && !s.txn.aborted && s.scope.Path == nil {
			return s.loadSearchPath()
		}
		return nil
	}
	if s.scope.Path != nil && !mayBeWrong {
		return nil
	}
	s.pathStale = false
	return s.loadSearchPath()
}
