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

	"verbot/internal/protocols"
)

const (
	maxTokens  = 50_000 // of a document
	maxNesting = 1000
	maxFields  = 1000
)

// A message is one GraphQL request of a batch.
type message struct {
	document, operation string
	variables           protocols.JSON
}

func (c *call) graphQLActions() (actions []protocols.Action) {
	messages, err := c.messages()
	for _, m := range messages {
		var more []protocols.Action
		if more, err = m.actions(); err != nil {
			break
		}
		if actions = append(actions, more...); len(actions) > maxFields {
			err = fmt.Errorf("it has more than the limit of %d fields", maxFields)
			break
		}
	}
	if err != nil || actions == nil {
		return unknown(cmp.Or(err, errors.New("it has no operation to run")).Error())
	}
	return actions
}

var messageFields = []string{"query", "operationName", "variables"}

func (c *call) messages() ([]message, error) {
	inForm := func(form url.Values) bool {
		return slices.ContainsFunc(append(messageFields, "_json"), func(name string) bool { values, _ := params{sure: form}.all(name); return values != nil })
	}
	kind := c.mediaType()
	switch {
	case c.Partial || c.Header["Content-Encoding"] != nil:
		return nil, errors.New("its body cannot be read as it is")
	case c.Method != http.MethodPost && c.Method != http.MethodGet:
		return nil, errors.New("its method is not GraphQL's")
	case len(c.Body) == 0 && c.Method == http.MethodGet && c.Query == "": // GitHub answers with its schema
		return []message{{document: "{__schema}"}}, nil
	case len(c.Body) == 0:
		m, err := readMessage(func(name string) ([]string, bool) { return params{sure: c.query}.all(name) })
		return []message{m}, err
	case inForm(c.query):
		return nil, errors.New("it has an operation in its query and a body too")
	case kind == "application/graphql":
		return []message{{document: string(c.Body)}}, nil
	}
	doc, err := protocols.ParseJSON(c.Body)
	if err != nil {
		return nil, fmt.Errorf("its body cannot be read: %w", err)
	}
	if kind != jsonType {
		if form, _ := url.ParseQuery(strings.ReplaceAll(string(c.Body), ";", "&")); inForm(form) || strings.Contains(kind, "multipart/") {
			return nil, errors.New("its body can also be read as a form")
		}
	}
	batch := doc.Items()
	if doc[0] != '[' {
		batch = slices.Values([]protocols.JSON{doc})
	}
	var messages []message
	for item := range batch {
		if len(messages) == maxFields {
			return nil, fmt.Errorf("it has more than the limit of %d operations", maxFields)
		}
		m, err := readMessage(func(name string) (values []string, exact bool) {
			for _, value := range item.Named(name) {
				values = append(values, cmp.Or(value.Text(), strings.Trim(string(value), `"`)))
			}
			return values, values == nil || !item.Get(name).Absent()
		})
		// GitLab takes a batch from "_json", and some servers a stored query from the others.
		if err != nil || slices.ContainsFunc([]string{"_json", "id", "documentId", "extensions"}, func(name string) bool { return item.Named(name) != nil }) {
			return nil, cmp.Or(err, errors.New("it may name an operation that is stored on the server"))
		}
		messages = append(messages, m)
	}
	return messages, nil
}

func readMessage(field func(name string) (values []string, exact bool)) (m message, err error) {
	var variables string
	for i, to := range []*string{&m.document, &m.operation, &variables} {
		values, exact := field(messageFields[i])
		if len(values) > 1 || !exact {
			return m, fmt.Errorf("servers differ in which %s they would take from it", messageFields[i])
		}
		*to = strings.Join(values, "")
	}
	if m.variables, err = protocols.ParseJSON([]byte(cmp.Or(variables, "{}"))); err != nil {
		return m, fmt.Errorf("its variables cannot be read: %w", err)
	}
	return m, nil
}

// actions returns those of the operation that would run.
func (m message) actions() (actions []protocols.Action, err error) {
	// A lone carriage return ends a comment for the specification, and not for every server.
	if strings.Contains(strings.ReplaceAll(m.document, "\r\n", ""), "\r") {
		return nil, errors.New("servers differ in where they end its lines")
	}
	if tooDeep(m.document) {
		return nil, fmt.Errorf("it is nested deeper than the limit of %d levels", maxNesting)
	}
	doc, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: m.document}, maxTokens)
	if err != nil {
		return nil, fmt.Errorf("it is not valid GraphQL, or has more than the limit of %d tokens", maxTokens)
	}
	for _, op := range doc.Operations {
		// Where the name does not single one out, a server refuses it or takes any.
		if m.operation != "" && op.Name != m.operation && doc.Operations.ForName(m.operation) != nil {
			continue
		}
		o := operation{doc, op, m.variables}
		for _, field := range o.fields(op.SelectionSet, map[string]bool{}) {
			if actions = append(actions, o.classify(field)...); len(actions) > maxFields {
				return actions, nil
			}
		}
	}
	return actions, nil
}

// tooDeep looks at the brackets of as much of a document as the parser would.
func tooDeep(document string) bool {
	tokens, depth := lexer.New(&ast.Source{Input: document}), 0
	for range maxTokens {
		switch token, err := tokens.ReadToken(); {
		case err != nil, token.Kind == lexer.EOF:
			return false
		case token.Kind == lexer.BraceL, token.Kind == lexer.BracketL:
			if depth++; depth > maxNesting {
				return true
			}
		case token.Kind == lexer.BraceR, token.Kind == lexer.BracketR:
			depth--
		}
	}
	return false
}

type operation struct {
	doc *ast.QueryDocument
	*ast.OperationDefinition
	variables protocols.JSON
}

// fields returns those of a selection, through its fragments. One that a directive may skip still counts.
func (o operation) fields(set ast.SelectionSet, spread map[string]bool) (fields []*ast.Field) {
	for _, selection := range set {
		switch s := selection.(type) {
		case *ast.Field:
			fields = append(fields, s)
		case *ast.InlineFragment:
			fields = append(fields, o.fields(s.SelectionSet, spread)...)
		case *ast.FragmentSpread:
			if spread[s.Name] {
				continue
			}
			spread[s.Name] = true
			for _, fragment := range o.doc.Fragments {
				if fragment.Name == s.Name {
					fields = append(fields, o.fields(fragment.SelectionSet, spread)...)
				}
			}
		}
	}
	return fields
}

// below returns the fields at every depth under one.
func (o operation) below(field *ast.Field) []*ast.Field {
	spread := map[string]bool{}
	all := o.fields(field.SelectionSet, spread)
	for i := 0; i < len(all); i++ {
		all = append(all, o.fields(all[i].SelectionSet, spread)...)
	}
	return all
}

// An input is an argument's value, written in the document or given as a variable.
type input struct {
	operation
	literal *ast.Value
	json    protocols.JSON
}

// arguments returns a field's arguments as one object.
func (o operation) arguments(field *ast.Field) input {
	object := &ast.Value{Kind: ast.ObjectValue}
	for _, a := range field.Arguments {
		object.Children = append(object.Children, &ast.ChildValue{Name: a.Name, Value: a.Value})
	}
	return input{operation: o, literal: object}
}

// at returns every value at a path. A list stands for its items, and a name that is given twice for both values.
func (in input) at(path ...string) (found []input) {
	with := func(literal *ast.Value, json protocols.JSON, path []string) {
		if literal != nil || json != nil {
			found = append(found, input{in.operation, literal, json}.at(path...)...)
		}
	}
	switch v := in.literal; {
	case v == nil && in.json[0] == '[':
		for item := range in.json.Items() {
			with(nil, item, path)
		}
	case v != nil && v.Kind == ast.Variable:
		with(nil, in.variables.Get(v.Raw), path)
		for _, definition := range in.VariableDefinitions {
			if definition.Variable == v.Raw && in.variables.Get(v.Raw) == nil {
				with(definition.DefaultValue, nil, path)
			}
		}
	case v != nil && v.Kind == ast.ListValue:
		for _, item := range v.Children {
			with(item.Value, nil, path)
		}
	case len(path) == 0:
		return []input{in}
	case v == nil:
		with(nil, in.json.Get(path[0]), path[1:])
	default:
		for _, child := range v.Children {
			if child.Name == path[0] {
				with(child.Value, nil, path[1:])
			}
		}
	}
	return found
}

// texts returns the values at a path as text, but for those that are null.
func (in input) texts(path ...string) (texts []string) {
	for _, value := range in.at(path...) {
		switch {
		case value.literal != nil && value.literal.Kind != ast.NullValue:
			texts = append(texts, value.literal.Raw)
		case value.literal == nil && !value.json.Absent():
			texts = append(texts, cmp.Or(value.json.Text(), string(value.json[:min(len(value.json), 64)])))
		}
	}
	return texts
}
