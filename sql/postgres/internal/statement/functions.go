package statement

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"verbot/protocols"
	"verbot/sql"
)

//go:generate ./generate.sh

var (
	// nonVolatileFunctions are the built-in functions that are not volatile.
	//go:embed functions.txt
	nonVolatileFunctions string
	// userSettings are the settings that any user may change.
	//go:embed settings.txt
	userSettings string
)

func wordSet(names string) map[string]bool {
	all := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		all[name] = true
	}
	return all
}

// builtIn has the built-in functions that read, unless effects says otherwise. Those written here are volatile, or of older versions
// or extensions.
var builtIn = sync.OnceValue(func() map[string]bool {
	return wordSet(nonVolatileFunctions + `
		amvalidate array_sample array_shuffle clock_timestamp current_query currtid2 currval gen_random_uuid lastval random random_normal
		setseed timeofday ts_rewrite txid_status uuidv4 uuidv7 set_config
		pg_available_wal_summaries pg_blocking_pids pg_collation_actual_version pg_control_checkpoint pg_control_init pg_control_recovery
		pg_control_system pg_current_logfile pg_current_wal_flush_lsn pg_current_wal_insert_lsn pg_current_wal_lsn
		pg_database_collation_actual_version pg_database_size pg_export_snapshot pg_indexes_size pg_is_in_recovery pg_is_wal_replay_paused
		pg_isolation_test_session_is_blocked pg_jit_available pg_last_committed_xact pg_last_wal_receive_lsn pg_last_wal_replay_lsn
		pg_last_xact_replay_timestamp pg_lock_status pg_notification_queue_usage pg_partition_ancestors pg_partition_tree pg_prepared_xact
		pg_relation_size pg_replication_origin_progress pg_replication_origin_session_is_setup pg_replication_origin_session_progress
		pg_safe_snapshot_blocking_pids pg_sequence_last_value pg_show_replication_origin_status pg_sleep pg_sleep_for pg_sleep_until
		pg_stat_clear_snapshot pg_stat_force_next_flush pg_stat_have_stats pg_table_size pg_tablespace_size pg_total_relation_size
		pg_xact_commit_timestamp pg_xact_commit_timestamp_origin pg_xact_status pg_advisory_unlock
		pg_advisory_unlock_all pg_advisory_unlock_shared
		pg_timezone_abbrevs pg_stat_statements pg_stat_statements_info pg_buffercache_pages pg_buffercache_summary
		pg_relpages pg_freespace`)
})

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func isBuiltIn(name string) bool {
	return builtIn()[name] || hasPrefix(name, "pg_get_", "pg_stat_get_")
}

type effect struct {
	protocols.Effect
	why string
}

const runsText = "runs SQL that is given as text"

// effects has the functions that are not reads, those of well-known extensions too. A read-only transaction stops few of them.
var effects = sync.OnceValue(func() map[string]effect {
	all := map[string]effect{}
	add := func(e protocols.Effect, why, names string) {
		for name := range strings.FieldsSeq(names) {
			all[name] = effect{e, why}
		}
	}
	add(protocols.Write, "changes a sequence", "nextval setval")
	add(protocols.Write, "uses up a transaction id", "txid_current pg_current_xact_id")
	add(protocols.Write, "notifies other sessions", "pg_notify pg_logical_emit_message")
	add(protocols.Write, "works on large objects", `
		lo_close lo_creat lo_create lo_from_bytea lo_get lo_lseek lo_lseek64 lo_open lo_put lo_tell lo_tell64 loread lowrite`)
	add(protocols.Destructive, "removes stored data", `
		lo_unlink lo_truncate lo_truncate64 drop_chunks heap_force_kill heap_force_freeze pg_truncate_visibility_map`)
	add(protocols.Destructive, "ends another's work", "pg_terminate_backend pg_cancel_backend")
	add(protocols.Destructive, "disturbs replication", `
		pg_drop_replication_slot pg_replication_origin_drop pg_promote pg_replication_slot_advance pg_logical_slot_get_changes
		pg_logical_slot_get_binary_changes`)
	add(protocols.Unknown, "writes the server's files", "lo_export pg_file_write pg_file_rename pg_file_unlink")
	add(protocols.Write, "takes a lock that others may wait for", `
		pg_advisory_lock pg_advisory_lock_shared pg_advisory_xact_lock pg_advisory_xact_lock_shared pg_try_advisory_lock
		pg_try_advisory_lock_shared pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared`)
	add(protocols.Destructive, "discards statistics", `
		pg_stat_reset pg_stat_reset_replication_slot pg_stat_reset_shared pg_stat_reset_single_function_counters
		pg_stat_reset_single_table_counters pg_stat_reset_slru pg_stat_reset_subscription_stats pg_stat_statements_reset`)
	add(protocols.Write, "changes the server's state", `
		brin_desummarize_range brin_summarize_new_values brin_summarize_range gin_clean_pending_list pg_backup_start pg_backup_stop
		pg_start_backup pg_stop_backup pg_switch_wal pg_create_restore_point pg_reload_conf pg_rotate_logfile pg_rotate_logfile_old
		pg_log_backend_memory_contexts pg_import_system_collations pg_prewarm pg_wal_replay_pause pg_wal_replay_resume
		pg_create_logical_replication_slot pg_create_physical_replication_slot pg_copy_logical_replication_slot
		pg_copy_physical_replication_slot pg_replication_origin_create pg_replication_origin_session_setup autoprewarm_dump_now
		autoprewarm_start_worker`)
	add(protocols.Secret, "reads the server's files", `
		lo_import pg_read_file pg_read_file_old pg_read_binary_file pg_stat_file pg_ls_dir pg_ls_archive_statusdir pg_ls_logdir
		pg_ls_logicalmapdir pg_ls_logicalsnapdir pg_ls_replslotdir pg_ls_tmpdir pg_ls_waldir pg_hba_file_rules pg_ident_file_mappings
		pg_show_all_file_settings`)
	add(protocols.Secret, "can read any table, the password catalogs too", `
		table_to_xml table_to_xml_and_xmlschema schema_to_xml schema_to_xml_and_xmlschema database_to_xml database_to_xml_and_xmlschema
		get_raw_page bt_page_items pg_logical_slot_peek_changes pg_logical_slot_peek_binary_changes pg_get_wal_block_info`)
	add(protocols.Unknown, runsText, `
		query_to_xml query_to_xml_and_xmlschema query_to_xmlschema cursor_to_xml cursor_to_xmlschema ts_stat ts_rewrite crosstab
		crosstab2 crosstab3 crosstab4 connectby xpath_table pg_background_launch`)
	add(protocols.Unknown, "reaches another server", `
		dblink dblink_exec dblink_connect dblink_connect_u dblink_open dblink_send_query http_get http_post http_put http_patch
		http_delete http_head query_export_to_s3 table_import_from_s3`)
	return all
})

// functionUse returns the use that a call is, unless it reads or is left to the second lock. The schema is not looked at,
// since an extension can be put in any.
func functionUse(name string) (u sql.Use, judged bool) {
	e, judged := effects()[name]
	switch {
	case judged:
	case isBuiltIn(name) && !hasPrefix(name, "binary_upgrade_"):
		return u, false
	case hasPrefix(name, "pg_", "binary_upgrade_", "dblink_", "RI_FKey_", "plpgsql_"):
		e = effect{protocols.Unknown, "belongs to the server, and is not known to be a read"}
	default:
		return u, false
	}
	u = sql.Use{
		Verb: "call", Effect: e.Effect, Schema: "pg_catalog", Name: name, Unusual: e.Effect != protocols.Write, Note: name + "() " + e.why,
	}
	if e.Effect == protocols.Unknown || e.Effect == protocols.Secret {
		u.Extent = sql.Server
	}
	return u, true
}

// LockBypassNames returns the names, of functions and of password catalogs and columns, by which a function's body would do what
// a read-only transaction does not stop and a read may not do. Commas separate them.
var LockBypassNames = sync.OnceValue(func() string {
	names := []string{"rolpassword", "pg_shadow", "umoptions", "subconninfo"}
	for name, e := range effects() {
		if e.Effect != protocols.Write && e.why != runsText {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
})
