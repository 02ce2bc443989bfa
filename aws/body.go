package aws

import (
	"errors"
	"slices"
	"strings"

	"verbot/protocols"
)

// A bodyAction is one thing that a request's body asks for, in an operation whose effect depends on its body.
type bodyAction struct {
	effect protocols.Effect
	// name is the resource that it acts on, if that differs from the request's own.
	name                 string
	equivalentVerb, note string
}

// bodyClassifiers has a function for each operation whose effect depends on its body.
var bodyClassifiers = map[string]func(*apiRequest) ([]bodyAction, error){
	"dynamodb:ExecuteStatement":              jsonClassifier(classifyStatement),
	"dynamodb:BatchExecuteStatement":         jsonClassifier(classifyStatements("Statements")),
	"dynamodb:ExecuteTransaction":            jsonClassifier(classifyStatements("TransactStatements")),
	"dynamodb:BatchGetItem":                  jsonClassifier(classifyBatchGet),
	"dynamodb:BatchWriteItem":                jsonClassifier(classifyBatchWrite),
	"dynamodb:TransactGetItems":              jsonClassifier(classifyTransaction),
	"dynamodb:TransactWriteItems":            jsonClassifier(classifyTransaction),
	"dynamodb:UpdateTable":                   jsonClassifier(classifyTableUpdate),
	"ssm:GetParameter":                       jsonClassifier(classifyGetParameters),
	"ssm:GetParameters":                      jsonClassifier(classifyGetParameters),
	"ssm:GetParametersByPath":                jsonClassifier(classifyGetParameters),
	"ssm:GetParameterHistory":                jsonClassifier(classifyGetParameters),
	"timestream:Query":                       jsonClassifier(classifyTimestreamQuery),
	"bedrock:CreateInference":                jsonClassifier(classifyInference),
	"bedrock-mantle:CreateInference":         jsonClassifier(classifyInference),
	"aws-external-anthropic:CreateInference": jsonClassifier(classifyInference),
	"route53:ChangeResourceRecordSets":       classifyRecordChanges,
}

func jsonClassifier(read func(protocols.JSON) []bodyAction) func(*apiRequest) ([]bodyAction, error) {
	return func(c *apiRequest) ([]bodyAction, error) {
		doc, err := c.jsonBody()
		if err != nil {
			return nil, err
		}
		return read(doc), nil
	}
}

func classifyStatement(request protocols.JSON) (parts []bodyAction) {
	for _, text := range request.Named("Statement") {
		parts = append(parts, classifyPartiQL(text.Text()))
	}
	return parts
}

func classifyStatements(member string) func(protocols.JSON) []bodyAction {
	return func(request protocols.JSON) (parts []bodyAction) {
		for _, list := range request.Named(member) {
			for item := range list.Items() {
				parts = append(parts, classifyStatement(item)...)
			}
		}
		return parts
	}
}

// itemRequests has what each kind of request in a batch or a transaction does.
var itemRequests = map[string]bodyAction{
	"get": {effect: protocols.Read, equivalentVerb: "dynamodb:GetItem"}, "conditioncheck": {effect: protocols.Write},
	"put":    {effect: protocols.Write, equivalentVerb: "dynamodb:PutItem"},
	"update": {effect: protocols.Write, equivalentVerb: "dynamodb:UpdateItem"},
	"delete": {effect: protocols.Destructive, equivalentVerb: "dynamodb:DeleteItem", note: "it deletes items"},
}

func itemRequest(kind, table string) bodyAction {
	p := itemRequests[strings.TrimSuffix(strings.ToLower(kind), "request")]
	p.name = table
	return p
}

func classifyBatchGet(request protocols.JSON) (parts []bodyAction) {
	for _, tables := range request.Named("RequestItems") {
		for table := range tables.Fields() {
			parts = append(parts, itemRequest("get", table))
		}
	}
	return parts
}

func classifyBatchWrite(request protocols.JSON) (parts []bodyAction) {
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

func classifyTransaction(request protocols.JSON) (parts []bodyAction) {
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

func classifyTableUpdate(request protocols.JSON) []bodyAction {
	for _, updates := range request.Fields() {
		for update := range updates.Items() {
			if update.Named("Delete") != nil {
				return []bodyAction{{effect: protocols.Destructive, note: "it deletes a replica or an index"}}
			}
		}
	}
	return nil
}

func classifyGetParameters(request protocols.JSON) []bodyAction {
	if slices.ContainsFunc(request.Named("WithDecryption"), func(v protocols.JSON) bool { return string(v) != "false" }) {
		return []bodyAction{{effect: protocols.Secret, note: "it asks for decryption"}}
	}
	return nil
}

var unloadKeyword = protocols.LazyRegexp(`(?i)\bunload\b`)

func classifyTimestreamQuery(request protocols.JSON) []bodyAction {
	if slices.ContainsFunc(request.Named("QueryString"), func(v protocols.JSON) bool { return unloadKeyword().MatchString(v.Text()) }) {
		return []bodyAction{{effect: protocols.Write, note: "UNLOAD writes to S3"}}
	}
	return nil
}

func classifyRecordChanges(c *apiRequest) ([]bodyAction, error) {
	kinds, err := c.xmlElementTexts("Action")
	if slices.ContainsFunc(kinds, func(kind string) bool { return kind != "CREATE" && kind != "UPSERT" }) {
		return []bodyAction{{effect: protocols.Destructive, note: "it deletes records"}}, nil
	}
	return nil, err
}

// refineByBody replaces an operation's actions with those of its body. If the body yields none, they are returned unchanged.
func (c *apiRequest) refineByBody(op *operation, actions []protocols.Action) []protocols.Action {
	rule := bodyClassifiers[op.verb()]
	if rule == nil {
		return actions
	}
	parts, err := rule(c)
	if len(parts) > maxNames {
		err = errors.New("it asks for more than the limit of 1,000 things")
	}
	if err != nil {
		parts = []bodyAction{{note: "its effect depends on its body, and " + err.Error()}}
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
				ResourceHints: protocols.ResourceHints{Aliases: c.resourceAliases(p.name)},
			}}
		}
		for _, a := range subjects {
			a.Effect = p.effect
			a.EquivalentVerb = p.equivalentVerb
			a.Note = p.note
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
