package aws

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// S3Servers lists the S3-compatible servers that a policy knows. Their host names alone do not show whether they start with a
// bucket.
type S3Servers struct {
	// Named are the hosts that a credential lists without a wildcard.
	Named []string
	// Endpoints are the hosts of the user's endpoint URLs, which have no bucket in them.
	Endpoints []string
}

// findBucketInHost treats the first labels of a host as a bucket if a known server's name follows them. Unless the host is a
// known endpoint itself, it records each bucket that the host may start with.
func (c *apiRequest) findBucketInHost(known S3Servers) {
	name := c.To.Host
	_, isAddress := c.To.Addr()
	if isAddress || c.host.isAWS || c.host.isS3Name || slices.Contains(known.Endpoints, name) {
		return
	}
	for i, letter := range name {
		if letter != '.' {
			continue
		}
		bucket, server := name[:i], name[i+1:]
		if slices.Contains(known.Endpoints, server) || slices.Contains(known.Named, server) && !slices.Contains(known.Named, name) {
			c.host.bucket = bucket
		}
		c.host.possibleBuckets = append(c.host.possibleBuckets, bucket)
	}
	if c.host.bucket != "" {
		c.host.possibleBuckets = append(c.host.possibleBuckets, "") // it may be in path style after all
	}
}

// addPossibleBuckets extends the actions, so that a deny or ask rule covers them whichever bucket the server reads from the
// host.
func (c *apiRequest) addPossibleBuckets(actions []protocols.Action) {
	for _, bucket := range c.host.possibleBuckets {
		if bucket == c.host.bucket {
			continue
		}
		other := *c
		other.host.bucket = bucket
		readings, err := other.decodeS3()
		if err != nil {
			if bucket != "" { // a server may still do something there
				actions[0].MayTouch = append(actions[0].MayTouch, c.region+"/"+bucket+"/**")
			}
			continue
		}
		for i, reading := range readings {
			mergeAlternative(&actions[min(i, len(actions)-1)], reading)
		}
	}
}

func mergeAlternative(a *protocols.Action, other protocols.Action) {
	a.Aliases = slices.Concat(a.Aliases, other.Aliases, []string{other.Resource})
	a.MayTouch = append(a.MayTouch, other.MayTouch...)
	if other.Verb == a.Verb {
		return
	}
	if strings.HasPrefix(a.EquivalentVerb, "s3:ListObjects") {
		// IAM treats the two listings as one, and EquivalentVerb is needed for the alternative.
		a.Family, a.EquivalentVerb = a.EquivalentVerb, ""
	}
	if a.EquivalentVerb == "" {
		a.EquivalentVerb = other.Verb
	}
}
