package aws

import (
	"errors"
	"net/http"
	"strings"

	"verbot/protocols"
	"verbot/sigv4"
)

// isFormUpload reports whether a request is a POST of a form to S3. A request that starts a multipart upload only
// declares the future object's type.
func (c *call) isFormUpload() bool {
	return c.Method == http.MethodPost && strings.HasPrefix(c.mediaType, "multipart/") && !c.query.Has("uploads") && c.isS3()
}

// formUpload returns the action of a presigned or anonymous POST, which IAM, too, counts as PutObject.
func (c *call) formUpload(at object) (protocols.Action, error) {
	var none protocols.Action
	if at.bucket == "" || at.key != "" || c.Query != "" || c.Header["Authorization"] != nil || c.Header["X-Amz-Copy-Source"] != nil {
		return none, errors.New("it has a form to upload, and is not a plain POST to a bucket")
	}
	upload, err := sigv4.ParseUpload(c.Header, c.Body)
	if err != nil {
		return none, err
	}
	if bucket := upload.Field("bucket"); bucket != "" && bucket != at.bucket {
		return none, errors.New("its form names another bucket than its URL")
	}
	at.key, err = upload.Key()
	if err != nil {
		return none, err
	}
	signature, err := upload.Signature()
	if err == nil {
		err = c.readRegion(signature)
	}
	if err != nil {
		return none, err
	}
	a := c.locate(at)
	a.Verb, a.Effect = "s3:PutObject", protocols.Write
	if key := strings.ReplaceAll(upload.Field("key"), sigv4.FilenameVariable, upload.Filename); key != at.key {
		whole := c.locate(object{at.bucket, key}) // some of S3's imitations keep the folders in a file's name
		a.Aliases = append(a.Aliases, whole.Aliases...)
		a.MayTouchAny = a.MayTouchAny || whole.MayTouchAny
	}
	return a, nil
}
