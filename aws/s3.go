package aws

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/sigv4"
)

// An s3Location is a bucket, or an object if key is set.
type s3Location struct{ bucket, key string }

// isS3 tells S3 from S3 Control and S3 on Outposts, which are signed alike.
func (c *apiRequest) isS3() bool {
	return !c.isRPC() && slices.ContainsFunc(c.services, func(s *service) bool { return s.name == "s3" }) &&
		(len(c.services) == 1 || !strings.HasPrefix(c.Path, "/v20180820/") && !strings.HasPrefix(c.Path, "/S3Outposts/"))
}

// decodeS3 returns the actions of an S3 request, given what its host says of the bucket.
func (c *apiRequest) decodeS3() ([]protocols.Action, error) {
	plain, err := url.PathUnescape(strings.TrimPrefix(c.Path, "/"))
	if err != nil {
		return nil, protocols.ErrPath
	}
	location := s3Location{c.host.bucket, plain}
	if location.bucket == "" {
		location.bucket, location.key, _ = strings.Cut(plain, "/")
	}
	switch {
	case location.bucket == "" && plain != "", protocols.HasDotSegment(location.bucket), strings.ContainsAny(location.bucket, `%\*`):
		return nil, protocols.ErrPath
	case !c.host.isAWS && isAdminPath(plain), c.Header["X-Minio-Force-Delete"] != nil:
		return nil, errors.New("it is for the server's own API, and not for S3's")
	}
	op := c.s3Operation(location)
	if op == nil && location.bucket == "" && c.host.possibleBuckets != nil {
		location.bucket = c.host.possibleBuckets[0] // it can only be in virtual-host style
		op = c.s3Operation(location)
	}
	if c.isFormUpload() {
		a, err := c.formUploadAction(location)
		return []protocols.Action{a}, err
	}
	if op == nil {
		return nil, errNotInS3
	}
	if c.params("X-Amz-Copy-Source") != nil && op.name != "CopyObject" && op.name != "UploadPartCopy" {
		return nil, errors.New("it has a source to copy, and names another operation") // which a server may ignore
	}
	if op.name == "WriteGetObjectResponse" {
		location = s3Location{}
	}
	return c.s3Actions(op, location), nil
}

// isAdminPath reports whether a path is one at which MinIO, Ceph or an emulator serves its own API.
// That is signed as S3 is, and a GET of it can return keys.
func isAdminPath(plain string) bool {
	first, rest, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+plain), "/"), "/")
	second, _, _ := strings.Cut(rest, "/")
	return first == "minio" || first == "moto-api" || strings.HasPrefix(first, "_") || strings.HasPrefix(first, ".") ||
		first == "admin" && slices.Contains([]string{"user", "bucket", "usage", "metadata", "config", "realm", "log", "account"}, second)
}

// s3Operation accepts no parameter that the operation does not have, since in S3 a parameter is what selects
// another operation. Only a download may carry some of its own, as links often do.
func (c *apiRequest) s3Operation(location s3Location) *operation {
	segments := slices.DeleteFunc([]string{location.bucket, location.key}, func(s string) bool { return s == "" })
	s3 := *c
	s3.services = services().byHost["s3"]
	found := s3.matchRoutes(segments, func(r *route) bool {
		// With an empty uploadId, a request to abort an upload deletes the object.
		if slices.ContainsFunc(r.requiredParams, func(name string) bool { return len(c.query[name]) != 1 || c.query.Get(name) == "" }) {
			return false
		}
		isDownload := location.key != "" && (r.method == http.MethodGet || r.method == http.MethodHead) &&
			len(r.literalParams)+len(r.requiredParams) == 0
		for name, values := range c.query {
			own := r.declares(name) || sigv4.IsParameter(name) || strings.HasPrefix(strings.ToLower(name), "x-") ||
				name == "content-type" || name == "content-md5" // headers, which botocore puts in a URL of version 2
			if !own && (!isDownload || values[0] == "" || selectsOperation(name)) {
				return false
			}
		}
		return c.checkNoOtherOperation(r) == nil
	})
	if len(found) == 0 {
		return nil
	}
	// The remaining operations look alike, such as an operation and its deprecated name. SDKs say in x-id which they mean.
	i := slices.IndexFunc(found, func(m operationMatch) bool { return m.name == c.query.Get("x-id") })
	if i > 0 {
		return found[i].operation
	}
	if c.host.isAWS && strings.HasPrefix(c.To.Host, "s3express-control") && found[0].name == "ListBuckets" {
		return found[len(found)-1].operation
	}
	return found[0].operation
}

func selectsOperation(param string) bool {
	return slices.ContainsFunc(services().byHost["s3"][0].operations().routed, func(op *operation) bool {
		return slices.ContainsFunc(slices.Concat(op.route.literalParams, op.route.requiredParams), func(p string) bool {
			name, _, _ := strings.Cut(p, "=")
			return strings.EqualFold(name, param)
		})
	})
}

// s3VerbFamilies maps an operation to the verb that IAM, too, counts it as.
var s3VerbFamilies = map[string]string{
	"CreateMultipartUpload": "s3:PutObject", "UploadPart": "s3:PutObject", "CompleteMultipartUpload": "s3:PutObject",
	"AbortMultipartUpload": "s3:PutObject", "HeadObject": "s3:GetObject", "DeleteObjects": "s3:DeleteObject",
	"GetBucketLifecycleConfiguration": "s3:GetBucketLifecycle", "PutBucketLifecycleConfiguration": "s3:PutBucketLifecycle",
	"GetBucketNotificationConfiguration": "s3:GetBucketNotification", "PutBucketNotificationConfiguration": "s3:PutBucketNotification",
}

var s3EquivalentVerbs = map[string]string{
	"CopyObject": "s3:PutObject", "UploadPartCopy": "s3:PutObject", "RenameObject": "s3:PutObject", "SelectObjectContent": "s3:GetObject",
	"ListObjectsV2": "s3:ListObjects", "ListObjects": "s3:ListObjectsV2",
}

func (c *apiRequest) s3Actions(op *operation, location s3Location) []protocols.Action {
	a := c.s3ResourceAction(location)
	a.Verb = op.verb()
	a.Effect = op.effects[0]
	a.Family = s3VerbFamilies[op.name]
	a.EquivalentVerb = s3EquivalentVerbs[op.name]
	// MinIO extracts such an upload to the keys that its archive names.
	a.MayTouchAny = a.MayTouchAny || c.param("X-Amz-Meta-Snowball-Auto-Extract") != ""
	switch op.name {
	case "ListObjects", "ListObjectsV2", "ListObjectVersions", "ListMultipartUploads":
		if prefix := c.query["prefix"]; len(prefix) == 1 && !a.MayTouchAny {
			a.Within = a.Resource + "/" + prefix[0] + "**"
			a.MayTouch, a.MayTouchAny = c.inAnyRegion(a.Within), protocols.HasDotSegment(prefix[0])
			a.MayTouch = append(a.MayTouch, a.Within)
		}
	case "HeadBucket", "GetBucketLocation":
		a.MayTouch = nil
	case "CopyObject", "UploadPartCopy":
		return []protocols.Action{a, c.sourceAction("X-Amz-Copy-Source", "", "s3:GetObject", protocols.Read)}
	case "RenameObject":
		return []protocols.Action{a, c.sourceAction("X-Amz-Rename-Source", location.bucket, "s3:DeleteObject", protocols.Destructive)}
	case "DeleteObjects":
		return c.actionPerKey(a, location.bucket)
	}
	return []protocols.Action{a}
}

// s3ResourceAction returns an action with only its resource set.
func (c *apiRequest) s3ResourceAction(location s3Location) protocols.Action {
	a := protocols.Action{Resource: c.region}
	if location.bucket == "" {
		return a
	}
	a.Resource += "/" + location.bucket
	if location.key == "" {
		a.MayTouch = append(c.inAnyRegion(a.Resource+"/**"), a.Resource+"/**")
	} else {
		// S3 takes a key literally, except for a plus sign. S3-compatible servers may normalise it.
		a.Aliases = []string{a.Resource + "/" + strings.ReplaceAll(location.key, "+", " "), a.Resource + path.Clean("/"+location.key)}
		a.Resource += "/" + location.key
		a.MayTouch = c.inAnyRegion(append(a.Aliases, a.Resource)...)
	}
	a.MayTouchAny = c.host.isBucketAlias || strings.HasSuffix(location.bucket, "-s3alias") || strings.HasPrefix(location.bucket, "arn:") ||
		protocols.HasDotSegment(location.key)
	return a
}

// inAnyRegion returns globs of some resources in every region, if the request is not bound to one. S3's global endpoint
// takes a request without a signature, or with one of version 2, for a bucket anywhere.
func (c *apiRequest) inAnyRegion(resources ...string) (globs []string) {
	if !c.anyRegion {
		return nil
	}
	for _, resource := range resources {
		globs = append(globs, "*"+strings.TrimPrefix(resource, c.region))
	}
	return slices.Compact(globs)
}

// sourceAction returns the action on the object that a header names. If bucket is empty, the header's value starts with one.
func (c *apiRequest) sourceAction(header, bucket, verb string, effect protocols.Effect) protocols.Action {
	name, _, _ := strings.Cut(c.param(header), "?")
	name, err := url.PathUnescape(name)
	location := s3Location{bucket, strings.TrimPrefix(name, "/")}
	if bucket == "" {
		location.bucket, location.key, _ = strings.Cut(location.key, "/")
	} else {
		location.key = strings.TrimPrefix(location.key, bucket+"/")
	}
	a := c.s3ResourceAction(location)
	a.Verb, a.Effect = verb, effect
	a.MayTouchAny = a.MayTouchAny || err != nil || location.bucket == "" || protocols.HasDotSegment(location.bucket)
	// MinIO reads a source as a URL, whose scheme, host and fragment it drops.
	a.MayTouchAny = a.MayTouchAny || strings.ContainsAny(location.bucket, `:\%`) || strings.Contains(c.param(header), "#")
	a.MayTouch = append(a.MayTouch, "*/"+location.bucket+"/"+location.key) // it may be in any region
	return a
}

// actionPerKey returns an action for each key of a DeleteObjects, or the one on the whole bucket if they cannot be read.
func (c *apiRequest) actionPerKey(whole protocols.Action, bucket string) []protocols.Action {
	keys, err := c.xmlElementTexts("Key")
	if err != nil || len(keys) == 0 || len(keys) > maxNames {
		return []protocols.Action{whole}
	}
	actions := make([]protocols.Action, len(keys))
	for i, key := range keys {
		actions[i] = c.s3ResourceAction(s3Location{bucket, key})
		actions[i].Verb, actions[i].Effect, actions[i].Family = whole.Verb, whole.Effect, whole.Family
	}
	return actions
}
