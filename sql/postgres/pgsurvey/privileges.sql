WITH mine AS (
  -- The roles whose privileges it has, or can have by SET ROLE.
  SELECT * FROM pg_roles
  WHERE rolname = session_user OR NOT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user) AND (pg_has_role(oid, 'USAGE')
    OR pg_has_role(oid, CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'SET' ELSE 'MEMBER' END))
), schemas AS (
  SELECT * FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> 'information_schema'
), tables AS (
  SELECT n.nspname AS schema, c.relname AS name,
    bool_or(has_schema_privilege(m.oid, n.oid, 'USAGE') AND has_any_column_privilege(m.oid, c.oid, 'SELECT')) AS "select",
    bool_or(has_schema_privilege(m.oid, n.oid, 'USAGE') AND has_any_column_privilege(m.oid, c.oid, 'INSERT')) AS "insert",
    bool_or(has_schema_privilege(m.oid, n.oid, 'USAGE') AND has_any_column_privilege(m.oid, c.oid, 'UPDATE')) AS "update",
    bool_or(has_schema_privilege(m.oid, n.oid, 'USAGE') AND has_table_privilege(m.oid, c.oid, 'DELETE')) AS "delete",
    bool_or(has_schema_privilege(m.oid, n.oid, 'USAGE') AND has_table_privilege(m.oid, c.oid, 'TRUNCATE')) AS "truncate",
    bool_or(pg_has_role(m.oid, c.relowner, 'USAGE')) AS owns,
    bool_or(pg_has_role(m.oid, n.nspowner, 'USAGE')) AS "ownsSchema"
  FROM pg_class c JOIN schemas n ON n.oid = c.relnamespace CROSS JOIN mine m
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')
  GROUP BY 1, 2 ORDER BY 1, 2 LIMIT 2001
)
SELECT json_build_object(
  'user', session_user,
  'attributes', (SELECT array_remove(ARRAY[
    CASE WHEN bool_or(rolsuper) THEN 'superuser' END, CASE WHEN bool_or(rolcreaterole) THEN 'createrole' END,
    CASE WHEN bool_or(rolcreatedb) THEN 'createdb' END, CASE WHEN bool_or(rolreplication) THEN 'replication' END,
    CASE WHEN bool_or(rolbypassrls) THEN 'bypassrls' END], NULL) FROM mine),
  'roles', (SELECT json_agg(rolname ORDER BY rolname) FROM mine WHERE rolname <> session_user),
  'databases', (SELECT json_agg(datname ORDER BY datname) FROM pg_database
    WHERE datallowconn AND NOT datistemplate AND datname <> current_database() AND has_database_privilege(oid, 'CONNECT')),
  'creates', (SELECT bool_or(has_database_privilege(oid, current_database(), 'CREATE')) FROM mine),
  'owns', (SELECT bool_or(pg_has_role(m.oid, d.datdba, 'USAGE')) FROM mine m, pg_database d WHERE d.datname = current_database()),
  'schemas', (SELECT json_agg(json_build_object('name', nspname,
    'creates', (SELECT bool_or(has_schema_privilege(m.oid, n.oid, 'CREATE')) FROM mine m)) ORDER BY nspname) FROM schemas n),
  'tables', (SELECT json_agg(t) FROM tables t))
