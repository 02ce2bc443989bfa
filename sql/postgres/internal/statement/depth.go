//go:build cgo

package statement

import pg "github.com/pganalyze/pg_query_go/v5"

// A level is the inside of a pair of brackets, or of CASE and END.
type level struct {
	isCase bool
	// chain counts the joins and set operations, which nest across commas.
	chain int
	// run counts the operators and keywords of the current item of a list, inner is the depth of its deepest
	// brackets, and deepest is the depth of the deepest item before it.
	run, inner, deepest int
	// between counts the ANDs to come that end no item.
	between int
}

func (l *level) endItem() {
	l.deepest, l.run, l.inner = max(l.deepest, l.run+l.inner), 0, 0
}

// depth bounds the depth of the tree that the tokens could parse to. The parser writes its tree out by recursion in C,
// where running out of stack ends the process, and its grammar can nest to the left without end: 1+1+1+...
// Lists are flat, and so are runs of AND and OR.
func depth(tokens []*pg.ScanToken) int {
	levels := []level{{}}
	leave := func() {
		last := len(levels) - 1
		levels[last].endItem()
		outer := &levels[last-1]
		outer.inner, outer.run = max(outer.inner, levels[last].chain+levels[last].deepest), outer.run+1
		levels = levels[:last]
	}
	leaveCases := func() { // a keyword that names a column opens what nothing closes
		for levels[len(levels)-1].isCase {
			leave()
		}
	}
	var previous pg.Token
	for _, t := range tokens {
		token, l := t.GetToken(), &levels[len(levels)-1]
		switch {
		case isComment(token):
			continue
		case len(levels) > maxDepth:
			return len(levels)
		case previous == '.' && t.GetKeywordKind() != pg.KeywordKind_NO_KEYWORD, token == '.', token == pg.Token_IDENT,
			token == pg.Token_PARAM, isLiteral(token):
		case token == '(', token == '[', token == pg.Token_CASE:
			levels = append(levels, level{isCase: token == pg.Token_CASE})
		case token == pg.Token_END_P && l.isCase:
			leave()
		case token == ')', token == ']':
			leaveCases()
			if len(levels) > 1 {
				leave()
			}
		case token == pg.Token_UNION, token == pg.Token_INTERSECT, token == pg.Token_EXCEPT, token == pg.Token_JOIN:
			leaveCases()
			levels[len(levels)-1].endItem()
			levels[len(levels)-1].chain++
		case token == ';':
			leaveCases()
			l = &levels[len(levels)-1]
			l.endItem()
			l.deepest, l.chain = max(l.deepest, l.chain), 0
		case token == pg.Token_BETWEEN:
			l.run, l.between = l.run+1, l.between+1
		case token == pg.Token_AND && l.between > 0:
			l.between--
		case token == ',', token == pg.Token_AND, token == pg.Token_OR, token == pg.Token_WHEN:
			l.endItem()
		default:
			l.run++
		}
		previous = token
	}
	for len(levels) > 1 {
		leave()
	}
	levels[0].endItem()
	return levels[0].chain + levels[0].deepest
}
