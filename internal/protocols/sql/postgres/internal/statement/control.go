//go:build cgo

package statement

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"

	"verbot/internal/protocols/sql"
)

// control accounts for a statement about the session, and reports whether it is one.
func (w *walker) control(node proto.Message) bool {
	handshake := func(verb string) { w.add(sql.Use{Verb: verb, Effect: read, Extent: sql.Handshake}) }
	switch n := node.(type) {
	case *pg.TransactionStmt:
		w.transaction(n)
	case *pg.VariableSetStmt:
		w.set(n)
	case *pg.VariableShowStmt:
		w.session("show")
		w.show(n.GetName())
	case *pg.PrepareStmt:
		w.Prepares = n.GetName()
	case *pg.ExecuteStmt:
		handshake("execute")
		if !w.planned {
			w.Executes = append(w.Executes, n.GetName())
		}
	case *pg.DeallocateStmt:
		handshake("prepare")
		w.Deallocates = n.GetName()
	case *pg.FetchStmt:
		handshake("fetch")
		w.Fetches = n.GetPortalname()
	case *pg.ClosePortalStmt:
		handshake("fetch")
	case *pg.DiscardStmt:
		handshake("set")
		w.Renews, w.SetsPath, w.SetsEncoding = true, true, true
	case *pg.ConstraintsSetStmt:
		handshake("set")
		for _, constraint := range n.GetConstraints() {
			w.targets[constraint.GetRangeVar()] = true
		}
	case *pg.ListenStmt, *pg.UnlistenStmt:
		w.session("listen")
	case *pg.NotifyStmt:
		w.add(sql.Use{Verb: "notify", Effect: write})
	default:
		return false
	}
	return true
}

func (w *walker) transaction(n *pg.TransactionStmt) {
	u := sql.Use{Verb: "begin", Effect: read, Extent: sql.Handshake}
	kind := n.GetKind()
	w.Steers = true
	w.Begins = kind == pg.TransactionStmtKind_TRANS_STMT_BEGIN || kind == pg.TransactionStmtKind_TRANS_STMT_START
	w.Ends = kind == pg.TransactionStmtKind_TRANS_STMT_COMMIT || kind == pg.TransactionStmtKind_TRANS_STMT_ROLLBACK || kind == pg.TransactionStmtKind_TRANS_STMT_PREPARE
	switch kind {
	case pg.TransactionStmtKind_TRANS_STMT_BEGIN, pg.TransactionStmtKind_TRANS_STMT_START, pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		w.characteristics(n.GetOptions())
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT, pg.TransactionStmtKind_TRANS_STMT_RELEASE:
		u.Verb, w.Renews = "commit", true
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK, pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		u.Verb, w.Renews = "rollback", true
	case pg.TransactionStmtKind_TRANS_STMT_PREPARE:
		u, w.Renews = sql.Use{Verb: "prepare", Effect: write, Unusual: true, Note: "a prepared transaction outlasts the session"}, true
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT_PREPARED:
		u = sql.Use{Verb: "commit", Effect: write, Unusual: true, Extent: sql.Database}
	default:
		u = sql.Use{Verb: "rollback", Effect: destructive, Unusual: true, Extent: sql.Database, Note: "it discards what another session has prepared"}
	}
	w.add(u)
}

func (w *walker) characteristics(options []*pg.Node) {
	for _, option := range options {
		if name := option.GetDefElem().GetDefname(); name == "transaction_read_only" {
			value, _ := w.constant(option.GetDefElem().GetArg())
			w.assign(name, value)
		}
	}
}

func (w *walker) set(n *pg.VariableSetStmt) {
	w.Steers = w.root.GetVariableSetStmt() == n && strings.HasPrefix(strings.ToLower(n.GetName()), "transaction")
	switch n.GetKind() {
	case pg.VariableSetKind_VAR_SET_MULTI:
		w.session("set")
		if !strings.HasSuffix(n.GetName(), "SNAPSHOT") {
			w.characteristics(n.GetArgs())
		}
	case pg.VariableSetKind_VAR_SET_VALUE:
		values := make([]string, len(n.GetArgs()))
		for i, arg := range n.GetArgs() {
			values[i], _ = w.constant(arg)
		}
		w.assign(n.GetName(), strings.Join(values, ","))
	default:
		// A setting goes back to what the session began with, but for this one, which some versions turn off.
		w.session("set")
		if strings.EqualFold(n.GetName(), "transaction_read_only") {
			w.assign(n.GetName(), "")
		}
		name := strings.ToLower(n.GetName())
		w.Renews, w.SetsPath, w.SetsEncoding = name == "" || strings.HasSuffix(name, "read_only"), leadsPath(name), name == "" || name == "client_encoding"
	}
}

func (w *walker) assign(name, value string) {
	w.add(Set(name, value))
	w.SetsPath = w.SetsPath || leadsPath(name)
	w.SetsEncoding = w.SetsEncoding || strings.EqualFold(name, "client_encoding")
}

// leadsPath reports whether a setting has a say in the search path. No name stands for all.
func leadsPath(name string) bool {
	return slices.Contains([]string{"", "search_path", "role", "session_authorization"}, strings.ToLower(name))
}

func (w *walker) show(name string) {
	switch strings.ToLower(name) {
	case "primary_conninfo":
		w.add(conninfo)
	case "all", "":
		w.anySetting()
	}
}

// setConfig accounts for a call of set_config.
func (w *walker) setConfig(args []*pg.Node) {
	if len(args) != 3 {
		w.beyond("set", unknown, "the arguments of set_config cannot be told")
		return
	}
	name, named := w.constant(args[0])
	value, known := w.constant(args[1])
	if column(args[0]) == "name" && w.setting != "" {
		name, named = w.setting, true
	}
	if !known {
		value = "?"
	}
	if named {
		w.assign(name, value)
	} else {
		w.beyond("set", unknown, "the setting that set_config changes cannot be told")
	}
}

// selectedSetting returns NAME for pg_dump's SELECT set_config(name, ...) FROM pg_settings WHERE name = 'NAME'.
func (w *walker) selectedSetting(s *pg.SelectStmt) string {
	if len(s.GetFromClause()) != 1 || len(s.GetTargetList()) != 1 || s.GetWithClause() != nil {
		return ""
	}
	from, where := s.GetFromClause()[0].GetRangeVar(), s.GetWhereClause().GetAExpr()
	_, operator := names(where.GetName())
	hasSubquery := contains(s, func(m proto.Message) bool { _, is := m.(*pg.SubLink); return is })
	if from.GetRelname() != "pg_settings" || from.GetAlias() != nil || hasSubquery ||
		where.GetKind() != pg.A_Expr_Kind_AEXPR_OP || operator != "=" || column(where.GetLexpr()) != "name" {
		return ""
	}
	return w.quoted(where.GetRexpr())
}
