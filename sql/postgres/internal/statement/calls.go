//go:build cgo

package statement

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"

	"verbot/protocols"
	"verbot/sql"
)

func (w *walker) call(n *pg.FuncCall) {
	schema, name := splitName(n.GetFuncname())
	w.recordSessionEffect(name)
	switch {
	case name == "set_config":
		w.setConfig(n.GetArgs())
	case name == "current_setting" && len(n.GetArgs()) > 0:
		setting, _ := w.constant(n.GetArgs()[0])
		w.show(setting)
	case name == "pg_show_all_settings":
		w.anySetting()
	case strings.HasPrefix(name, "table_to_xml") && len(n.GetArgs()) > 0 && plainName().MatchString(w.quoted(n.GetArgs()[0])):
		parts := plainName().FindStringSubmatch(w.quoted(n.GetArgs()[0]))
		w.table("select", read, &pg.RangeVar{Schemaname: parts[1], Relname: parts[2]})
	case name == "ts_rewrite" && len(n.GetArgs()) == 3: // with two, it runs a query
	default:
		if u, judged := functionUse(name); judged {
			w.add(u)
			return
		}
	}
	if isBuiltIn(name) && (schema == "" || schema == "pg_catalog" || schema == "information_schema") {
		return
	}
	u := sql.Use{
		Verb: "call", Effect: write, Schema: schema, Name: name,
		Note: name + "() is not built in, and the statement is not kept read-only, so it may write",
	}
	if !slices.Contains(w.Calls, u) && len(w.Calls) < maxCalls {
		w.Calls = append(w.Calls, u)
	} else if len(w.Calls) == maxCalls {
		w.Calls = append(w.Calls, sql.Use{Verb: "call", Effect: write, Extent: sql.Database})
	}
}

// recordSessionEffect records a function whose effect on the session no rollback undoes.
func (w *walker) recordSessionEffect(name string) {
	switch strings.TrimSuffix(name, "_shared") {
	case "setseed":
		w.Seeds = true
	case "pg_advisory_lock", "pg_try_advisory_lock":
		w.Locks = true
	case "pg_advisory_unlock", "pg_advisory_unlock_all":
		w.Unlocks = name
	}
}

// plainName matches a table's name, as text, that can be read in one way only.
var plainName = protocols.LazyRegexp(`^(?:([a-z_][a-z_0-9]{0,62})\.)?([a-z_][a-z_0-9]{0,62})$`)

// maxCalls is how many functions are named before one use stands for the rest.
const maxCalls = 256

// fields accounts for the server's reading of x.f as f(x).
func (w *walker) fields(fields []*pg.Node) {
	for _, field := range fields {
		name := field.GetString_().GetSval()
		w.recordSessionEffect(name)
		if effects()[name].why != "" {
			u, _ := functionUse(name)
			w.add(u)
		} else if name == "current_setting" {
			w.anySetting()
		}
	}
}

// checkNamedFunction accounts for a function that a definition names. An operator, a cast or a new name could then call it unseen.
func (w *walker) checkNamedFunction(parts []*pg.Node) {
	_, name := splitName(parts)
	_, judged := functionUse(name)
	if judged || name == "set_config" || name == "current_setting" {
		w.addServerWide("alter", unknown, "it could let "+name+"() be called under another name")
	}
}

func (w *walker) option(n *pg.DefElem) {
	if name := n.GetDefname(); name == "program" || name == "filename" {
		w.addServerWide("create", unknown, "with the option "+name+", a foreign table runs a command or reads a file of the server")
	} else if w.root.GetDefineStmt() != nil || w.root.GetAlterOperatorStmt() != nil || w.root.GetCreateRangeStmt() != nil {
		w.checkNamedFunction(n.GetArg().GetTypeName().GetNames())
		w.checkNamedFunction([]*pg.Node{n.GetArg()})
	}
}
