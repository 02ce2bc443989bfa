//go:build cgo

package statement

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"

	"verbot/protocols"
	"verbot/sql"
)

// visitDefinition accounts for a statement about the database's objects. One that it does not know is unknown.
func (w *walker) visitDefinition(node proto.Message, name string) {
	whole := func(verb string, effect protocols.Effect) {
		w.add(sql.Use{Verb: verb, Effect: effect, Extent: sql.Database})
	}
	switch n := node.(type) {
	case *pg.DropStmt:
		w.drop(n)
	case *pg.DropdbStmt, *pg.DropRoleStmt, *pg.DropTableSpaceStmt:
		w.add(sql.Use{Verb: "drop", Effect: destructive, Extent: sql.Server})
	case *pg.DropOwnedStmt:
		w.dropTables()
	case *pg.DropSubscriptionStmt, *pg.DropUserMappingStmt:
		whole("drop", destructive)
	case *pg.AlterTableStmt:
		w.alterTable(n)
	case *pg.ReplicaIdentityStmt: // a part of ALTER TABLE
	case *pg.ViewStmt:
		w.table("create", write, n.GetView())
	case *pg.CompositeTypeStmt:
		w.table("create", write, n.GetTypevar())
	case *pg.CreateSeqStmt:
		w.table("create", write, n.GetSequence())
	case *pg.AlterSeqStmt:
		w.table("alter", write, n.GetSequence())
	case *pg.CreateStmt:
		w.table("create", write, n.GetRelation())
		for _, parent := range n.GetInhRelations() {
			w.table("alter", write, parent.GetRangeVar())
		}
	case *pg.IndexStmt:
		w.table("create", write, n.GetRelation())
	case *pg.RefreshMatViewStmt:
		w.change("refresh", either(n.GetSkipData(), destructive, write), n.GetRelation())
	case *pg.VacuumStmt:
		verb := either(n.GetIsVacuumcmd(), "vacuum", "analyze")
		for _, table := range n.GetRels() {
			w.table(verb, write, table.GetVacuumRelation().GetRelation())
		}
		if n.GetRels() == nil {
			whole(verb, write)
		}
	case *pg.GrantStmt:
		whole(either(n.GetIsGrant(), "grant", "revoke"), write)
	case *pg.GrantRoleStmt:
		w.add(sql.Use{Verb: either(n.GetIsGrant(), "grant", "revoke"), Effect: write, Extent: sql.Server})
	case *pg.CommentStmt, *pg.SecLabelStmt:
		whole("comment", write)
	case *pg.CheckPointStmt:
		whole("checkpoint", write)
	case *pg.LoadStmt:
		w.addServerWide("load", unknown, "it runs a library of the server")
	case *pg.AlterSystemStmt:
		w.addServerWide("alter", unknown, "the server's settings can name commands to run")
	case *pg.CreateSubscriptionStmt, *pg.AlterSubscriptionStmt:
		w.addServerWide(verbOf(name), unknown, "a subscription applies the changes of another server")
	case *pg.CreateFunctionStmt:
		w.createFunction(n)
	default:
		w.SetsPath = w.SetsPath || name == "CreateSchemaStmt" || name == "RenameStmt" // the path may name the new schema
		w.visitOtherDefinition(node, name)
	}
}

func (w *walker) visitOtherDefinition(node proto.Message, name string) {
	u := sql.Use{Verb: verbOf(name), Effect: write, Extent: sql.Database}
	on, hasTable := node.(interface{ GetRelation() *pg.RangeVar })
	switch {
	case u.Verb == "":
		w.addServerWide("", unknown, "verbot does not know this kind of statement")
		return
	case hasTable && on.GetRelation() != nil:
		w.table(u.Verb, write, on.GetRelation())
		if !strings.Contains(name, "Rename") && !strings.Contains(name, "Schema") { // which could move it to where the rules are laxer
			return
		}
	case drops(node):
		u.Effect, u.Unusual = destructive, true
	case strings.Contains(name, "Role"), strings.Contains(name, "Database"), strings.Contains(name, "Createdb"),
		strings.Contains(name, "TableSpace"):
		u.Extent = sql.Server
	}
	w.add(u)
}

// verbOf returns the verb of a kind of statement by its name in the grammar.
func verbOf(name string) string {
	for _, kind := range [][2]string{
		{"Create", "create"}, {"Define", "create"}, {"Rule", "create"}, {"Import", "create"},
		{"Alter", "alter"}, {"Rename", "alter"}, {"Reassign", "alter"}, {"Reindex", "reindex"}, {"Cluster", "cluster"},
	} {
		if strings.HasPrefix(name, kind[0]) {
			return kind[1]
		}
	}
	return ""
}

// drops reports whether an ALTER of something other than a table removes a part of it.
func drops(node proto.Message) bool {
	switch n := node.(type) {
	case *pg.AlterDomainStmt:
		// A constraint, NOT NULL, the default.
		return n.GetSubtype() == "X" || n.GetSubtype() == "N" || n.GetSubtype() == "T" && n.GetDef() == nil
	case *pg.AlterOpFamilyStmt:
		return n.GetIsDrop()
	case *pg.AlterPublicationStmt:
		return n.GetAction() == pg.AlterPublicationAction_AP_DropObjects
	case *pg.AlterExtensionContentsStmt:
		return n.GetAction() < 0
	case *pg.AlterTSConfigurationStmt:
		return n.GetKind() == pg.AlterTSConfigType_ALTER_TSCONFIG_DROP_MAPPING
	}
	return false
}

func (w *walker) alterTable(n *pg.AlterTableStmt) {
	removes := false
	for _, node := range n.GetCmds() {
		cmd := node.GetAlterTableCmd()
		kind := cmd.GetSubtype().String()
		removes = removes || strings.HasPrefix(kind, "AT_Drop") || strings.HasPrefix(kind, "AT_Detach") || kind == "AT_AlterColumnType" ||
			kind == "AT_SetUnLogged" || kind == "AT_ColumnDefault" && cmd.GetDef() == nil
		if partition := cmd.GetDef().GetPartitionCmd().GetName(); partition != nil {
			w.table("alter", write, partition)
		}
		w.cascade("alter", cmd.GetBehavior())
	}
	w.table("alter", either(removes, destructive, write), n.GetRelation())
}

func (w *walker) drop(n *pg.DropStmt) {
	relations := []pg.ObjectType{pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_VIEW, pg.ObjectType_OBJECT_MATVIEW,
		pg.ObjectType_OBJECT_FOREIGN_TABLE, pg.ObjectType_OBJECT_SEQUENCE, pg.ObjectType_OBJECT_INDEX}
	switch {
	case slices.Contains(relations, n.GetRemoveType()):
		for _, object := range n.GetObjects() {
			schema, name := splitName(object.GetList().GetItems())
			w.table("drop", destructive, &pg.RangeVar{Schemaname: schema, Relname: name})
		}
		w.cascade("drop", n.GetBehavior())
	case n.GetBehavior() == pg.DropBehavior_DROP_CASCADE, n.GetRemoveType() == pg.ObjectType_OBJECT_EXTENSION:
		w.dropTables() // those of a schema or an extension, or the columns of a type
	default:
		w.add(sql.Use{Verb: "drop", Effect: destructive, Extent: sql.Database})
	}
}

func (w *walker) dropTables() {
	const why = "it can drop tables or columns that it does not name, so only a rule about every table allows it"
	w.add(sql.Use{Verb: "drop", Effect: destructive, Extent: sql.Database, TakesTables: true, Note: why})
}

func (w *walker) cascade(verb string, behavior pg.DropBehavior) {
	if behavior == pg.DropBehavior_DROP_CASCADE {
		w.add(sql.Use{
			Verb: verb, Effect: destructive, Extent: sql.Database, Unusual: verb == "alter",
			Note: "CASCADE reaches tables that it does not name",
		})
	}
}

func (w *walker) createFunction(n *pg.CreateFunctionStmt) {
	w.add(sql.Use{Verb: "create", Effect: write, Extent: sql.Database})
	for _, option := range n.GetOptions() {
		language, _ := w.constant(option.GetDefElem().GetArg())
		language = strings.ToLower(language)
		if option.GetDefElem().GetDefname() == "language" && language != "sql" && language != "plpgsql" {
			w.addServerWide("create", unknown, "a function in this language may run any code on the server")
		}
	}
}

func either[T ~string | ~uint8](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
