package aws

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

// request reads what testreq.Parse does. In place of a header, "@SERVICE[/REGION]" stands for a signature, and
// "!TARGET" for X-Amz-Target. A host that ends in "." is under amazonaws.com.
func request(s string) *protocols.Request { return testreq.Parse(spelledOut(s)) }

func spelledOut(s string) string {
	parts := strings.Split(s, " | ")
	if start, target, _ := strings.Cut(parts[0], "/"); strings.HasSuffix(start, ".") {
		parts[0] = start + "amazonaws.com/" + target
	}
	for i, part := range parts {
		if scope, ok := strings.CutPrefix(part, "@"); ok {
			service, region, _ := strings.Cut(scope, "/")
			parts[i] = fmt.Sprintf("Authorization: AWS4-HMAC-SHA256 Credential=K/20260101/%s/%s/aws4_request, "+
				"SignedHeaders=host, Signature=0", cmp.Or(region, "us-east-1"), service)
		} else if target, ok := strings.CutPrefix(part, "!"); ok {
			parts[i] = "X-Amz-Target: " + target
		}
	}
	return strings.Join(parts, " | ")
}

const (
	dynamo  = "POST dynamodb.us-east-1./ | @dynamodb | !DynamoDB_20120810."
	ssm     = "POST ssm.us-east-1./ | @ssm | !AmazonSSM."
	form    = " | Content-Type: application/x-www-form-urlencoded; charset=utf-8 | <"
	unknown = "? us-east-1 (unknown)"
)

func partiql(statement string) string {
	return dynamo + "ExecuteStatement | <" + fmt.Sprintf(`{"Statement":%q}`, statement)
}

var cases = map[string]string{
	// Each wire protocol, with a signature and without.
	dynamo +
		`DeleteTable | <{"TableName":"orders"}`: "dynamodb:DeleteTable us-east-1/orders (destructive)",
	dynamo +
		`GetItem | <{"TableName":"arn:aws:dynamodb:us-east-1:1:table/orders"}`: "dynamodb:GetItem us-east-1/orders (read)",
	"POST 123456789012.ddb.eu-west-1./ |" +
		" !DynamoDB_20120810.ListTables": "dynamodb:ListTables eu-west-1 (read)",
	"POST localhost:8000/ |" +
		" !DynamoDB_20120810.ListTables": "dynamodb:ListTables us-east-1 (read)",
	"POST cloudtrail.us-east-1./ |" +
		" !CloudTrail_20131101.LookupEvents": "cloudtrail:LookupEvents us-east-1 (read)",
	"POST sts./" + form +
		"Action=GetCallerIdentity&Version=2011-06-15": "sts:GetCallerIdentity us-east-1 (read)",
	"POST sts.example.test/ |" +
		" <Action=GetSessionToken": "sts:GetSessionToken us-east-1 (secret)",
	"POST s3.example.test/ | @sts" + form +
		"Action=AssumeRole&RoleArn=arn:aws:iam::1:role/x": "sts:AssumeRole us-east-1/x (secret)",
	"GET iam./?Action=DeleteUser&UserName=bob": "iam:DeleteUser us-east-1/bob (destructive)",
	"POST iam./" + form +
		"Action=CreateAccessKey": "iam:CreateAccessKey us-east-1 (secret), iam:CreateAccessKey us-east-1 (write)",
	"POST ec2.us-east-1./" + form + "Action=TerminateInstances&InstanceId.1=i-1&" +
		"InstanceId.2=i-2": "ec2:TerminateInstances us-east-1/i-1 (destructive), ec2:TerminateInstances us-east-1/i-2 (destructive)",
	"POST eu-west-1.queue./123/jobs | @sqs/eu-west-1" + form +
		"Action=PurgeQueue": "sqs:PurgeQueue eu-west-1/jobs (destructive)",
	"POST lambda.us-east-1./2015-03-31/functions/fn/invocations":       "lambda:Invoke us-east-1/fn (write)",
	"GET localhost:4566/2015-03-31/functions/ | @lambda":               "lambda:ListFunctions us-east-1 (read)",
	"GET vpce-1a-2b.lambda.us-east-1.vpce./2015-03-31/functions/a%3Ab": "lambda:GetFunction us-east-1/a:b (read)",
	"POST monitoring.us-east-1./service/GraniteServiceVersion20100801/operation/DeleteAlarms | Smithy-Protocol: " +
		"rpc-v2-cbor | <\xa1\x6aAlarmNames\x81\x63cpu": "monitoring:DeleteAlarms us-east-1/cpu (destructive)",

	// S3.
	"GET s3./": "s3:ListBuckets us-east-1 (read)",
	"GET my.s3.bucket.s3.eu-west-1./?list-type=2":           "s3:ListObjectsV2 eu-west-1/my.s3.bucket (read)",
	"GET s3-eu-west-1./b/a%20b//c?cache=1":                  "s3:GetObject eu-west-1/b/a b//c (read)",
	"HEAD us-east-1.queue.s3.dualstack.us-east-2./":         "s3:HeadBucket us-east-2/us-east-1.queue (read)",
	"DELETE b.bucket.vpce-1.s3.us-east-1.vpce./k":           "s3:DeleteObject us-east-1/b/k (destructive)",
	"DELETE b.s3.example.test/k?x-id=GetObject":             "s3:DeleteObject us-east-1/b/k (destructive)",
	"DELETE localhost:9000/b/":                              "s3:DeleteBucket us-east-1/b (destructive)",
	"GET b.minio.example.test/?versions":                    "s3:ListObjectVersions us-east-1/b (read)",
	"PUT b.s3./?lifecycle":                                  "s3:PutBucketLifecycleConfiguration us-east-1/b (destructive)",
	"PUT b.s3./k?partNumber=1&uploadId=u":                   "s3:UploadPart us-east-1/b/k (write)",
	"PUT b.s3./k" + form + "Action=x":                       "s3:PutObject us-east-1/b/k (write)",
	"DELETE b.s3./k?uploadId=u":                             "s3:AbortMultipartUpload us-east-1/b/k (write)",
	"POST b.s3./k?select&select-type=2":                     "s3:SelectObjectContent us-east-1/b/k (read)",
	"GET b.s3./?session":                                    "s3:CreateSession us-east-1/b (secret)",
	"PUT b.s3./k | X-Amz-Copy-Source: /o/p%20q?versionId=1": "s3:CopyObject us-east-1/b/k (write), s3:GetObject us-east-1/o/p q (read)",
	"PUT b.s3./k?x-amz-copy-source=o/p":                     "s3:CopyObject us-east-1/b/k (write), s3:GetObject us-east-1/o/p (read)",
	"POST b.s3./?delete | <<Delete><Object><Key>a&" +
		"amp;b</Key></Object><Object><Key><![CDATA[c]]>d</Key></Object></Delete>": "s3:DeleteObjects us-east-1/b/a&b (destructive), " +
		"s3:DeleteObjects us-east-1/b/cd (destructive)",
	"POST b.s3./?delete | <<Delete><Object><Key>tmp/<!-- " +
		"-->x</Key></Object></Delete>": "s3:DeleteObjects us-east-1/b (destructive)",
	"DELETE b.s3./k?uploadId=":                            unknown,
	"DELETE b.s3./k?UploadId=u":                           unknown,
	"GET b.s3./?acl&session":                              unknown,
	"GET b.s3./k?novel":                                   unknown,
	"GET b.s3./k?Acl=1":                                   unknown,
	"POST b.s3./ | Content-Type: multipart/form-data":     unknown,
	"GET localhost:9000/minio/admin/v3/export-iam | @s3":  unknown,
	"GET localhost:9000/x/../minio/admin/v3/config | @s3": unknown,
	"GET localhost:9000//b":                               unknown,
	"GET b.s3./k | X-HTTP-Method-Override: DELETE":        unknown,

	// Where the parts disagree.
	dynamo + "GetItem | !DynamoDB_20120810.DeleteTable": unknown,
	dynamo + "DeleteTable, DynamoDB_20120810.GetItem":   unknown,
	dynamo + "GetItem" + form + "Action=DeleteTable":    unknown,
	dynamo +
		"GetSomethingNew": "dynamodb:GetSomethingNew us-east-1 (unknown)",
	dynamo + "GetItem | @dynamodb":                                                                unknown,
	"POST dynamodb.us-east-1./?Action=DeleteTable | !DynamoDB_20120810.GetItem":                   unknown,
	"POST dynamodb.us-east-1./ | @dynamodb/eu-west-1 | !DynamoDB_20120810.GetItem":                unknown,
	"POST dynamodb.us-east-1./ | @ssm | !AmazonSSM.ListDocuments":                                 unknown,
	"POST dynamodb.us-east-1./ | !AmazonSSM.ListDocuments":                                        unknown,
	"POST localhost:4566/ | @kms | !AmazonSSM.ListDocuments":                                      unknown,
	"DELETE b.s3./k | !DynamoDB_20120810.GetItem":                                                 unknown,
	"DELETE localhost:9000/b/k | @dynamodb | !DynamoDB_20120810.GetItem":                          unknown,
	"POST iam./?Action=ListUsers" + form + "Action=DeleteUser":                                    unknown,
	"GET iam./?Action=ListUsers | <Action=DeleteUser":                                             unknown,
	"POST iam./" + form + "Action=ListUsers&%41ction=DeleteUser":                                  unknown,
	"POST iam./" + form + "Action=ListUsers&action=DeleteUser":                                    unknown,
	"POST iam./" + form + "Action=ListUsers&x=1;Action=DeleteUser":                                unknown,
	"POST iam./ | Content-Encoding: gzip" + form + "Action=ListUsers":                             unknown,
	"POST iam./?Action=ListUsers | Content-Type: multipart/form-data | <--x":                      unknown,
	"POST iam./?Action=ListUsers | Content-Type: " + formType + "; charset=utf-16":                unknown,
	"POST iam./?Action=ListUsers | Content-Type: " + formType + "; charset=utf-16; charset=utf-8": unknown,
	"POST iam./?Action=ListUsers | Content-Type: " + formType + "; charset=utf-16; x":             unknown,
	"GET localhost:4566/?Action=DeleteUser | @s3":                                                 unknown,
	"GET lambda.us-east-1./2015-03-31/functions?Action=DeleteFunction":                            unknown,
	"GET lambda.us-east-1./2015-03-31/functions/%2e%2e":                                           unknown,
	"POST email.us-east-1./v2/email/list-export-jobs" + form + "Action=SendEmail":                 unknown,
	"GET abc.execute-api.us-east-1./prod/orders":                                                  unknown,
	"GET search-x.us-east-1.es./2021-01-01/domain | @es":                                          unknown,

	// Where the body decides.
	partiql(
		`SELECT * FROM "orders"."index" WHERE note = 'it''s DELETE; -- fine'`,
	): "dynamodb:ExecuteStatement us-east-1/orders (read)",
	partiql(
		"/* hi */ select a.delete from orders; -- bye",
	): "dynamodb:ExecuteStatement us-east-1/orders (read)",
	partiql(
		`UPDATE orders SET a = 1 WHERE id = ?`,
	): "dynamodb:ExecuteStatement us-east-1/orders (write)",
	partiql(
		`INSERT INTO orders VALUE {'id': 1}`,
	): "dynamodb:ExecuteStatement us-east-1/orders (write)",
	partiql(
		"-- SELECT\ndelete from orders where id = 1",
	): "dynamodb:ExecuteStatement us-east-1/orders (destructive)",
	partiql(
		"SELECT * FROM a; DELETE FROM b",
	): "dynamodb:ExecuteStatement us-east-1 (unknown)",
	partiql(
		"--\rDELETE FROM b --\nSELECT * FROM a",
	): "dynamodb:ExecuteStatement us-east-1 (unknown)",
	partiql(
		"FROM orders WHERE id = 1 REMOVE a",
	): "dynamodb:ExecuteStatement us-east-1 (unknown)",
	dynamo + `ExecuteStatement | <{"Statement":"SELECT * FROM a",` +
		`"Statement":"DELETE FROM a"}`: "dynamodb:ExecuteStatement us-east-1 (unknown)",
	dynamo +
		`ExecuteStatement | <{"Statement":"SELECT * FROM a",` +
		`"statement":"DELETE FROM a"}`: "dynamodb:ExecuteStatement us-east-1/a (read), " +
		"dynamodb:ExecuteStatement us-east-1/a (destructive)",
	dynamo +
		`BatchExecuteStatement | <{"Statements":[{"Statement":"SELECT * FROM a"},` +
		`{"Statement":"DELETE FROM b"}]}`: "dynamodb:BatchExecuteStatement us-east-1/a (read), " +
		"dynamodb:BatchExecuteStatement us-east-1/b (destructive)",
	dynamo + `BatchWriteItem | <{"RequestItems":{"a":[{"PutRequest":{}},` +
		`{"PutRequest":{}}]}}`: "dynamodb:BatchWriteItem us-east-1/a (write)",
	dynamo +
		`BatchWriteItem | <{"RequestItems":{"a":[{"PutRequest":{},"\u0044eleteRequest":{}}]}}`: "dynamodb:BatchWriteItem us-east-1/a " +
		"(write), dynamodb:BatchWriteItem us-east-1/a (destructive)",
	dynamo +
		`TransactWriteItems | <{"TransactItems":[{"Put":{"TableName":"a"}},{"Delete":{"TableName":"b"}}]}`: "dynamodb:TransactWriteItems " +
		"us-east-1/a (write), dynamodb:TransactWriteItems us-east-1/b (destructive)",
	dynamo + `UpdateTable | <{"TableName":"a",` +
		`"ReplicaUpdates":[{"Delete":{}}]}`: "dynamodb:UpdateTable us-east-1/a (destructive)",
	ssm +
		`GetParameter | <{"Name":"/prod/db"}`: "ssm:GetParameter us-east-1/prod/db (read)",
	ssm + `GetParameter | <{"Name":"a",` +
		`"WithDecryption":false}`: "ssm:GetParameter us-east-1/a (read)",
	ssm + `GetParameters | <{"Names":["a"],` +
		`"WithDecryption":true}`: "ssm:GetParameters us-east-1/a (secret)",
	ssm + `GetParametersByPath | <{"Path":"/a",` +
		`"withdecryption":"true"}`: "ssm:GetParametersByPath us-east-1/a (secret)",
	ssm + `GetParameterHistory | <{"WithDecryption":false,` +
		`"WithDecryption":true}`: "ssm:GetParameterHistory us-east-1 (unknown)",
	"POST route53./2013-04-01/hostedzone/Z1/rrset/ |" +
		" <<a><Action>UPSERT</Action></a>": "route53:ChangeResourceRecordSets us-east-1/Z1 (write)",
	"POST route53./2013-04-01/hostedzone/Z1/rrset |" +
		" <<a><Action>DELETE</Action></a>": "route53:ChangeResourceRecordSets us-east-1/Z1 (destructive)",
}

func TestDecode(t *testing.T) {
	for text, want := range cases {
		r := request(text)
		if got := testreq.Decoded(Decoder{}, r); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
		// A decoder that has not asked for the body must not come to a milder verdict without it.
		asked := Decoder{}.Recognise(r).Body != protocols.NoBody
		r.Body, r.Partial = nil, len(r.Body) > 0
		if !asked && testreq.Decoded(Decoder{}, r) != want {
			t.Errorf("%q depends on its body, and does not ask for it", text)
		}
	}
}

func TestIssuedKeysAreReadsOnlyWhereTheyAreSwapped(t *testing.T) {
	d := Decoder{SwapsKeys: func(to protocols.Endpoint) bool { return to.Host == "sts.amazonaws.com" }}
	for text, want := range map[string]protocols.Effect{
		"POST sts./ | <Action=AssumeRole":                protocols.Read,
		"POST sts.us-east-1./ | <Action=AssumeRole":      protocols.Secret,
		"POST sts./ | <Action=AssumeRoleWithWebIdentity": protocols.Secret, // which logs in to any account
		"POST sts./ | <Action=GetWebIdentityToken":       protocols.Secret,
	} {
		if got := d.Decode(request(text)); got[0].Effect != want {
			t.Errorf("%s is %v", text, got)
		}
	}
}

func TestOnlyCustomersHostsAreYielded(t *testing.T) {
	for host, want := range map[string]bool{
		"abc.gr7.us-east-1.eks.": true, "123.dkr.ecr.us-east-1.": true, "my-lb.elb.us-east-1.": true,
		"eks.us-east-1.": false, "123.ddb.us-east-1.": false, "b.s3.": false, "localhost": false,
	} {
		got := (Decoder{}).Recognise(request("GET " + host + "/api/v1/pods"))
		if !got.Recognised || got.Yields != want {
			t.Errorf("%s: %+v", host, got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for text := range cases {
		f.Add(spelledOut(text))
	}
	testreq.Fuzz(f, Decoder{}, nil, func(t *testing.T, r *protocols.Request, actions []protocols.Action) {
		if testreq.OnlyReads(actions) && !r.IsGetOrHead() && r.Method != "POST" && actions[0].Verb != "internetmonitor:StopQuery" {
			t.Errorf("got %v", actions)
		}
		_, body := (Decoder{}).Refuse(r, protocols.Refusal{Status: http.StatusForbidden, Message: "<no>"}, http.Header{})
		if strings.Contains(string(body), "<Message><no>") {
			t.Errorf("the refusal is %q", body)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for name, text := range map[string]string{"json": dynamo + `GetItem | <{"TableName":"orders"}`, "s3": "GET b.s3.us-east-1./key | @s3"} {
		b.Run(name, func(b *testing.B) {
			for r := request(text); b.Loop(); {
				Decoder{}.Decode(r)
			}
		})
	}
}
