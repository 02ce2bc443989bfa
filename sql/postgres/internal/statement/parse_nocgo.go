//go:build !cgo

package statement

func parse(string, []string) ([]Statement, []span) {
	return []Statement{Unknown("", "this verbot was built without cgo, and so without the SQL parser")}, nil
}
