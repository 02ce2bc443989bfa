//go:build !cgo

package statement

func parse(string, []string) []Statement {
	return []Statement{Unknown("", "this verbot was built without cgo, and so without the SQL parser")}
}
