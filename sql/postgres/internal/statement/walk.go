//go:build cgo

package statement

import (
	"iter"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"verbot/protocols"
	"verbot/sql"
)

const (
	read        = protocols.Read
	write       = protocols.Write
	destructive = protocols.Destructive
	secret      = protocols.Secret
	unknown     = protocols.Unknown
)

// A walker visits every node of one statement.
type walker struct {
	Statement
	root   *pg.Node
	params []string
	seen   map[sql.Use]bool
	// targets are the tables that a statement above has accounted for. Every other one is read.
	targets map[*pg.RangeVar]bool
	// ctes counts, by name, the WITH queries that are in scope.
	ctes map[string]int
	// explainOnly says that the statement is only explained.
	explainOnly bool
	// locking counts the enclosing SELECTs that have FOR UPDATE or FOR SHARE.
	locking int
	// setting is the one row of pg_settings that the statement selects, if it is of that form.
	setting string
	// walks counts the further walks of the whole tree.
	walks int
	// literals has the offset of each literal, and usedLiteral says that the value of one has been read.
	literals    []int32
	usedLiteral bool
}

func classify(root *pg.Node, params []string) *walker {
	w := &walker{root: root, params: params, seen: map[sql.Use]bool{}, targets: map[*pg.RangeVar]bool{}, ctes: map[string]int{}}
	if root.GetSelectStmt() == nil { // in PREPARE and CREATE FUNCTION, $1 is not a parameter of the message
		w.params = nil
	}
	w.setting = w.selectedSetting(root.GetSelectStmt())
	w.Standalone = isStandalone(root)
	w.walk(root.ProtoReflect())
	if len(w.Uses) == 0 {
		w.addSessionRead("select")
	}
	return w
}

func (w *walker) walk(m protoreflect.Message) {
	node := m.Interface()
	if w.visit(node) {
		return
	}
	if s, ok := node.(*pg.SelectStmt); ok && s.GetLockingClause() != nil {
		w.locking++
		defer func() { w.locking-- }()
	}
	query, ok := node.(interface{ GetWithClause() *pg.WithClause })
	if ok && query.GetWithClause() != nil {
		defer w.walkWith(query.GetWithClause())()
	}
	for child := range children(m) {
		w.walk(child)
	}
}

// children yields the nodes directly below one.
func children(m protoreflect.Message) iter.Seq[protoreflect.Message] {
	return func(yield func(protoreflect.Message) bool) {
		m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
			switch {
			case field.Message() == nil:
				return true
			case !field.IsList():
				return yield(v.Message())
			}
			for i := range v.List().Len() {
				if !yield(v.List().Get(i).Message()) {
					return false
				}
			}
			return true
		})
	}
}

// walkWith walks the queries of a WITH clause, each of which sees only the earlier ones unless they are recursive.
// It returns a function that ends their scope.
func (w *walker) walkWith(clause *pg.WithClause) (end func()) {
	count := func(by int, ctes ...*pg.Node) {
		for _, cte := range ctes {
			w.ctes[cte.GetCommonTableExpr().GetCtename()] += by
		}
	}
	if clause.GetRecursive() {
		count(1, clause.GetCtes()...)
	}
	for _, cte := range clause.GetCtes() {
		w.walk(cte.ProtoReflect())
		if !clause.GetRecursive() {
			count(1, cte)
		}
	}
	return func() { count(-1, clause.GetCtes()...) }
}

// visit accounts for one node, and reports whether that is all there is to see below it.
func (w *walker) visit(node proto.Message) (done bool) {
	switch n := node.(type) {
	case *pg.Node:
	case *pg.A_Const:
		w.literals = append(w.literals, n.GetLocation())
		return true
	case *pg.WithClause:
		return true
	case *pg.RangeVar:
		if !w.targets[n] && (n.GetSchemaname() != "" || w.ctes[n.GetRelname()] == 0) {
			w.table("select", read, n)
			w.lockRows(n)
		}
	case *pg.FuncCall:
		w.call(n)
	case *pg.ColumnRef:
		w.fields(n.GetFields()[1:])
	case *pg.A_Indirection:
		w.fields(n.GetIndirection())
	case *pg.ObjectWithArgs:
		w.checkNamedFunction(n.GetObjname())
	case *pg.DefElem:
		w.option(n)
	case *pg.LockingClause:
		return true // the names after OF are aliases
	case *pg.IntoClause:
		w.change("create", write, n.GetRel())
	default:
		name := string(node.ProtoReflect().Descriptor().Name())
		if strings.HasSuffix(name, "Stmt") && !w.visitData(node) && !w.visitControl(node) {
			w.visitDefinition(node, name)
		}
	}
	return false
}

func (w *walker) add(u sql.Use) {
	if !w.seen[u] {
		w.seen[u] = true
		w.Uses = append(w.Uses, u)
	}
}

// addSessionRead adds a read that touches no table.
func (w *walker) addSessionRead(verb string) {
	w.add(sql.Use{Verb: verb, Effect: read, Extent: sql.Session})
}

// addServerWide adds a use that is not bounded by what the statement names.
func (w *walker) addServerWide(verb string, effect protocols.Effect, note string) {
	w.add(sql.Use{Verb: verb, Effect: effect, Extent: sql.Server, Unusual: true, Note: note})
}

// change adds what a statement does to its target, which under EXPLAIN is nothing.
func (w *walker) change(verb string, effect protocols.Effect, table *pg.RangeVar) {
	if w.explainOnly {
		verb, effect = "select", read
	}
	w.table(verb, effect, table)
}

func (w *walker) table(verb string, effect protocols.Effect, table *pg.RangeVar) {
	w.targets[table] = true
	u := sql.Use{Verb: verb, Effect: effect, Schema: schemaOf(table), Name: table.GetRelname()}
	if verb == "create" && (table.GetRelpersistence() == "t" || u.Schema == "pg_temp") {
		w.CreatesTemp = true
	}
	u.Unusual = effect == destructive && (verb == "update" || verb == "alter")
	if u.Unusual && verb == "update" {
		u.Note = "no WHERE clause tells the rows apart"
	}
	if effect != read && (u.Schema == "pg_catalog" || u.Schema == "pg_toast") {
		u.Effect, u.Unusual, u.Extent, u.Note = unknown, true, sql.Server, "a change to a system catalog can do anything"
	} else {
		u = w.catalog(u, table)
	}
	w.add(u)
}

// lockRows accounts for FOR UPDATE and FOR SHARE. They are taken to lock each table that their SELECT names, in subqueries too.
func (w *walker) lockRows(table *pg.RangeVar) {
	if w.locking == 0 || w.explainOnly {
		return
	}
	u := sql.Use{
		Verb: "lock", Effect: write, Schema: schemaOf(table), Name: table.GetRelname(),
		Note: "FOR UPDATE and FOR SHARE lock rows against other sessions",
	}
	w.add(u)
}

// schemaOf returns a table's schema, or "" if the search path decides.
func schemaOf(table *pg.RangeVar) string {
	if table.GetSchemaname() == "" && catalogs()[table.GetRelname()] {
		return "pg_catalog"
	}
	return table.GetSchemaname()
}

// splitName returns the last two parts of a qualified name.
func splitName(parts []*pg.Node) (schema, name string) {
	for _, part := range parts {
		schema, name = name, part.GetString_().GetSval()
	}
	return schema, name
}

// contains reports whether a test holds for a node or any below it. It does not look into a literal.
func contains(m proto.Message, test func(proto.Message) bool) bool {
	if _, ok := m.(*pg.A_Const); ok {
		return false
	}
	if test(m) {
		return true
	}
	for child := range children(m.ProtoReflect()) {
		if contains(child.Interface(), test) {
			return true
		}
	}
	return false
}
