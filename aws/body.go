package aws

import (
	"errors"
	"slices"
	"strings"

	"verbot/protocols"
)

// A part is one thing that a body asks for, where the body decides the effect.
type part struct {
	effect protocols.Effect
	// name is what it acts on, if that is not the request's own subject.
	name      string
	akin, why string
}

// bodyRules read the operations whose effect depends on their body.
var bodyRules = map[string]func(*call) ([]part, error){
	"dynamodb:ExecuteStatement":              jsonRule(statement),
	"dynamodb:BatchExecuteStatement":         jsonRule(statements("Statements")),
	"dynamodb:ExecuteTransaction":            jsonRule(statements("TransactStatements")),
	"dynamodb:BatchGetItem":                  jsonRule(batchGet),
	"dynamodb:BatchWriteItem":                jsonRule(batchWrite),
	"dynamodb:TransactGetItems":              jsonRule(transaction),
	"dynamodb:TransactWriteItems":            jsonRule(transaction),
	"dynamodb:UpdateTable":                   jsonRule(tableUpdates),
	"ssm:GetParameter":                       jsonRule(parameters),
	"ssm:GetParameters":                      jsonRule(parameters),
	"ssm:GetParametersByPath":                jsonRule(parameters),
	"ssm:GetParameterHistory":                jsonRule(parameters),
	"timestream:Query":                       jsonRule(timestream),
	"bedrock:CreateInference":                jsonRule(inference),
	"bedrock-mantle:CreateInference":         jsonRule(inference),
	"aws-external-anthropic:CreateInference": jsonRule(inference),
	"route53:ChangeResourceRecordSets":       recordChanges,
}

func jsonRule(read func(protocols.JSON) []part) func(*call) ([]part, error) {
	return func(c *call) ([]part, error) {
		doc, err := c.document()
		if err != nil {
			return nil, err
		}
		return read(doc), nil
	}
}

func statement(request protocols.JSON) (parts []part) {
	for _, text := range request.Named("Statement") {
		parts = append(parts, partiQL(text.Text()))
	}
	return parts
}

func statements(member string) func(protocols.JSON) []part {
	return func(request protocols.JSON) (parts []part) {
		for _, list := range request.Named(member) {
			for item := range list.Items() {
				parts = append(parts, statement(item)...)
			}
		}
		return parts
	}
}

// itemRequests has what each kind of request in a batch or a transaction does.
var itemRequests = map[string]part{
	"get": {effect: protocols.Read, akin: "dynamodb:GetItem"}, "conditioncheck": {effect: protocols.Write},
	"put": {effect: protocols.Write, akin: "dynamodb:PutItem"}, "update": {effect: protocols.Write, akin: "dynamodb:UpdateItem"},
	"delete": {effect: protocols.Destructive, akin: "dynamodb:DeleteItem", why: "it deletes items"},
}

func itemRequest(kind, table string) part {
	p := itemRequests[strings.TrimSuffix(strings.ToLower(kind), "request")]
	p.name = table
	return p
}

func batchGet(request protocols.JSON) (parts []part) {
	for _, tables := range request.Named("RequestItems") {
		for table := range tables.Fields() {
			parts = append(parts, itemRequest("get", table))
		}
	}
	return parts
}

func batchWrite(request protocols.JSON) (parts []part) {
	for _, tables := range request.Named("RequestItems") {
		for table, writes := range tables.Fields() {
			for write := range writes.Items() {
				for kind, value := range write.Fields() {
					if !value.Absent() {
						parts = append(parts, itemRequest(kind, table))
					}
				}
			}
		}
	}
	return parts
}

func transaction(request protocols.JSON) (parts []part) {
	for _, items := range request.Named("TransactItems") {
		for item := range items.Items() {
			for kind, value := range item.Fields() {
				tables := value.Named("TableName")
				for _, table := range tables {
					parts = append(parts, itemRequest(kind, table.Text()))
				}
				if tables == nil && !value.Absent() {
					parts = append(parts, itemRequest(kind, ""))
				}
			}
		}
	}
	return parts
}

func tableUpdates(request protocols.JSON) []part {
	for _, updates := range request.Fields() {
		for update := range updates.Items() {
			if update.Named("Delete") != nil {
				return []part{{effect: protocols.Destructive, why: "it deletes a replica or an index"}}
			}
		}
	}
	return nil
}

func parameters(request protocols.JSON) []part {
	if slices.ContainsFunc(request.Named("WithDecryption"), func(v protocols.JSON) bool { return string(v) != "false" }) {
		return []part{{effect: protocols.Secret, why: "it asks for decryption"}}
	}
	return nil
}

var unload = protocols.LazyRegexp(`(?i)\bunload\b`)

func timestream(request protocols.JSON) []part {
	if slices.ContainsFunc(request.Named("QueryString"), func(v protocols.JSON) bool { return unload().MatchString(v.Text()) }) {
		return []part{{effect: protocols.Write, why: "UNLOAD writes to S3"}}
	}
	return nil
}

func recordChanges(c *call) ([]part, error) {
	kinds, err := c.elements("Action")
	if slices.ContainsFunc(kinds, func(kind string) bool { return kind != "CREATE" && kind != "UPSERT" }) {
		return []part{{effect: protocols.Destructive, why: "it deletes records"}}, nil
	}
	return nil, err
}

// refine replaces an operation's actions with what its body asks for. With nothing there, they stand.
func (c *call) refine(op *operation, actions []protocols.Action) []protocols.Action {
	rule := bodyRules[op.verb()]
	if rule == nil {
		return actions
	}
	parts, err := rule(c)
	if len(parts) > maxNames {
		err = errors.New("it asks for more than the limit of 1,000 things")
	}
	if err != nil {
		parts = []part{{why: "its effect depends on its body, and " + err.Error()}}
	}
	if op.name == "GetParametersByPath" {
		actions[0].MayTouch = append(actions[0].MayTouch, strings.TrimSuffix(actions[0].Resource, "/")+"/**")
	}
	var refined []protocols.Action
	for i, p := range parts {
		if slices.Contains(parts[:i], p) {
			continue
		}
		subjects := actions
		if p.name != "" {
			subjects = []protocols.Action{{
				Verb: op.verb(), Resource: c.region + "/" + shortName(p.name),
				ResourceHints: protocols.ResourceHints{Aliases: c.spellings(p.name)},
			}}
		}
		for _, a := range subjects {
			a.Effect, a.EquivalentVerb, a.Note = p.effect, p.akin, p.why
			if p.effect == protocols.Unknown {
				a.MayTouchAny = true
			}
			a.UnusualEffect = p.effect != op.effects[0] && p.effect != protocols.Read
			refined = append(refined, a)
		}
	}
	if refined == nil {
		return actions
	}
	return refined
}
