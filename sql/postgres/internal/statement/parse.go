//go:build cgo

package statement

import (
	"fmt"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v5"

	"verbot/protocols"
)

const (
	maxDepth = protocols.MaxNesting
	// maxTokens bounds the parser's memory, which is some hundred bytes for each.
	maxTokens = 2_000_000
	maxText   = 4096 // of a statement's normalised text
)

// largeParseMu is held while a text of very many tokens is read.
var largeParseMu sync.Mutex

// parse also returns the literals whose values have not affected the result.
func parse(text string, params []string) (statements []Statement, unused []span) {
	switch n := estimateTokens(text); {
	case n > maxTokens:
		return []Statement{Unknown("", fmt.Sprintf("it has more than %d words and signs, which is the limit", maxTokens))}, nil
	case n > maxTokens/20:
		largeParseMu.Lock()
		defer largeParseMu.Unlock()
	}
	scan, err := pg.Scan(text)
	if err != nil {
		return []Statement{Unknown("", "it does not parse: "+err.Error())}, nil
	}
	tokens := scan.GetTokens()
	if depth(tokens) > maxDepth {
		return []Statement{
			Unknown(normalise(text, tokens), fmt.Sprintf("it is nested more than %d levels deep, which is the limit", maxDepth)),
		}, nil
	}
	tree, err := pg.Parse(text)
	if err != nil {
		return []Statement{Unknown(normalise(text, tokens), "it does not parse in the grammar of PostgreSQL 16: "+err.Error())}, nil
	}
	statements = make([]Statement, len(tree.GetStmts()))
	for i, raw := range tree.GetStmts() {
		n := 0
		for n < len(tokens) && (raw.GetStmtLen() == 0 || tokens[n].GetStart() < raw.GetStmtLocation()+raw.GetStmtLen()) {
			n++
		}
		w := classify(raw.GetStmt(), params)
		statements[i], unused = w.Statement, w.appendUnusedLiterals(unused, tokens[:n])
		statements[i].Text, tokens = normalise(text, tokens[:n]), tokens[n:]
		if i < len(statements)-1 {
			statements[i].End = int(raw.GetStmtLocation() + raw.GetStmtLen())
		}
	}
	return statements, unused
}

// estimateTokens counts each word and each sign. It passes over plain quotes, until the text has something that
// only the scanner can be trusted to read: a comment, a dollar quote or an escaped quote.
func estimateTokens(text string) (n int) {
	inWord, plain := false, true
	for i := 0; i < len(text); i++ {
		c, rest := text[i], text[i+1:]
		letter := c >= 0x80 || c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9'
		if c > ' ' && (!letter || !inWord) {
			n++
		}
		inWord = letter
		switch {
		case !plain || rest == "":
		case c == '\'' || c == '"':
			end := strings.IndexByte(rest, c)
			plain = end >= 0 && text[i+end] != '\\'
			if plain {
				i += end + 1
			}
		case c == '$' && (rest[0] < '0' || rest[0] > '9'), c == '-' && rest[0] == '-', c == '/' && rest[0] == '*':
			plain = false
		}
	}
	return n
}

func isLiteral(t pg.Token) bool {
	return t == pg.Token_SCONST || t == pg.Token_USCONST || t == pg.Token_ICONST || t == pg.Token_FCONST || t == pg.Token_BCONST ||
		t == pg.Token_XCONST
}

func isComment(t pg.Token) bool { return t == pg.Token_SQL_COMMENT || t == pg.Token_C_COMMENT }

// normalise returns the text with "?" for each literal, and one space for each comment or run of blanks.
func normalise(text string, tokens []*pg.ScanToken) string {
	var b strings.Builder
	end := int32(0)
	for _, t := range tokens {
		if isComment(t.GetToken()) || t.GetToken() == ';' && b.Len() == 0 {
			continue
		}
		if b.Len() > maxText {
			break
		}
		if t.GetStart() > end && b.Len() > 0 {
			b.WriteByte(' ')
		}
		// The scanner does not say where a name with Unicode escapes ends.
		end = max(t.GetStart(), t.GetEnd())
		if isLiteral(t.GetToken()) || t.GetToken() == pg.Token_UIDENT {
			b.WriteByte('?')
		} else {
			b.WriteString(text[t.GetStart():min(end, t.GetStart()+maxText)])
		}
	}
	return strings.TrimSuffix(b.String(), ";")
}
