//go:build cgo

package statement

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"

	"verbot/sql"
)

// visitControl accounts for a statement about the session, and reports whether it is one.
func (w *walker) visitControl(node proto.Message) bool {
	handshake := func(verb string) { w.add(sql.Use{Verb: verb, Effect: read, Extent: sql.Handshake}) }
	switch n := node.(type) {
	case *pg.TransactionStmt:
		w.transaction(n)
	case *pg.VariableSetStmt:
		w.set(n)
	case *pg.VariableShowStmt:
		w.addSessionRead("show")
		w.show(n.GetName())
	case *pg.PrepareStmt:
		w.Prepares = n.GetName()
	case *pg.ExecuteStmt:
		handshake("execute")
		if w.explainOnly {
			w.Explains = n.GetName()
		} else {
			w.Executes = append(w.Executes, n.GetName())
		}
	case *pg.DeallocateStmt:
		handshake("prepare")
		w.Deallocates, w.DeallocatesAll = n.GetName(), n.GetName() == ""
	case *pg.FetchStmt:
		handshake("fetch")
		w.Fetches = n.GetPortalname()
	case *pg.ClosePortalStmt:
		handshake("fetch")
		w.Closes, w.ClosesAll = n.GetPortalname(), n.GetPortalname() == ""
	case *pg.DiscardStmt:
		handshake("set")
		w.SetsPath, w.SetsEncoding = true, true
		w.ResetsAll = n.GetTarget() == pg.DiscardMode_DISCARD_ALL
		w.DeallocatesAll = w.ResetsAll
		w.DiscardsTemp = n.GetTarget() == pg.DiscardMode_DISCARD_TEMP
	case *pg.ConstraintsSetStmt:
		handshake("set")
		for _, constraint := range n.GetConstraints() {
			w.targets[constraint.GetRangeVar()] = true
		}
	case *pg.ListenStmt:
		w.addSessionRead("listen")
		w.Listens = true
	case *pg.UnlistenStmt:
		w.addSessionRead("listen")
	case *pg.NotifyStmt:
		w.add(sql.Use{Verb: "notify", Effect: write})
	default:
		return false
	}
	return true
}

func (w *walker) transaction(n *pg.TransactionStmt) {
	u := sql.Use{Verb: "begin", Effect: read, Extent: sql.Handshake}
	w.Chains = n.GetChain()
	w.Savepoint = n.GetSavepointName()
	switch n.GetKind() {
	case pg.TransactionStmtKind_TRANS_STMT_BEGIN, pg.TransactionStmtKind_TRANS_STMT_START:
		// READ WRITE is what some drivers always send. It lifts no lock, which is set after it.
		w.Control, w.ReadOnly = Begin, w.saysReadOnly(n.GetOptions())
	case pg.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		w.Control = Adjust
	case pg.TransactionStmtKind_TRANS_STMT_RELEASE:
		u.Verb, w.Control = "commit", Adjust
		w.Releases = true
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT:
		u.Verb, w.Control = "commit", Commit
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		u.Verb, w.Control = "rollback", Rollback
	case pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		u.Verb, w.Control = "rollback", RollbackToSavepoint
	case pg.TransactionStmtKind_TRANS_STMT_PREPARE:
		u = sql.Use{Verb: "prepare", Effect: write, Unusual: true, Note: "a prepared transaction outlasts the session"}
		w.Control = PrepareTransaction
	case pg.TransactionStmtKind_TRANS_STMT_COMMIT_PREPARED:
		u = sql.Use{Verb: "commit", Effect: write, Unusual: true, Extent: sql.Database}
	default:
		u = sql.Use{
			Verb: "rollback", Effect: destructive, Unusual: true, Extent: sql.Database,
			Note: "it discards what another session has prepared",
		}
	}
	w.add(u)
}

func (w *walker) saysReadOnly(options []*pg.Node) (readOnly bool) {
	for _, option := range options {
		if option.GetDefElem().GetDefname() == "transaction_read_only" {
			value, _ := w.constant(option.GetDefElem().GetArg())
			readOnly = isOn(value)
		}
	}
	return readOnly
}

// characteristics accounts for those of SET TRANSACTION, or of SET SESSION CHARACTERISTICS if they last.
func (w *walker) characteristics(options []*pg.Node, lasting bool) {
	for _, option := range options {
		name := option.GetDefElem().GetDefname()
		if name == "transaction_read_only" {
			value, _ := w.constant(option.GetDefElem().GetArg())
			w.assign(name, value)
		}
		if lasting {
			w.recordSetting("default_"+name, "?")
		}
	}
}

func (w *walker) set(n *pg.VariableSetStmt) {
	name, value := strings.ToLower(n.GetName()), ""
	isWhole := w.root.GetVariableSetStmt() == n // and no clause of a function or a role
	if isWhole && strings.HasPrefix(name, "transaction") && name != "transaction_timeout" {
		w.Control, w.ReadOnly = Adjust, w.saysReadOnly(n.GetArgs())
	}
	lasting := isWhole && !n.GetIsLocal() && w.Control == NoControl
	switch n.GetKind() {
	case pg.VariableSetKind_VAR_SET_MULTI:
		w.addSessionRead("set")
		if !strings.HasSuffix(name, "snapshot") {
			w.characteristics(n.GetArgs(), lasting)
		}
		return
	case pg.VariableSetKind_VAR_SET_VALUE:
		values := make([]string, len(n.GetArgs()))
		for i, arg := range n.GetArgs() {
			values[i], _ = w.constant(arg)
		}
		value = strings.Join(values, ",")
		w.assign(name, value)
	default:
		// A setting goes back to what the session began with, but for this one, which some versions turn off.
		w.addSessionRead("set")
		if name == "transaction_read_only" {
			w.assign(name, "")
		}
		w.SetsPath, w.SetsEncoding = AffectsSearchPath(name), name == "" || name == "client_encoding"
	}
	switch {
	case lasting && name == "":
		w.ResetsAll = true
	case lasting:
		w.recordSetting(name, value)
	case isWhole && n.GetIsLocal():
		w.SetsLocally = append(w.SetsLocally, name)
	}
}

// recordSetting records a setting that is changed for the session.
func (w *walker) recordSetting(name, value string) {
	w.Sets = append(w.Sets, Setting{strings.ToLower(name), value})
}

func (w *walker) assign(name, value string) {
	w.add(SettingUse(name, value))
	w.SetsPath = w.SetsPath || AffectsSearchPath(name)
	w.Seeds = w.Seeds || strings.EqualFold(name, "seed")
	w.SetsEncoding = w.SetsEncoding || strings.EqualFold(name, "client_encoding")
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
		w.addServerWide("set", unknown, "the arguments of set_config are not understood")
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
	if !named {
		w.addServerWide("set", unknown, "the setting that set_config changes is not a constant")
		return
	}
	w.assign(name, value)
	isLocal, _ := w.constant(args[2])
	if !w.literal(args[2]).GetBoolval().GetBoolval() && !isOn(isLocal) && isLocal != "\x01" { // the last is a binary parameter
		w.recordSetting(name, value)
	} else {
		w.SetsLocally = append(w.SetsLocally, strings.ToLower(name))
	}
}

// selectedSetting returns NAME for pg_dump's SELECT set_config(name, ...) FROM pg_settings WHERE name = 'NAME'.
func (w *walker) selectedSetting(s *pg.SelectStmt) string {
	if len(s.GetFromClause()) != 1 || len(s.GetTargetList()) != 1 || s.GetWithClause() != nil {
		return ""
	}
	from, where := s.GetFromClause()[0].GetRangeVar(), s.GetWhereClause().GetAExpr()
	_, operator := splitName(where.GetName())
	hasSubquery := contains(s, func(m proto.Message) bool { _, ok := m.(*pg.SubLink); return ok })
	if from.GetRelname() != "pg_settings" || from.GetAlias() != nil || hasSubquery ||
		where.GetKind() != pg.A_Expr_Kind_AEXPR_OP || operator != "=" || column(where.GetLexpr()) != "name" {
		return ""
	}
	return w.quoted(where.GetRexpr())
}

// isStandalone reports whether a statement may refuse to run inside a transaction block, or may commit by itself.
func isStandalone(root *pg.Node) bool {
	switch n := root.GetNode().(type) {
	case *pg.Node_VacuumStmt, *pg.Node_ReindexStmt, *pg.Node_ClusterStmt, *pg.Node_CallStmt, *pg.Node_DoStmt,
		*pg.Node_CreatedbStmt, *pg.Node_DropdbStmt, *pg.Node_AlterDatabaseStmt, *pg.Node_AlterSystemStmt, *pg.Node_AlterEnumStmt,
		*pg.Node_CreateTableSpaceStmt, *pg.Node_DropTableSpaceStmt,
		*pg.Node_CreateSubscriptionStmt, *pg.Node_AlterSubscriptionStmt, *pg.Node_DropSubscriptionStmt:
		return true
	case *pg.Node_IndexStmt:
		return n.IndexStmt.GetConcurrent()
	case *pg.Node_DropStmt:
		return n.DropStmt.GetConcurrent()
	case *pg.Node_DiscardStmt:
		return n.DiscardStmt.GetTarget() == pg.DiscardMode_DISCARD_ALL
	case *pg.Node_AlterTableStmt:
		return slices.ContainsFunc(n.AlterTableStmt.GetCmds(), func(cmd *pg.Node) bool {
			return cmd.GetAlterTableCmd().GetDef().GetPartitionCmd().GetConcurrent()
		})
	case *pg.Node_TransactionStmt:
		kind := n.TransactionStmt.GetKind()
		return kind == pg.TransactionStmtKind_TRANS_STMT_COMMIT_PREPARED || kind == pg.TransactionStmtKind_TRANS_STMT_ROLLBACK_PREPARED
	}
	return false
}
