//go:build cgo

package statement

import (
	"cmp"
	_ "embed"
	"slices"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v5"
	"google.golang.org/protobuf/proto"

	"verbot/sql"
)

//go:embed catalogs.txt
var catalogNames string

// catalogs are the tables and views of pg_catalog, which is searched first.
var catalogs = sync.OnceValue(func() map[string]bool { return wordSet(catalogNames) })

// These queries return whether a catalog that many ordinary statements read holds a password.
const (
	hasSubscriptionQuery = `SELECT EXISTS (SELECT FROM pg_subscription) AND has_column_privilege('pg_subscription', ` +
		`'subconninfo', 'SELECT')`
	hasConninfoPasswordQuery = `SELECT EXISTS (SELECT FROM pg_settings WHERE name = 'primary_conninfo' AND setting LIKE '%password%')`
	hasSampledPasswordQuery  = `SELECT EXISTS (SELECT FROM pg_stats WHERE schemaname = 'pg_catalog'
		AND attname IN ('rolpassword', 'umoptions', 'subconninfo')
		AND (most_common_vals IS NOT NULL OR histogram_bounds IS NOT NULL OR most_common_elems IS NOT NULL))`
)

// catalog accounts for what a read of a catalog gives away. It returns the use, which may have become a secret.
func (w *walker) catalog(u sql.Use, table *pg.RangeVar) sql.Use {
	hidden := u
	hidden.Effect, hidden.Unusual, hidden.Note = secret, true, u.Name+" can hold passwords"
	samples := sql.Use{Verb: "select", Effect: read, Extent: sql.Database, Note: u.Name + " has samples of every table"}
	switch u.Name {
	case "pg_authid":
		if !w.selectsOnlyHarmlessColumns(table,
			"oid rolname rolsuper rolinherit rolcreaterole rolcreatedb rolcanlogin rolreplication rolbypassrls "+
				"rolconnlimit rolvaliduntil", "rolpassword") {
			return hidden
		}
	case "pg_shadow", "pg_user_mapping", "pg_user_mappings", "user_mapping_options", "_pg_user_mappings", "pg_hba_file_rules",
		"pg_file_settings", "pg_ident_file_mappings":
		return hidden
	case "pg_subscription":
		w.addConditional(ConditionalUse{Use: hidden, Query: hasSubscriptionQuery})
	case "pg_settings":
		if w.setting == "" || w.setting == "primary_conninfo" {
			w.anySetting()
		}
	case "pg_stats", "pg_statistic":
		if u.Name == "pg_statistic" || !w.selectsOnlyHarmlessColumns(table,
			"schemaname tablename attname inherited null_frac avg_width n_distinct correlation most_common_freqs",
			"most_common_vals histogram_bounds most_common_elems range_bounds_histogram") {
			w.add(samples)
			w.addConditional(ConditionalUse{Use: hidden, Query: hasSampledPasswordQuery, Unlikely: true, AppliesIfWritable: true})
		}
	case "pg_stats_ext", "pg_stats_ext_exprs", "pg_statistic_ext_data":
		w.add(samples)
	default:
		if u.Schema == "pg_toast" || strings.HasPrefix(u.Name, "pg_toast_") {
			return hidden
		}
	}
	return u
}

func (w *walker) addConditional(d ConditionalUse) {
	if !slices.Contains(w.ConditionalUses, d) {
		w.ConditionalUses = append(w.ConditionalUses, d)
	}
}

var conninfo = sql.Use{Verb: "show", Effect: secret, Unusual: true, Note: "primary_conninfo can hold a password"}

// anySetting accounts for a read of settings that are not named.
func (w *walker) anySetting() {
	w.addConditional(ConditionalUse{Use: conninfo, Query: hasConninfoPasswordQuery, Unlikely: true})
}

// selectsOnlyHarmlessColumns reports whether a SELECT takes from a table only columns that it names, and none of the guarded ones.
// A whole row holds those too, and so does a column under another name.
func (w *walker) selectsOnlyHarmlessColumns(table *pg.RangeVar, harmless, guarded string) bool {
	const mostWalks = 8
	w.walks++
	if w.walks > mostWalks || w.root.GetSelectStmt() == nil || table.GetLocation() == 0 || table.GetAlias().GetColnames() != nil {
		return false
	}
	alias, isHarmless, isGuarded := cmp.Or(table.GetAlias().GetAliasname(), table.GetRelname()), wordSet(harmless), wordSet(guarded)
	return !contains(w.root, func(m proto.Message) bool {
		switch n := m.(type) {
		case *pg.A_Star:
			return true
		case *pg.Node:
			return isGuarded[w.quoted(n)]
		case *pg.String:
			return isGuarded[n.GetSval()]
		case *pg.JoinExpr:
			return n.GetIsNatural() || n.GetAlias() != nil
		case *pg.ColumnRef:
			of, name := splitName(n.GetFields())
			return name == alias || of == alias && !isHarmless[name]
		}
		return false
	})
}
