package packages

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// sharedStorage matches the hosts of Cloud Storage and S3 at which a path starts with the name of anyone's bucket.
var sharedStorage = protocols.LazyRegexp(
	`^((commondata)?storage\.googleapis\.com|s3([.-](dualstack\.)?[a-z]{2}(-[a-z]+)+-\d|-external-1)?\.amazonaws\.com)$`)

// isInOtherBucket reports whether a request is for the storage host of one of the user's registries, but not for
// that registry's bucket. The owner of a bucket can read its log.
func (d *Decoder) isInOtherBucket(r *protocols.Request) bool {
	to := r.To.Canonical()
	roots := d.Roots[to]
	if roots == nil || !sharedStorage().MatchString(to.Host) {
		return false
	}
	return !slices.ContainsFunc(roots, func(root string) bool { return bucketOf(root) == bucketOf(r.Path) })
}

func bucketOf(path string) string {
	bucket, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return bucket
}
