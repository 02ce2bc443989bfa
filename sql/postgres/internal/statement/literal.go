//go:build cgo

package statement

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v5"
)

// literal returns a node's literal, or nil. It is the only way to the value of one, since a result that depends
// on no value is cached for every text of the same shape.
func (w *walker) literal(n *pg.Node) *pg.A_Const {
	c := n.GetAConst()
	w.usedLiteral = w.usedLiteral || c != nil
	return c
}

// quoted returns the value of a literal in quotes, or "".
func (w *walker) quoted(n *pg.Node) string { return w.literal(n).GetSval().GetSval() }

// constant returns the value of a literal, a word or a known parameter.
func (w *walker) constant(n *pg.Node) (value string, known bool) {
	c := w.literal(n)
	if c.GetIval() != nil {
		return strconv.Itoa(int(c.GetIval().GetIval())), true
	}
	if c != nil {
		return c.GetSval().GetSval(), c.GetSval() != nil
	}
	switch c := n.GetNode().(type) {
	case *pg.Node_String_:
		return c.String_.GetSval(), true
	case *pg.Node_Integer:
		return strconv.Itoa(int(c.Integer.GetIval())), true
	case *pg.Node_TypeCast:
		schema, name := splitName(c.TypeCast.GetTypeName().GetNames())
		if name == "text" && schema == "" { // another type could cut it short
			return w.constant(c.TypeCast.GetArg())
		}
	case *pg.Node_ParamRef:
		if i := int(c.ParamRef.GetNumber()) - 1; 0 <= i && i < len(w.params) {
			return w.params[i], true
		}
		w.NeedsParams = w.root.GetSelectStmt() != nil
	}
	return "", false
}

// appendUnusedLiterals appends the literals among a statement's tokens, if no value of one can have affected the result.
// One that is not in the tree as a literal has been used by the grammar, as that of float(53) is.
func (w *walker) appendUnusedLiterals(literals []span, tokens []*pg.ScanToken) []span {
	r := w.root
	if w.usedLiteral || r.GetSelectStmt() == nil && r.GetInsertStmt() == nil && r.GetUpdateStmt() == nil && r.GetDeleteStmt() == nil {
		return literals
	}
	slices.Sort(w.literals)
	for i, t := range tokens {
		if !isLiteral(t.GetToken()) {
			continue
		}
		_, passed := slices.BinarySearch(w.literals, t.GetStart())
		if !passed && i > 0 && tokens[i-1].GetToken() == '-' { // the grammar folds the sign in
			_, passed = slices.BinarySearch(w.literals, tokens[i-1].GetStart())
		}
		if passed {
			literals = append(literals, span{int(t.GetStart()), int(t.GetEnd())})
		}
	}
	return literals
}
