package postgres

import (
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"verbot/protocols"
	"verbot/sql/postgres/internal/statement"
)

// maxSettings bounds those that are kept for a guest behind a pooler.
const maxSettings = 1000

// isReadFirst reports whether the server uses a setting to read a message, so that no statement in that message can apply it.
// Poolers keep these for each client.
func isReadFirst(name string) bool {
	return name == "client_encoding" || name == "standard_conforming_strings"
}

func (s *serverSide) savedSetting(name string) (value string, saved bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	value, saved = s.saved[name]
	return value, saved
}

func (s *serverSide) savedSettings() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.saved)
}

// hasChangedPathOrRole reports whether the guest's search path or role differs from the one that it had at login.
func (s *sender) hasChangedPathOrRole() bool {
	for name, value := range s.savedSettings() {
		if statement.AffectsSearchPath(name) && value != s.atLogin[name] {
			return true
		}
	}
	return false
}

// inOrder returns the names of settings in the order in which they are applied. Setting session_authorization resets the role.
func inOrder(settings map[string]string) []string {
	names := slices.Sorted(maps.Keys(settings))
	if at := slices.Index(names, "session_authorization"); at >= 0 {
		return slices.Concat(names[at:at+1], names[:at], names[at+1:])
	}
	return names
}

// applySettings gives the transaction the guest's settings, and the search path and role that its names are judged by.
func (sc *script) applySettings() {
	if sc.txn.settingsApplied {
		return
	}
	if sc.saves {
		sc.err = refusalError("behind a connection pooler, what follows a transaction that changes a setting needs a message of its own")
	}
	sc.txn.settingsApplied = true
	saved := sc.session.savedSettings()
	for _, name := range inOrder(saved) {
		switch {
		case slices.Contains(sc.released, name):
		case sc.txn.inBlock || sc.txn.wrapped || sc.message == msgQuery:
			sc.add(setLocal(name, saved[name]))
		default: // where SET LOCAL would put a warning in the server's log
			sc.add(setConfig(name, saved[name]))
		}
	}
}

// A changedSetting is one that the guest has changed for the session, in the current transaction.
type changedSetting struct {
	statement.Setting
	// sessionValue is set once SET LOCAL has hidden that change. handleRow fills it in with the value from before.
	sessionValue *[]byte
}

// A savepoint has the settings that had been changed when the guest made it.
type savepoint struct {
	name    string
	changed []changedSetting
}

// trackSavepoints forgets the changes to settings that a rollback to a savepoint undoes.
func (sc *script) trackSavepoints(st *statement.Statement) {
	txn := &sc.txn
	if st.Savepoint == "" {
		return
	}
	if st.Control == statement.Adjust && !st.Releases {
		txn.savepoints = append(slices.Clip(txn.savepoints), savepoint{st.Savepoint, txn.changed})
		return
	}
	for i, sp := range slices.Backward(txn.savepoints) {
		switch {
		case sp.name != st.Savepoint:
			continue
		case st.Releases:
			txn.savepoints = txn.savepoints[:i]
		default:
			txn.savepoints = txn.savepoints[:i+1]
			txn.changed = sp.changed
		}
		return
	}
}

// readBeforeLocalChange reads the values for the session that SET LOCAL is about to hide until the transaction has ended.
func (sc *script) readBeforeLocalChange(names []string) {
	for i, setting := range sc.txn.changed {
		if setting.sessionValue != nil || !slices.Contains(names, setting.Name) {
			continue
		}
		value := new([]byte)
		sc.txn.changed = slices.Clone(sc.txn.changed)
		sc.txn.changed[i].sessionValue = value
		sc.add("SELECT " + currentSetting(setting.Name))
		sc.parts[len(sc.parts)-1].step.result = value
	}
}

// recordSettings adds to the transaction the settings that a statement changes for the session.
func (sc *script) recordSettings(st *statement.Statement, p *statementPlan) {
	if p.sets == nil && !st.ResetsAll {
		return
	}
	changed := slices.Clone(sc.txn.changed)
	record := func(setting statement.Setting) {
		changed = slices.DeleteFunc(changed, func(c changedSetting) bool { return c.Name == setting.Name })
		changed = append(changed, changedSetting{Setting: setting})
	}
	saved := sc.session.savedSettings()
	if st.ResetsAll {
		for name := range saved {
			record(statement.Setting{Name: name})
		}
		for _, setting := range sc.txn.changed {
			if setting.sessionValue != nil {
				record(setting.Setting)
			}
		}
	}
	for _, setting := range p.sets {
		// The server cannot show a seed, and the transaction's own characteristics end with it.
		if setting.Name != "seed" && (!strings.HasPrefix(setting.Name, "transaction_") || setting.Name == "transaction_timeout") {
			record(setting)
		}
	}
	for _, setting := range changed {
		saved[setting.Name] = ""
	}
	if len(saved) > maxSettings {
		sc.err = refusalError(fmt.Sprintf("behind a connection pooler, a connection may change %d settings", maxSettings))
	}
	sc.txn.changed = changed
}

// releaseSettings leaves to the server the settings that a guest changes whose session is not contained.
func (sc *script) releaseSettings(st *statement.Statement, p *statementPlan) {
	for _, setting := range p.sets {
		sc.released = append(sc.released, setting.Name)
	}
	if st.ResetsAll {
		sc.released = slices.AppendSeq(sc.released, maps.Keys(sc.session.savedSettings()))
	}
}

// saveSettings reads back what the guest has set, as savepoints have left it, and keeps a commit from leaving it on the backend.
func (sc *script) saveSettings() {
	var settings []changedSetting
	var columns []string
	for _, setting := range sc.txn.changed {
		if !isReadFirst(setting.Name) {
			settings = append(settings, setting)
			columns = append(columns, currentSetting(setting.Name))
		}
	}
	if settings == nil {
		return
	}
	if sc.txn.hasEffects {
		sc.runDeferredTriggers() // while they still see the settings
	}
	sc.saves = true
	sc.add("SELECT " + strings.Join(columns, ", "))
	sc.parts[len(sc.parts)-1].step.saves = settings
	if sc.txn.hasEffects {
		for _, setting := range settings {
			sc.add("RESET " + quoteName(setting.Name))
		}
	}
}

// keepEncoding sets again, for the session, what the guest has set of how its text is read.
func (sc *script) keepEncoding(changed []changedSetting) {
	for _, setting := range changed {
		switch {
		case !isReadFirst(setting.Name), setting.Value == "?":
		case setting.Value == "":
			sc.add("RESET " + setting.Name)
		default:
			sc.add("SET " + setting.Name + " = " + quoteText(setting.Value))
		}
	}
}

// save keeps a value that currentSetting has read, and returns the reports that the server would have sent of it.
// The caller holds mu.
func (s *serverSide) save(name string, encoded []byte) (reports []pgproto3.Message) {
	value, err := hex.DecodeString(string(encoded))
	if encoded == nil || err != nil { // this server has no such setting
		return nil
	}
	s.saved[name] = string(value)
	for reported := range s.settings {
		if strings.EqualFold(reported, name) {
			reports = append(reports, &pgproto3.ParameterStatus{Name: reported, Value: string(value)})
		}
	}
	return reports
}

// currentSetting returns an expression for a setting's value, in hexadecimal so that no client encoding changes it.
func currentSetting(name string) string {
	value := "pg_catalog.current_setting(" + quoteText(name) + ", true)"
	return "pg_catalog.encode(pg_catalog.convert_to(" + value + ", pg_catalog.getdatabaseencoding()), 'hex')"
}

// listItem matches a name in a list, in quotes or not.
var listItem = protocols.LazyRegexp(`"(?:[^"]|"")*"|[^,\s]+`)

// setLocal returns the statement that gives a setting a value for this transaction. Unlike a call of set_config, it takes
// no snapshot, so that the guest can still choose the isolation level.
func setLocal(name, value string) string {
	values := []string{quoteText(value)}
	isList := name == "search_path" || name == "temp_tablespaces" // SET takes each of its strings for one name
	items := listItem().FindAllString(value, -1)
	if isList && items != nil {
		values = values[:0]
		for _, item := range items {
			values = append(values, quoteText(unquoteName(item)))
		}
	}
	return "SET LOCAL " + quoteName(name) + " = " + strings.Join(values, ", ")
}

func setConfig(name, value string) string {
	return "SELECT pg_catalog.set_config(" + quoteText(name) + ", " + quoteText(value) + ", true)"
}
