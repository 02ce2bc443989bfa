//go:build cgo

package statement

import (
	"cmp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"

	"verbot/protocols"
	"verbot/sql"
)

// visitData accounts for a statement that reads or changes rows, and reports whether it is one.
func (w *walker) visitData(node proto.Message) bool {
	switch n := node.(type) {
	case *pg.SelectStmt, *pg.ReturnStmt, *pg.CreateTableAsStmt: // all is in their parts
	case *pg.DeclareCursorStmt:
		const withHold = 0x20
		if w.root.GetDeclareCursorStmt() == n { // EXPLAIN opens no cursor, even with ANALYZE
			w.Declares, w.RunsAtCommit = n.GetPortalname(), n.GetOptions()&withHold != 0
		}
	case *pg.InsertStmt:
		w.change("insert", write, n.GetRelation())
		if n.GetOnConflictClause().GetAction() == pg.OnConflictAction_ONCONFLICT_UPDATE {
			w.change("update", write, n.GetRelation())
		}
	case *pg.UpdateStmt:
		w.change("update", w.updateEffect(n.GetRelation(), n.GetWhereClause()), n.GetRelation())
	case *pg.DeleteStmt:
		w.change("delete", destructive, n.GetRelation())
	case *pg.MergeStmt:
		w.merge(n)
	case *pg.TruncateStmt:
		for _, table := range n.GetRelations() {
			w.change("truncate", destructive, table.GetRangeVar())
		}
		w.cascade("truncate", n.GetBehavior())
	case *pg.CopyStmt:
		w.copy(n)
	case *pg.ExplainStmt:
		w.IsExplain = true
		w.explainOnly = !slices.ContainsFunc(n.GetOptions(), func(option *pg.Node) bool {
			value, _ := w.constant(option.GetDefElem().GetArg())
			return strings.HasPrefix(strings.ToLower(option.GetDefElem().GetDefname()), "analy") && !isOff(value)
		})
	case *pg.LockStmt:
		const accessShare = 1 // which every SELECT takes
		for _, table := range n.GetRelations() {
			if n.GetMode() == accessShare {
				w.table("select", read, table.GetRangeVar())
			} else {
				w.table("lock", write, table.GetRangeVar())
			}
		}
	case *pg.CallStmt:
		w.add(sql.Use{Verb: "call", Effect: unknown, Extent: sql.Database, Note: "what a procedure does cannot be seen"})
		w.SetsPath = true
	case *pg.DoStmt:
		w.add(sql.Use{Verb: "do", Effect: unknown, Extent: sql.Database, Note: "what a block of code does cannot be seen"})
		w.SetsPath = true
	default:
		return false
	}
	return true
}

func (w *walker) merge(n *pg.MergeStmt) {
	w.table("select", read, n.GetRelation())
	for _, clause := range n.GetMergeWhenClauses() {
		switch when := clause.GetMergeWhenClause(); when.GetCommandType() {
		case pg.CmdType_CMD_NOTHING:
		case pg.CmdType_CMD_INSERT:
			w.change("insert", write, n.GetRelation())
		case pg.CmdType_CMD_UPDATE:
			w.change("update", w.updateEffect(n.GetRelation(), n.GetJoinCondition(), when.GetCondition()), n.GetRelation())
		default:
			w.change("delete", destructive, n.GetRelation())
		}
	}
}

func (w *walker) copy(n *pg.CopyStmt) {
	switch {
	case n.GetIsProgram():
		w.addServerWide("copy", unknown, "COPY with PROGRAM runs a command on the server")
	case n.GetFilename() != "" && n.GetIsFrom():
		w.addServerWide("copy", secret, "it reads a file of the server")
	case n.GetFilename() != "":
		w.addServerWide("copy", unknown, "it overwrites a file of the server")
	default:
		w.CopiesIn = n.GetIsFrom()
	}
	if n.GetIsFrom() {
		w.table("copy", write, n.GetRelation())
	}
}

// updateEffect returns the effect of an update of the rows for which all conditions hold.
func (w *walker) updateEffect(table *pg.RangeVar, conditions ...*pg.Node) protocols.Effect {
	t := target{w, cmp.Or(table.GetAlias().GetAliasname(), table.GetRelname())}
	if slices.ContainsFunc(conditions, func(c *pg.Node) bool { return t.narrows(c, false) }) {
		return write
	}
	return destructive
}

// A target is the table of an update, by the name that its conditions use.
type target struct {
	walker *walker
	name   string
}

// narrows reports whether a condition, or its negation, may tell the target's rows apart. It sees through those
// that are written to hold for all, as 1=1 and id=id are; no test can see through all.
func (t target) narrows(c *pg.Node, negated bool) bool {
	switch e := c.GetNode().(type) {
	case nil:
		return false
	case *pg.Node_CurrentOfExpr:
		return true
	case *pg.Node_BooleanTest:
		kind := e.BooleanTest.GetBooltesttype()
		if kind != pg.BoolTestType_IS_UNKNOWN && kind != pg.BoolTestType_IS_NOT_UNKNOWN {
			return t.narrows(e.BooleanTest.GetArg(), negated != (kind == pg.BoolTestType_IS_FALSE || kind == pg.BoolTestType_IS_NOT_TRUE))
		}
	case *pg.Node_BoolExpr:
		args, op := e.BoolExpr.GetArgs(), e.BoolExpr.GetBoolop()
		if op == pg.BoolExprType_NOT_EXPR {
			return t.narrows(args[0], !negated)
		} else if (op == pg.BoolExprType_AND_EXPR) != negated {
			return slices.ContainsFunc(args, func(arg *pg.Node) bool { return t.narrows(arg, negated) })
		}
		return !slices.ContainsFunc(args, func(arg *pg.Node) bool { return !t.narrows(arg, negated) }) && !complementary(args)
	case *pg.Node_AExpr:
		left, right := column(e.AExpr.GetLexpr()), e.AExpr.GetRexpr()
		isLike := e.AExpr.GetKind() == pg.A_Expr_Kind_AEXPR_LIKE || e.AExpr.GetKind() == pg.A_Expr_Kind_AEXPR_ILIKE
		if left != "" && t.unqualified(left) == t.unqualified(column(right)) || isLike && t.walker.quoted(right) == "%" {
			return false
		}
	}
	return t.isNamedIn(c)
}

func (t target) unqualified(column string) string { return strings.TrimPrefix(column, t.name+".") }

// isNamedIn reports whether an expression has a column of the target. In a subquery, a name alone is taken for the
// subquery's own.
func (t target) isNamedIn(c *pg.Node) bool {
	inner := map[*pg.ColumnRef]bool{}
	return contains(c, func(m proto.Message) bool {
		switch n := m.(type) {
		case *pg.SubLink:
			contains(n.GetSubselect(), func(m proto.Message) bool {
				if ref, ok := m.(*pg.ColumnRef); ok {
					inner[ref] = true
				}
				return false
			})
		case *pg.ColumnRef:
			table, _ := splitName(n.GetFields())
			return table == t.name || table == "" && !inner[n]
		}
		return false
	})
}

// complementary reports whether conditions hold one and its opposite, about a column alone.
func complementary(conditions []*pg.Node) bool {
	type claim struct {
		about string
		holds bool
	}
	seen := map[claim]bool{}
	for _, c := range conditions {
		this := claim{column(c), true}
		if test := c.GetNullTest(); test != nil {
			this = claim{column(test.GetArg()) + " null", test.GetNulltesttype() == pg.NullTestType_IS_NULL}
		} else if not := c.GetBoolExpr(); not.GetBoolop() == pg.BoolExprType_NOT_EXPR {
			this = claim{column(not.GetArgs()[0]), false}
		}
		seen[this] = true
		if this.about != "" && this.about != " null" && seen[claim{this.about, !this.holds}] {
			return true
		}
	}
	return false
}

// column returns the name of a column as it is written, or "" for another expression.
func column(n *pg.Node) string {
	table, name := splitName(n.GetColumnRef().GetFields())
	return strings.TrimPrefix(table+"."+name, ".")
}
