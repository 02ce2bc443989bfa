package aws

import (
	"strings"
	"testing"

	"verbot/internal/testutil/testreq"
)

// upload returns a form with fields that are written NAME=VALUE. The value of the field "file" is the file's name.
func upload(target string, fields ...string) string {
	text := "POST " + target + " | Content-Type: multipart/form-data; boundary=B | <"
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		name = `"` + name + `"`
		if name == `"file"` {
			name, value = name+`; filename="`+value+`"`, "content"
		}
		text += "--B\r\nContent-Disposition: form-data; name=" + name + "\r\n\r\n" + value + "\r\n"
	}
	return text + "--B--\r\n"
}

func TestFormUploads(t *testing.T) {
	const signed = "x-amz-credential=K/20260101/eu-west-1/s3/aws4_request"
	for text, want := range map[string]string{
		upload("b.s3./", "key=a/b", "file=f"):                              "s3:PutObject us-east-1/b/a/b (write)",
		upload("localhost:9000/b", "Key=a/${filename}", signed, "file=f"):  "s3:PutObject eu-west-1/b/a/f (write)",
		upload("b.s3./", "key=${filename}.${filename}", "file=/home/me/f"): "s3:PutObject us-east-1/b/f.f (write)",
		upload("b.s3./", "key=a", `file=C:\me\f`, "key=b"):                 "s3:PutObject us-east-1/b/a (write)",
		upload("b.minio.example.test/", "key=a", "bucket=b", "file=f"):     "s3:PutObject us-east-1/b/a (write)",
		upload("b.s3./", "key=${filename}", `file=C:\me\f`):                unknown,
		upload("b.s3./", "file=f", "key=a"):                                unknown,
		upload("b.s3./", "key=a", "KEY=b", "file=f"):                       unknown,
		upload("b.s3./", "key=a", "File=x", "file=f"):                      unknown,
		upload("b.s3./", "key=a", "bucket=other", "file=f"):                unknown,
		upload("b.s3./", "key=a", "x-minio-fanout-list={}", "file=f"):      unknown,
		upload("b.s3./", "key=a", "acl=x\n--B\nhidden", "file=f"):          unknown,
		upload("b.s3./", `x"; name*="UTF-8''key=a`, "file=f"):              unknown,
		upload("b.s3./", "key=a"):                                          unknown,
		upload("b.s3./?delete", "key=a", "file=f"):                         unknown,
		upload("b.s3./k", "key=a", "file=f"):                               unknown,
		upload("b.s3.us-east-1./", "key=a", signed, "file=f"):              unknown,
	} {
		if got := testreq.Decoded(Decoder{}, request(text)); got != want {
			t.Errorf("%q:\n got %s\nwant %s", text, got, want)
		}
	}
}
