package aws

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// Servers is what a policy knows of the hosts of S3's imitations, where a name does not show whether it starts with a bucket.
type Servers struct {
	// Named are the hosts that a credential lists without a wildcard.
	Named []string
	// Endpoints are the hosts of the user's endpoint URLs, which have no bucket in them.
	Endpoints []string
}

// placeBucket takes the first labels of a host for a bucket if a known server follows them. Where the host
// is not known to be a server's own, it notes each bucket that the host may start with.
func (c *call) placeBucket(known Servers) {
	name := c.To.Host
	_, literal := c.To.Addr()
	if literal || c.host.official || c.host.isS3Name || slices.Contains(known.Endpoints, name) {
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
		c.host.otherBuckets = append(c.host.otherBuckets, bucket)
	}
	if c.host.bucket != "" {
		c.host.otherBuckets = append(c.host.otherBuckets, "") // it may be in path style after all
	}
}

// otherReadings makes a rule that restricts an S3 action cover it wherever else a server may find its bucket.
func (c *call) otherReadings(actions []protocols.Action) {
	for _, bucket := range c.host.otherBuckets {
		if bucket == c.host.bucket {
			continue
		}
		other := *c
		other.host.bucket = bucket
		readings, err := other.s3Readings()
		if err != nil {
			if bucket != "" { // a server may still do something there
				actions[0].MayTouch = append(actions[0].MayTouch, c.region+"/"+bucket+"/**")
			}
			continue
		}
		for i, reading := range readings {
			addReading(&actions[min(i, len(actions)-1)], reading)
		}
	}
}

func addReading(a *protocols.Action, other protocols.Action) {
	a.Aliases = slices.Concat(a.Aliases, other.Aliases, []string{other.Resource})
	a.MayTouch = append(a.MayTouch, other.MayTouch...)
	if other.Verb == a.Verb {
		return
	}
	if strings.HasPrefix(a.EquivalentVerb, "s3:ListObjects") {
		a.Family, a.EquivalentVerb = a.EquivalentVerb, "" // the two listings are one to IAM, and Akin is needed for the other reading
	}
	if a.EquivalentVerb == "" {
		a.EquivalentVerb = other.Verb
	}
}
