package nss

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// This writes just enough of SQLite's file format (https://www.sqlite.org/fileformat.html) for one table that fits on one
// page. A driver would add megabytes to the program, and would need a file on disk.

const (
	pageSize       = 4096
	fileHeaderSize = 100
	// maxRecord is the longest that needs no overflow page.
	maxRecord = pageSize - 35
)

// A table has blobs in its columns, after one named id that numbers its rows from 1. A nil blob is NULL.
type table struct {
	name    string
	columns []string
	rows    [][][]byte
}

// A field is a value in a record, with the serial type that gives its kind and length.
type field struct {
	serialType int
	content    []byte
}

func textField(s string) field { return field{13 + 2*len(s), []byte(s)} }

func blobField(b []byte) field {
	if b == nil {
		return field{}
	}
	return field{12 + 2*len(b), b}
}

// sqliteFile returns two pages: the schema, and the table.
func (t table) sqliteFile() ([]byte, error) {
	create := fmt.Sprintf("CREATE TABLE %s (id INTEGER PRIMARY KEY, %s)", t.name, strings.Join(t.columns, ", "))
	rootPage := field{1, []byte{2}}
	schema := record(textField("table"), textField(t.name), textField(t.name), rootPage, textField(create))
	var records [][]byte
	for _, row := range t.rows {
		fields := []field{{}} // the id is stored as the row's key
		for _, blob := range row {
			fields = append(fields, blobField(blob))
		}
		records = append(records, record(fields...))
	}
	first, err := leafPage(fileHeader(), schema)
	if err != nil {
		return nil, err
	}
	second, err := leafPage(nil, records...)
	return append(first, second...), err
}

func fileHeader() []byte {
	header := make([]byte, fileHeaderSize)
	copy(header, "SQLite format 3\x00")
	binary.BigEndian.PutUint16(header[16:], pageSize)
	copy(header[18:], []byte{1, 1, 0, 64, 32, 32}) // no write-ahead log, no reserved bytes, and three constants
	binary.BigEndian.PutUint32(header[28:], 2)     // pages
	binary.BigEndian.PutUint32(header[44:], 4)     // the schema's format
	binary.BigEndian.PutUint32(header[56:], 1)     // UTF-8
	return header
}

// record takes fewer than 64 fields, so that the length of its header fits in one byte.
func record(fields ...field) []byte {
	var types, contents []byte
	for _, f := range fields {
		types = append(types, varint(f.serialType)...)
		contents = append(contents, f.content...)
	}
	return slices.Concat(varint(1+len(types)), types, contents)
}

// leafPage returns a page of a table's b-tree: the prefix, a header, the cells' offsets, and at its end the cells.
func leafPage(prefix []byte, records ...[]byte) ([]byte, error) {
	const tableLeaf, headerSize = 0x0d, 8
	page := make([]byte, pageSize)
	header := page[copy(page, prefix):]
	cellsStart := pageSize
	offsetsEnd := len(prefix) + headerSize + 2*len(records)
	for i, r := range records {
		cell := slices.Concat(varint(len(r)), varint(i+1), r)
		cellsStart -= len(cell)
		if len(r) > maxRecord || cellsStart < offsetsEnd {
			return nil, errors.New("the certificate is too large for a database of one page")
		}
		copy(page[cellsStart:], cell)
		binary.BigEndian.PutUint16(header[headerSize+2*i:], uint16(cellsStart))
	}
	header[0] = tableLeaf
	binary.BigEndian.PutUint16(header[3:], uint16(len(records)))
	binary.BigEndian.PutUint16(header[5:], uint16(cellsStart))
	return page, nil
}

// varint is SQLite's, which unlike that of encoding/binary is big-endian.
func varint(n int) []byte {
	encoded := []byte{byte(n & 0x7f)}
	for n >>= 7; n > 0; n >>= 7 {
		encoded = slices.Insert(encoded, 0, byte(n)|0x80)
	}
	return encoded
}
