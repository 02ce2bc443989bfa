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

// An object is a place in S3. Its key is empty for a bucket.
type object struct{ bucket, key string }

// isS3 tells S3 from S3 Control and S3 on Outposts, which are signed alike.
func (c *call) isS3() bool {
	return !c.isRPC() && slices.ContainsFunc(c.services, func(s *service) bool { return s.name == "s3" }) &&
		(len(c.services) == 1 || !strings.HasPrefix(c.Path, "/v20180820/") && !strings.HasPrefix(c.Path, "/S3Outposts/"))
}

// s3Readings returns the actions of an S3 request, given what its host says of the bucket.
func (c *call) s3Readings() ([]protocols.Action, error) {
	plain, err := url.PathUnescape(strings.TrimPrefix(c.Path, "/"))
	if err != nil {
		return nil, protocols.ErrPath
	}
	at := object{c.host.bucket, plain}
	if at.bucket == "" {
		at.bucket, at.key, _ = strings.Cut(plain, "/")
	}
	switch {
	case at.bucket == "" && plain != "", protocols.HasDotSegment(at.bucket), strings.ContainsAny(at.bucket, `%\*`):
		return nil, protocols.ErrPath
	case !c.host.official && isAdministration(plain), c.Header["X-Minio-Force-Delete"] != nil:
		return nil, errors.New("it is for the server's own API, and not for S3's")
	}
	op := c.s3Operation(at)
	if op == nil && at.bucket == "" && c.host.otherBuckets != nil {
		at.bucket = c.host.otherBuckets[0] // it can only be in virtual-host style
		op = c.s3Operation(at)
	}
	if c.isFormUpload() {
		a, err := c.formUpload(at)
		return []protocols.Action{a}, err
	}
	if op == nil {
		return nil, errNotInS3
	}
	if c.params("X-Amz-Copy-Source") != nil && op.name != "CopyObject" && op.name != "UploadPartCopy" {
		return nil, errors.New("it has a source to copy, and names another operation") // which a server may ignore
	}
	if op.name == "WriteGetObjectResponse" {
		at = object{}
	}
	return c.s3Actions(op, at), nil
}

// isAdministration reports whether a path is one at which MinIO, Ceph or an emulator serves its own API.
// That is signed as S3 is, and a GET of it can return keys.
func isAdministration(plain string) bool {
	first, rest, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+plain), "/"), "/")
	second, _, _ := strings.Cut(rest, "/")
	return first == "minio" || first == "moto-api" || strings.HasPrefix(first, "_") || strings.HasPrefix(first, ".") ||
		first == "admin" && slices.Contains([]string{"user", "bucket", "usage", "metadata", "config", "realm", "log", "account"}, second)
}

// s3Operation accepts no parameter that the operation does not have, since in S3 a parameter is what selects
// another operation. Only a download may carry some of its own, as links often do.
func (c *call) s3Operation(at object) *operation {
	segments := slices.DeleteFunc([]string{at.bucket, at.key}, func(s string) bool { return s == "" })
	s3 := *c
	s3.services = services().byHost["s3"]
	found := s3.routed(segments, func(r *route) bool {
		// With an empty uploadId, a request to abort an upload deletes the object.
		if slices.ContainsFunc(r.needs, func(name string) bool { return len(c.query[name]) != 1 || c.query.Get(name) == "" }) {
			return false
		}
		isDownload := at.key != "" && (r.method == http.MethodGet || r.method == http.MethodHead) && len(r.fixed)+len(r.needs) == 0
		for name, values := range c.query {
			own := r.declares(name) || sigv4.IsParameter(name) || strings.HasPrefix(strings.ToLower(name), "x-") ||
				name == "content-type" || name == "content-md5" // headers, which botocore puts in a URL of version 2
			if !own && (!isDownload || values[0] == "" || selectsOperation(name)) {
				return false
			}
		}
		return c.strayOperation(r) == nil
	})
	if len(found) == 0 {
		return nil
	}
	// What remains are twins, such as an operation and its deprecated name. SDKs say in x-id which they mean.
	if i := slices.IndexFunc(found, func(m match) bool { return m.name == c.query.Get("x-id") }); i > 0 {
		return found[i].operation
	}
	if c.host.official && strings.HasPrefix(c.To.Host, "s3express-control") && found[0].name == "ListBuckets" {
		return found[len(found)-1].operation
	}
	return found[0].operation
}

func selectsOperation(param string) bool {
	return slices.ContainsFunc(services().byHost["s3"][0].operations().routed, func(op *operation) bool {
		return slices.ContainsFunc(slices.Concat(op.route.fixed, op.route.needs), func(p string) bool {
			name, _, _ := strings.Cut(p, "=")
			return strings.EqualFold(name, param)
		})
	})
}

// s3Families has the verbs that IAM, too, counts as one with another.
var s3Families = map[string]string{
	"CreateMultipartUpload": "s3:PutObject", "UploadPart": "s3:PutObject", "CompleteMultipartUpload": "s3:PutObject",
	"AbortMultipartUpload": "s3:PutObject", "HeadObject": "s3:GetObject", "DeleteObjects": "s3:DeleteObject",
	"GetBucketLifecycleConfiguration": "s3:GetBucketLifecycle", "PutBucketLifecycleConfiguration": "s3:PutBucketLifecycle",
	"GetBucketNotificationConfiguration": "s3:GetBucketNotification", "PutBucketNotificationConfiguration": "s3:PutBucketNotification",
}

var s3Kin = map[string]string{
	"CopyObject": "s3:PutObject", "UploadPartCopy": "s3:PutObject", "RenameObject": "s3:PutObject", "SelectObjectContent": "s3:GetObject",
	"ListObjectsV2": "s3:ListObjects", "ListObjects": "s3:ListObjectsV2",
}

func (c *call) s3Actions(op *operation, at object) []protocols.Action {
	a := c.locate(at)
	a.Verb, a.Effect, a.Family, a.EquivalentVerb = op.verb(), op.effects[0], s3Families[op.name], s3Kin[op.name]
	// MinIO unpacks such an upload to the keys that its archive names.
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
		return []protocols.Action{a, c.source("X-Amz-Copy-Source", "", "s3:GetObject", protocols.Read)}
	case "RenameObject":
		return []protocols.Action{a, c.source("X-Amz-Rename-Source", at.bucket, "s3:DeleteObject", protocols.Destructive)}
	case "DeleteObjects":
		return c.eachKey(a, at.bucket)
	}
	return []protocols.Action{a}
}

// locate returns an action with only its resource set.
func (c *call) locate(at object) protocols.Action {
	a := protocols.Action{Resource: c.region}
	if at.bucket == "" {
		return a
	}
	a.Resource += "/" + at.bucket
	if at.key == "" {
		a.MayTouch = append(c.inAnyRegion(a.Resource+"/**"), a.Resource+"/**")
	} else {
		// S3 takes a key as it is, but for a plus. Its imitations may tidy one.
		a.Aliases = []string{a.Resource + "/" + strings.ReplaceAll(at.key, "+", " "), a.Resource + path.Clean("/"+at.key)}
		a.Resource += "/" + at.key
		a.MayTouch = c.inAnyRegion(append(a.Aliases, a.Resource)...)
	}
	a.MayTouchAny = c.host.indirect || strings.HasSuffix(at.bucket, "-s3alias") || strings.HasPrefix(at.bucket, "arn:") ||
		protocols.HasDotSegment(at.key)
	return a
}

// inAnyRegion returns globs of some resources in every region, if the request is not bound to one. S3's global endpoint
// takes a request without a signature, or with one of version 2, for a bucket anywhere.
func (c *call) inAnyRegion(resources ...string) (globs []string) {
	if !c.anyRegion {
		return nil
	}
	for _, resource := range resources {
		globs = append(globs, "*"+strings.TrimPrefix(resource, c.region))
	}
	return slices.Compact(globs)
}

// source returns the action on the object that a header names, in a bucket if that is not part of the name.
func (c *call) source(header, bucket, verb string, effect protocols.Effect) protocols.Action {
	name, _, _ := strings.Cut(c.param(header), "?")
	name, err := url.PathUnescape(name)
	at := object{bucket, strings.TrimPrefix(name, "/")}
	if bucket == "" {
		at.bucket, at.key, _ = strings.Cut(at.key, "/")
	} else {
		at.key = strings.TrimPrefix(at.key, bucket+"/")
	}
	a := c.locate(at)
	a.Verb, a.Effect, a.MayTouchAny = verb, effect, a.MayTouchAny || err != nil || at.bucket == "" || protocols.HasDotSegment(at.bucket)
	// MinIO reads a source as a URL, whose scheme, host and fragment it drops.
	a.MayTouchAny = a.MayTouchAny || strings.ContainsAny(at.bucket, `:\%`) || strings.Contains(c.param(header), "#")
	a.MayTouch = append(a.MayTouch, "*/"+at.bucket+"/"+at.key) // it may be in any region
	return a
}

// eachKey returns an action for each key of a DeleteObjects, or the one on the whole bucket if they cannot be read.
func (c *call) eachKey(whole protocols.Action, bucket string) []protocols.Action {
	keys, err := c.elements("Key")
	if err != nil || len(keys) == 0 || len(keys) > maxNames {
		return []protocols.Action{whole}
	}
	actions := make([]protocols.Action, len(keys))
	for i, key := range keys {
		actions[i] = c.locate(object{bucket, key})
		actions[i].Verb, actions[i].Effect, actions[i].Family = whole.Verb, whole.Effect, whole.Family
	}
	return actions
}
