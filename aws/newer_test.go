package aws

import (
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
)

func TestRoutesThatBotocoreLacks(t *testing.T) {
	const (
		runtime = "POST bedrock-runtime.us-east-1."
		mantle  = "POST bedrock-mantle.us-east-1.api.aws"
		model   = ` | <{"model":"m"`
	)
	for text, want := range map[string]string{
		runtime + "/anthropic/v1/messages?beta=true | @bedrock" + model +
			"}": "bedrock:CreateInference us-east-1/m (read)",
		runtime + "/anthropic/v1/messages | @bedrock-mantle" + model +
			"}": "bedrock:CreateInference us-east-1/m (read)",
		runtime + "/openai/v1/chat/completions" + model +
			`,"tools":[{"type":"function"}]}`: "bedrock:CreateInference us-east-1/m (read)",
		mantle + "/anthropic/v1/messages | @bedrock-mantle" + model +
			`,"tools":[{"name":"x"}]}`: "bedrock-mantle:CreateInference us-east-1/m (read)",
		mantle + "/anthropic/v1/messages/count_tokens | @bedrock" + model +
			"}": "bedrock-mantle:CountTokens us-east-1/m (read)",
		mantle + "/v1/responses" + model +
			`,"tools":[{"type":"mcp","connector_id":"arn:aws:lambda"}]}`: "bedrock-mantle:CreateInference us-east-1/m (write)",
		mantle + "/v1/responses | @lambda" + model + "}": unknown,
		"DELETE bedrock-mantle.us-east-1.api.aws/v1/responses/r": "bedrock-mantle:DeleteInference " +
			"us-east-1/r (destructive)",
		"POST aws-external-anthropic.us-east-1.api.aws/v1/messages" + model +
			"}": "aws-external-anthropic:CreateInference us-east-1/m (read)",
		"GET email.us-east-1./v2/email/identities?PageSize=5 | @ses": "ses:ListEmailIdentities us-east-1 (read)",
		"POST email.us-east-1./v2/email/list-identities | @ses | Content-Type: " +
			"application/json": "ses:ListEmailIdentities us-east-1 (read)",
		"GET email.us-east-1./v2/email/configuration-sets | @ses":       "ses:ListConfigurationSets us-east-1 (read)",
		"GET email.us-east-1./v2/email/contact-lists/l/contacts | @ses": "ses:ListContacts us-east-1/l (read)",
		"GET email.us-east-1./v2/email/insights/id | @ses":              "ses:GetMessageInsights us-east-1/id (read)",
		"POST iam./" + form +
			"Action=ListNovelties": "iam:ListNovelties us-east-1 (unknown)",
		"POST iam./" + form + "Action=DELETEUSER": unknown,
		"POST novel.us-east-1.api.aws/ | @novel |" +
			" !Novel.GetNovelty": "novel:GetNovelty us-east-1 (unknown)",
		"POST novel.us-east-1.elb./ | @novel | !Novel.GetNovelty": unknown,
	} {
		if got := testreq.Decoded(Decoder{}, request(text)); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestAdviceForARouteThatIsNotInTheTable(t *testing.T) {
	for text, want := range map[string]string{
		"PUT email.us-east-1./v2/email/account/novelty | @ses": "allow web =email.us-east-1.amazonaws.com:443 PUT on " +
			"/v2/email/account/novelty",
		"GET novel.us-east-1./things | @novel":      "allow web =novel.us-east-1.amazonaws.com:443 GET on /things",
		"PUT email.us-east-1./v2/** | @ses":         "no such operation",
		"POST apigateway.us-east-1./ | @apigateway": "no such operation",
		"DELETE b.s3./?novel":                       "if it is new, update verbot",
	} {
		if got := (Decoder{}).Decode(request(text))[0].Note; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestWhichVerbsMayBeNew(t *testing.T) {
	for verb, want := range map[string]bool{
		"dynamodb:GetNovelty": true, "novel:GetNovelty": true,
		"dynamodb:Getitem": false, "dynamodb:Novel*": false, "s3:GetNovelty": false, "cloudwatch:PutMetricData": false,
	} {
		if mayBeNew(verb) != want {
			t.Errorf("%s: want %t", verb, want)
		}
	}
}
