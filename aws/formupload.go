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
func (c *apiRequest) isFormUpload() bool {
	return c.Method == http.MethodPost && strings.HasPrefix(c.mediaType, "multipart/") && !c.query.Has("uploads") && c.isS3()
}

// formUploadAction returns the action of a presigned or anonymous POST, which IAM, too, counts as PutObject.
func (c *apiRequest) formUploadAction(location s3Location) (protocols.Action, error) {
	var none protocols.Action
	if location.bucket == "" || location.key != "" || c.Query != "" || c.Header["Authorization"] != nil ||
		c.Header["X-Amz-Copy-Source"] != nil {
		return none, errors.New("it has a form to upload, and is not a plain POST to a bucket")
	}
	upload, err := sigv4.ParseUpload(c.Header, c.Body)
	if err != nil {
		return none, err
	}
	bucket := upload.Field("bucket")
	if bucket != "" && bucket != location.bucket {
		return none, errors.New("its form names another bucket than its URL")
	}
	location.key, err = upload.Key()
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
	a := c.s3ResourceAction(location)
	a.Verb, a.Effect = "s3:PutObject", protocols.Write
	key := strings.ReplaceAll(upload.Field("key"), sigv4.FilenameVariable, upload.Filename)
	if key != location.key {
		whole := c.s3ResourceAction(s3Location{location.bucket, key}) // some S3-compatible servers keep the folders in a file's name
		a.Aliases = append(a.Aliases, whole.Aliases...)
		a.MayTouchAny = a.MayTouchAny || whole.MayTouchAny
	}
	return a, nil
}
