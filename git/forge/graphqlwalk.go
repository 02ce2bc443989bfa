package forge

import (
	"cmp"

	"github.com/vektah/gqlparser/v2/ast"

	"verbot/protocols"
)

// An operation is a query or mutation of a GraphQL document, with the variables that it is given.
type operation struct {
	doc *ast.QueryDocument
	*ast.OperationDefinition
	variables protocols.JSON
}

// fields returns the fields of a selection set, following its fragments. A field that a directive may skip still counts.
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

// descendants returns the fields at every depth under one.
func (o operation) descendants(field *ast.Field) []*ast.Field {
	spread := map[string]bool{}
	all := o.fields(field.SelectionSet, spread)
	for i := 0; i < len(all); i++ {
		all = append(all, o.fields(all[i].SelectionSet, spread)...)
	}
	return all
}

// An argumentValue is an argument's value, written in the document or given as a variable.
type argumentValue struct {
	operation
	literal *ast.Value
	json    protocols.JSON
}

// arguments returns a field's arguments as one object.
func (o operation) arguments(field *ast.Field) argumentValue {
	object := &ast.Value{Kind: ast.ObjectValue}
	for _, a := range field.Arguments {
		object.Children = append(object.Children, &ast.ChildValue{Name: a.Name, Value: a.Value})
	}
	return argumentValue{operation: o, literal: object}
}

// valuesAt returns every value at a path. A list stands for its items, and a name that is given twice for both values.
func (in argumentValue) valuesAt(path ...string) (found []argumentValue) {
	with := func(literal *ast.Value, json protocols.JSON, path []string) {
		if literal != nil || json != nil {
			found = append(found, argumentValue{in.operation, literal, json}.valuesAt(path...)...)
		}
	}
	v := in.literal
	switch {
	case v == nil && in.json.IsArray():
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
		return []argumentValue{in}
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

// textsAt returns the values at a path as text, but for those that are null.
func (in argumentValue) textsAt(path ...string) (texts []string) {
	for _, value := range in.valuesAt(path...) {
		switch {
		case value.literal != nil && value.literal.Kind != ast.NullValue:
			texts = append(texts, value.literal.Raw)
		case value.literal == nil && !value.json.Absent():
			texts = append(texts, cmp.Or(value.json.Text(), string(value.json[:min(len(value.json), 64)])))
		}
	}
	return texts
}
