package statement

import (
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
	"verbot/sql"
)

// harmlessSettings has the settings that change nothing beyond the session: the users' own, and a few that measure.
var harmlessSettings = sync.OnceValue(func() map[string]bool {
	all := wordSet(userSettings + " seed track_io_timing lc_messages default_with_oids force_parallel_mode")
	delete(all, "local_preload_libraries")
	return all
})

// protectedExtensions are the extensions whose settings enforce security or auditing, or reach beyond the session.
var protectedExtensions = []string{
	"pgaudit", "anon", "safeupdate", "rds", "cloudsql", "supautils", "auto_explain", "pg_stat_statements", "sepgsql", "plperl",
	"pltcl", "cron",
}

// SettingUse returns the use that gives a setting a value. The value is "?" if it is not known.
func SettingUse(name, value string) sql.Use {
	name = strings.ToLower(name)
	u := sql.Use{Verb: "set", Effect: protocols.Read, Extent: sql.Session}
	escalate := func(effect protocols.Effect, extent sql.Extent, note string) {
		u = sql.Use{Verb: "set", Effect: effect, Extent: extent, Unusual: true, Note: note}
	}
	extension, _, custom := strings.Cut(name, ".")
	switch {
	case name == "transaction_read_only", name == "default_transaction_read_only":
		if !isOn(value) {
			u = ReadWriteUse()
		}
	case name == "role" && value == "none":
	case name == "role", name == "session_authorization":
		escalate(protocols.Write, sql.Database, "it takes on another user's rights")
	case name == "standard_conforming_strings" && !isOn(value), name == "client_encoding" && IsAmbiguousEncoding(value):
		escalate(protocols.Unknown, sql.Server, "after this change to "+name+", the server could read a statement differently from verbot")
	case name == "search_path" && mayLeadWithTemp(value):
		escalate(protocols.Write, sql.Named, "with pg_temp first in the search path, even a read-only transaction creates that schema")
	case custom && slices.Contains(protectedExtensions, extension), !custom && !harmlessSettings()[name]:
		escalate(protocols.Unknown, sql.Server, name+" is not a setting that is known to be harmless")
	}
	return u
}

// mayLeadWithTemp reports whether pg_temp could be the first schema of a path that exists. Last in a list, it is the usual precaution.
func mayLeadWithTemp(path string) bool {
	at := strings.Index(strings.ToLower(path), "pg_temp")
	return path == "?" || at >= 0 && !strings.Contains(path[:at], "public") && !strings.Contains(path[:at], "pg_catalog")
}

// ReadWriteUse returns the use that asks for a transaction that can write.
func ReadWriteUse() sql.Use {
	return sql.Use{Verb: "set", Effect: protocols.Write, Unusual: true, Note: "it would let the connection write"}
}

// AffectsSearchPath reports whether a setting affects the search path. The empty name stands for all settings.
func AffectsSearchPath(name string) bool {
	return slices.Contains([]string{"", "search_path", "role", "session_authorization"}, strings.ToLower(name))
}

func isOn(value string) bool {
	return slices.Contains([]string{"on", "true", "yes", "1", "t", "y"}, strings.ToLower(value))
}

func isOff(value string) bool {
	return slices.Contains([]string{"off", "false", "0"}, strings.ToLower(value))
}

// IsAmbiguousEncoding reports whether an encoding may have a character with a byte that is ASCII, such as a backslash.
func IsAmbiguousEncoding(encoding string) bool {
	name := strings.Map(func(r rune) rune { // as the server reads it
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(encoding))
	return !hasPrefix(name, "utf8", "unicode", "sqlascii", "latin", "iso8859", "win125", "windows125", "win866", "win874", "koi8", "euc")
}
