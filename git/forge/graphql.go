package forge

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"
	"github.com/vektah/gqlparser/v2/parser"

	"verbot/protocols"
)

const (
	maxTokens = 50_000 // of a document
	maxFields = 1000
)

// A graphQLRequest is one request of a batch.
type graphQLRequest struct {
	document, operation string
	variables           protocols.JSON
}

func (c *apiRequest) graphQLActions() (actions []protocols.Action) {
	messages, err := c.graphQLRequests()
	if err != nil {
		return unknownActions(err.Error())
	}
	for _, m := range messages {
		more, err := m.actions()
		if err != nil {
			return unknownActions(err.Error())
		}
		actions = append(actions, more...)
		if len(actions) > maxFields {
			return unknownActions(fmt.Sprintf("it has more than the limit of %d fields", maxFields))
		}
	}
	if actions == nil {
		return unknownActions("it has no operation to run")
	}
	return actions
}

var graphQLRequestFields = []string{"query", "operationName", "variables"}

func (c *apiRequest) graphQLRequests() ([]graphQLRequest, error) {
	inForm := func(form url.Values) bool {
		return slices.ContainsFunc(append(graphQLRequestFields, "_json"), func(name string) bool {
			values, _ := restParams{certain: form}.all(name)
			return values != nil
		})
	}
	kind := c.mediaType()
	if err := c.CheckBody(); err != nil {
		return nil, err
	}
	switch {
	case c.Method != http.MethodPost && c.Method != http.MethodGet:
		return nil, errors.New("its method is not GraphQL's")
	case len(c.Body) == 0 && c.Method == http.MethodGet && c.Query == "": // GitHub responds with its schema
		return []graphQLRequest{{document: "{__schema}"}}, nil
	case len(c.Body) == 0:
		m, err := readGraphQLRequest(func(name string) ([]string, bool) { return restParams{certain: c.query}.all(name) })
		return []graphQLRequest{m}, err
	case inForm(c.query):
		return nil, errors.New("it has an operation in its query and a body too")
	case kind == "application/graphql":
		return []graphQLRequest{{document: string(c.Body)}}, nil
	}
	doc, err := protocols.ParseJSON(c.Body)
	if err != nil {
		return nil, fmt.Errorf("its body cannot be read: %w", err)
	}
	if kind != jsonType {
		form, _ := url.ParseQuery(strings.ReplaceAll(string(c.Body), ";", "&"))
		if inForm(form) || strings.Contains(kind, "multipart/") {
			return nil, errors.New("its body can also be read as a form")
		}
	}
	var messages []graphQLRequest
	for item := range doc.Batch() {
		if len(messages) == maxFields {
			return nil, fmt.Errorf("it has more than the limit of %d operations", maxFields)
		}
		m, err := readGraphQLRequest(func(name string) (values []string, exact bool) {
			for _, value := range item.Named(name) {
				values = append(values, cmp.Or(value.Text(), strings.Trim(string(value), `"`)))
			}
			return values, values == nil || !item.Get(name).Absent()
		})
		if err != nil {
			return nil, err
		}
		// GitLab takes a batch from "_json", and some servers take a persisted query from the others.
		for _, name := range []string{"_json", "id", "documentId", "extensions"} {
			if item.Named(name) != nil {
				return nil, errors.New("it may name an operation that is stored on the server")
			}
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func readGraphQLRequest(field func(name string) (values []string, exact bool)) (m graphQLRequest, err error) {
	var variables string
	for i, to := range []*string{&m.document, &m.operation, &variables} {
		values, exact := field(graphQLRequestFields[i])
		if len(values) > 1 || !exact {
			return m, fmt.Errorf("servers differ in which %s they would take from it", graphQLRequestFields[i])
		}
		*to = strings.Join(values, "")
	}
	m.variables, err = protocols.ParseJSON([]byte(cmp.Or(variables, "{}")))
	if err != nil {
		return m, fmt.Errorf("its variables cannot be read: %w", err)
	}
	return m, nil
}

var errTooManyTokens = fmt.Errorf("it is not valid GraphQL, or has more than the limit of %d tokens", maxTokens)

func (m graphQLRequest) parse() (*ast.QueryDocument, error) {
	// A lone carriage return ends a comment for the specification, and not for every server.
	if strings.Contains(strings.ReplaceAll(m.document, "\r\n", ""), "\r") {
		return nil, errors.New("servers differ in where they end its lines")
	}
	if tooDeep(m.document) {
		return nil, protocols.ErrNesting
	}
	doc, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: m.document}, maxTokens)
	if err != nil {
		return nil, errTooManyTokens
	}
	return doc, nil
}

// actions returns the actions of the operation that would run.
func (m graphQLRequest) actions() (actions []protocols.Action, err error) {
	doc, err := m.parse()
	if err != nil {
		return nil, err
	}
	for _, op := range doc.Operations {
		// If the name does not select one operation, a server refuses the request or runs any of them.
		if m.operation != "" && op.Name != m.operation && doc.Operations.ForName(m.operation) != nil {
			continue
		}
		o := operation{doc, op, m.variables}
		for _, field := range o.fields(op.SelectionSet, map[string]bool{}) {
			actions = append(actions, o.classify(field)...)
			if len(actions) > maxFields {
				return actions, nil
			}
		}
	}
	return actions, nil
}

// tooDeep reports whether the brackets nest too deeply, within as many tokens as the parser would read.
func tooDeep(document string) bool {
	tokens := lexer.New(&ast.Source{Input: document})
	depth := 0
	for range maxTokens {
		token, err := tokens.ReadToken()
		switch {
		case err != nil, token.Kind == lexer.EOF:
			return false
		case token.Kind == lexer.BraceL, token.Kind == lexer.BracketL:
			depth++
			if depth > protocols.MaxNesting {
				return true
			}
		case token.Kind == lexer.BraceR, token.Kind == lexer.BracketR:
			depth--
		}
	}
	return false
}
