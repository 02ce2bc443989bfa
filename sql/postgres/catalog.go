package postgres

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"verbot/protocols"
	"verbot/sql"
	"verbot/sql/postgres/internal/statement"
)

// A catalog looks up in the server's catalogs what a statement's text does not show.
type catalog interface {
	// applies reports whether a conditional use applies.
	applies(statement.ConditionalUse) bool
	// addReachedTables adds to a use's actions the tables that it reaches without naming them.
	addReachedTables(u sql.Use, scope sql.Scope, actions []protocols.Action)
	// readBy returns a read of the tables that a function's source names, if a rule restricts one of them.
	readBy(call sql.Use, scope sql.Scope) []protocols.Action
	// calledBy returns the calls of volatile functions that reading a table makes, if it is a view.
	calledBy(u sql.Use, scope sql.Scope) []sql.Use
}

// A serverCatalog is the catalog of a real server. It remembers the results of its queries.
type serverCatalog struct {
	query       func(string) (string, error)
	policy      *policyProbes
	cache       map[string]queryResult
	batchNumber uint64
}

// cachedQuery returns the one value of a query about the catalogs. A failure is cached for this batch only.
func (c *serverCatalog) cachedQuery(query string) (string, error) {
	known, found := c.cache[query]
	if found && (known.batch == c.batchNumber || known.err == nil && time.Since(known.at) < queryCacheTTL) {
		return known.value, known.err
	}
	if len(c.cache) == maxCachedQueries {
		clear(c.cache)
	}
	value, err := c.query(query)
	c.cache[query] = queryResult{value, err, time.Now(), c.batchNumber}
	return value, err
}

// offlineCatalog is used where the server cannot be queried. If it is lenient, no conditional use applies.
type offlineCatalog struct{ lenient bool }

func (n offlineCatalog) applies(d statement.ConditionalUse) bool               { return !n.lenient && !d.Unlikely }
func (offlineCatalog) addReachedTables(sql.Use, sql.Scope, []protocols.Action) {}
func (offlineCatalog) readBy(sql.Use, sql.Scope) []protocols.Action            { return nil }
func (offlineCatalog) calledBy(sql.Use, sql.Scope) []sql.Use                   { return nil }

// applies queries the server. If that fails, the use applies.
func (c *serverCatalog) applies(d statement.ConditionalUse) bool {
	value, err := c.cachedQuery(d.Query)
	return err != nil || value != "f"
}

// isVolatile returns the condition that a function of that name may write.
func isVolatile(name string) statement.ConditionalUse {
	return statement.ConditionalUse{
		Query: "SELECT EXISTS (SELECT FROM pg_proc WHERE provolatile = 'v' AND " + sameName("proname", name) + ")",
	}
}

// sourceOf returns a recursive query, "source", for the words in the source of each function of a name, and of those that these name.
// A query that a function puts together at run time is not seen.
func sourceOf(function string) string {
	// prosrc is empty where the body is standard SQL.
	const words = `regexp_split_to_array(lower(CASE p.prosrc WHEN '' THEN pg_get_functiondef(p.oid) ELSE p.prosrc END), '[^a-z0-9_]+')`
	return `source(id, words) AS (SELECT oid, ` + words + ` FROM pg_proc p WHERE ` + sameName("p.proname", function) + `
		UNION SELECT p.oid, ` + words + ` FROM source, pg_proc p
		WHERE p.proname = ANY (source.words::name[]) AND p.pronamespace <> 'pg_catalog'::regnamespace)`
}

// bypassesLock returns the use that applies if a function's source names something that a read-only transaction does not stop.
func bypassesLock(call sql.Use) statement.ConditionalUse {
	query := "WITH RECURSIVE " + sourceOf(call.Name) + " SELECT EXISTS (SELECT FROM source WHERE words && '{" +
		statement.LockBypassNames() + "}')"
	// Its verb is no change, so that a rule can allow the function and keep the lock.
	use := sql.Use{Verb: "select", Effect: protocols.Unknown, Schema: call.Schema, Name: call.Name, Unusual: true}
	use.Note = call.Name + "() may read passwords or files, reach another server or disturb this one, " +
		"which a read-only transaction does not stop"
	return statement.ConditionalUse{Use: use, Unlikely: true, Query: query}
}

// listNames begins a query for the names of the objects c, as words of the form SCHEMA.NAME in hexadecimal.
const listNames = `SELECT coalesce(string_agg(DISTINCT encode(convert_to(n.nspname, 'UTF8'), 'hex') || '.' ||
	encode(convert_to(c.relname, 'UTF8'), 'hex'), ' '), '') FROM `

const listTables = listNames + `pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE `

const allTables = listTables + `c.relkind IN ('r', 'p', 'v', 'm', 'f', 'S')`

// reachedFrom takes a query, "named", for some tables. It gives those whose rows they may reach: through views if its argument
// is true, down to partitions and other children, and up to the parents, to which those rows belong too.
const reachedFrom = `below(id) AS (
		TABLE named
		UNION SELECT child.id FROM below, LATERAL (
			SELECT inhrelid FROM pg_inherits WHERE inhparent = below.id
			UNION ALL SELECT d.refobjid FROM pg_rewrite r JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
			WHERE %t AND r.ev_class = below.id AND r.ev_type = '1' AND d.refclassid = 'pg_class'::regclass) AS child(id)
	), reached(id) AS (TABLE below UNION SELECT inhparent FROM reached JOIN pg_inherits ON inhrelid = reached.id)
	` + listTables + `c.oid IN (TABLE reached)`

// tablesInSource returns the query for the tables that a function may reach.
func tablesInSource(function string) string {
	const named = `named AS (SELECT oid FROM pg_class WHERE lower(relname) IN (SELECT unnest(words) FROM source))`
	return "WITH RECURSIVE " + sourceOf(function) + ", " + named + ", " + fmt.Sprintf(reachedFrom, true)
}

// tablesNamed begins a recursive query with "named", for the tables that a use may mean.
func tablesNamed(u sql.Use, path []string) string {
	if u.Schema != "" {
		path = []string{u.Schema}
	}
	named := sameName("c.relname", u.Name)
	if path != nil {
		schemas := make([]string, len(path))
		for i, schema := range path {
			schemas[i] = sameName("n.nspname", schema)
		}
		named += " AND (" + strings.Join(schemas, " OR ") + ")"
	}
	return "WITH RECURSIVE named AS (SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE " + named + "), "
}

// tablesBehind returns the query for the tables that a use of one may reach.
func tablesBehind(u sql.Use, path []string) string {
	throughViews := slices.Contains([]string{"select", "insert", "update", "delete", "copy", "lock", "refresh"}, u.Verb)
	return tablesNamed(u, path) + fmt.Sprintf(reachedFrom, throughViews)
}

// calledByViews takes a query, "named", for some tables. It gives the volatile functions that the views among and behind them call.
const calledByViews = `used(class, id) AS (
		SELECT 'pg_class'::regclass::oid, oid FROM named
		UNION SELECT d.refclassid, d.refobjid FROM used JOIN pg_class v ON used.class = 'pg_class'::regclass AND v.oid = used.id
		JOIN pg_rewrite r ON r.ev_class = v.oid AND r.ev_type = '1' AND v.relkind = 'v'
		JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid)
	` + listNames + `(SELECT oid, proname AS relname, pronamespace FROM pg_proc WHERE provolatile = 'v') c
	JOIN pg_namespace n ON n.oid = c.pronamespace WHERE c.oid IN (SELECT id FROM used WHERE class = 'pg_proc'::regclass)`

func (c *serverCatalog) calledBy(u sql.Use, scope sql.Scope) (calls []sql.Use) {
	call := sql.Use{Verb: "call", Effect: protocols.Write}
	functions, err := c.cachedQuery(tablesNamed(u, scope.Path) + calledByViews)
	if err != nil {
		call.Extent, call.Note = sql.Database, "the server did not say whether "+u.Name+" is a view that calls a function"
		return []sql.Use{call}
	}
	for function := range strings.FieldsSeq(functions) {
		call.Schema, call.Name = decodeName(function)
		call.Note = fmt.Sprintf("the view %s calls %s(), which may write", u.Name, call.Name)
		calls = append(calls, call)
	}
	return calls
}

// maxReachedTables bounds the tables that are added to one action. Each of them makes its verdict stricter.
const maxReachedTables = 8

func (c *serverCatalog) addReachedTables(u sql.Use, scope sql.Scope, actions []protocols.Action) {
	switch {
	case u.Extent == sql.Database: // MayTouch has every table already, but for rules that name one without its database
		c.addTables(&actions[0], scope, allTables)
	case u.Extent == sql.Named && u.Name != "" && u.Verb != "call" && u.Schema != "pg_catalog":
		c.addTables(&actions[0], scope, tablesBehind(u, scope.Path))
	}
}

func (c *serverCatalog) readBy(call sql.Use, scope sql.Scope) []protocols.Action {
	read := scope.Actions(sql.Use{Verb: "select", Effect: protocols.Read, Schema: call.Schema, Name: call.Name})[:1]
	if !c.addTables(&read[0], scope, tablesInSource(call.Name)) {
		return nil
	}
	return read
}

// addTables gives an action, as aliases, those tables in a query's result that make its verdict stricter. It reports whether any does.
func (c *serverCatalog) addTables(a *protocols.Action, scope sql.Scope, query string) bool {
	before := c.policy.verdictOn(*a)
	if before == denied {
		return false
	}
	tables, err := c.cachedQuery(query)
	if err != nil {
		a.MayTouch = append(a.MayTouch, scope.EveryTable()...)
		a.Note = "the server did not say which tables this reaches"
		return true
	}
	alone, added := *a, 0
	for table := range strings.FieldsSeq(tables) {
		schema, name := decodeName(table)
		alone.Aliases = scope.Names(schema, name)
		after := c.policy.verdictOn(alone)
		if after <= before || after == asked && added == maxReachedTables {
			continue
		}
		a.Aliases = slices.Concat(a.Aliases, alone.Aliases)
		a.Note = fmt.Sprintf("it may reach the table %s.%s", schema, name)
		added++
		if after == denied {
			break
		}
	}
	return added > 0
}

func decodeName(word string) (schema, name string) {
	first, second, _ := strings.Cut(word, ".")
	schemaBytes, _ := hex.DecodeString(first) // the server has encoded them
	nameBytes, _ := hex.DecodeString(second)
	return string(schemaBytes), string(nameBytes)
}

// A verdict is a protocols.BatchVerdict as a value that can be compared.
type verdict uint8

const (
	allowed verdict = iota
	asked
	denied
)

func verdictOf(r protocols.BatchVerdict) verdict {
	switch {
	case r.Allows():
		return allowed
	case r.Denies():
		return denied
	default:
		return asked
	}
}
