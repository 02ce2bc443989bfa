//go:build linux

package e2e

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["drivecursors"] = driveCursors }

// drivecursors ENVFILE reads the view "trap", which deletes, through cursors. The policy allows held cursors and inserts into notes.
func driveCursors(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	defer cancel()
	d := &driver{TestScript: ts, ctx: ctx}
	d.guarded = d.connect(guardedURL(ts, args[0]))

	// A cursor takes the name of a portal whose write was allowed.
	d.Check(d.exec("BEGIN"))
	insert := &pgproto3.Parse{Query: "INSERT INTO notes VALUES ('lost')"}
	d.equal(d.exchange(1, insert, &pgproto3.Bind{DestinationPortal: "p"}, &pgproto3.Sync{}), "12Z")
	d.Check(d.exec("CLOSE p; DECLARE p CURSOR FOR TABLE trap"))
	d.fails(d.exec("FETCH p"), "25006", "read-only transaction")
	d.Check(d.exec("ROLLBACK"))

	// The query of a held cursor runs at the commit.
	d.equal(d.exchange(1, &pgproto3.Parse{Name: "hold", Query: "DECLARE h CURSOR WITH HOLD FOR TABLE trap"}, &pgproto3.Sync{}), "1Z")
	d.fails(d.exec("BEGIN; EXECUTE hold; COMMIT /* unseen */"), "42501", "by another name")
}
