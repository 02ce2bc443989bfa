#!/bin/sh
# Writes the tables of names from a new cluster's catalogs. Run it as an ordinary user, with the test tools on the PATH.
set -eu
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
initdb-18 --no-sync --auth trust -D "$data" >/dev/null

names() {
	echo "$1" | postgres-18 --single -D "$data" postgres 2>/dev/null | sed -n 's/.*1: name = "\([^"]*\)".*/\1/p' | LC_ALL=C sort
}

names "SELECT proname AS name FROM pg_proc GROUP BY 1 HAVING bool_and(provolatile <> 'v')" >functions.txt
names "SELECT relname AS name FROM pg_class WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind IN ('r', 'v')" >catalogs.txt
names "SELECT lower(name) AS name FROM pg_settings WHERE context = 'user'" >settings.txt
