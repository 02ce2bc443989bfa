//go:build cgo

package statement

import (
	"cmp"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"
)

// avoidsPassword reports whether a SELECT takes from pg_authid only columns that it names, and not the password.
// A whole row holds that too, and so does a column under another name.
func (w *walker) avoidsPassword(table *pg.RangeVar) bool {
	if w.authids++; w.authids > 8 || w.root.GetSelectStmt() == nil || table.GetLocation() == 0 || table.GetAlias().GetColnames() != nil {
		return false
	}
	alias := cmp.Or(table.GetAlias().GetAliasname(), table.GetRelname())
	return !contains(w.root, func(m proto.Message) bool {
		switch n := m.(type) {
		case *pg.A_Star:
			return true
		case *pg.String:
			return n.GetSval() == "rolpassword"
		case *pg.JoinExpr:
			return n.GetIsNatural() || n.GetAlias() != nil
		case *pg.ColumnRef:
			of, name := names(n.GetFields())
			return name == alias || of == alias && name != "oid" && !strings.HasPrefix(name, "rol")
		}
		return false
	})
}
