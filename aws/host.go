package aws

import (
	"slices"
	"strings"

	"verbot/protocols"
)

// Domains returns the domains under which AWS serves its APIs.
func Domains() []string {
	return []string{
		"amazonaws.com", "api.aws", "on.aws", "amazonaws.com.cn", "api.amazonwebservices.com.cn", "amazonaws.eu",
		"api.amazonwebservices.eu",
	}
}

// A hostInfo is what a request's host name says about its service, region and bucket.
type hostInfo struct {
	// isAWS is set if the name is under one of AWS's domains. Any other host may serve every service, as an emulator does.
	isAWS  bool
	region string
	// services are the ones served at this name. Outside AWS's domains, they are a guess.
	services []*service
	// bucket is set for S3's virtual-host style. isBucketAlias is set if it names an access point or the like, and not the
	// bucket itself.
	bucket        string
	isBucketAlias bool
	// isS3Name is set if a name outside AWS's domains has the label s3, which shows where the bucket ends.
	isS3Name bool
	// possibleBuckets are the buckets that any other host name may start with. An empty one stands for path style.
	possibleBuckets []string
}

const regionPattern = `[a-z]{2,4}(?:-[a-z]+)+-\d+`

var (
	regionLabel = protocols.LazyRegexp(`^` + regionPattern + `$`)
	// s3Label has one group for a region, and one for the kinds of endpoint that address a bucket by an alias.
	s3Label = protocols.LazyRegexp(`^s3(?:(?:-website)?-(` + regionPattern +
		`)|-(accesspoint|object-lambda|outposts|global)|-accelerate|-external-1|-website|express-[a-z0-9-]+-az\d+)?$`)
)

func parseHost(to protocols.Endpoint) hostInfo {
	if _, isAddress := to.Addr(); isAddress {
		return hostInfo{}
	}
	for _, domain := range append(Domains(), "aws.amazon.com") { // the last has only the sign-in service
		if rest, ok := strings.CutSuffix(to.Host, "."+domain); ok {
			return parseAWSHost(strings.Split(rest, "."))
		}
	}
	labels := strings.Split(to.Host, ".")
	for i, label := range slices.Backward(labels[:len(labels)-1]) {
		if label == "s3" {
			return hostInfo{services: services().byHost["s3"], bucket: strings.Join(labels[:i], "."), isS3Name: true}
		}
	}
	return hostInfo{services: services().byHost[labels[0]]}
}

// parseAWSHost reads a name from its right end, since a bucket's name on the left can look like anything.
func parseAWSHost(labels []string) hostInfo {
	h := hostInfo{isAWS: true}
	for ; len(labels) > 1; labels = labels[:len(labels)-1] {
		last := strings.TrimSuffix(labels[len(labels)-1], "-fips")
		if h.region == "" && regionLabel().MatchString(last) {
			h.region = last
		} else if !slices.Contains([]string{"dualstack", "fips", "global", "vpce", "us-gov"}, last) {
			break
		}
	}
	last := strings.Replace(labels[len(labels)-1], "-fips", "", 1)
	before := labels[:len(labels)-1]
	m := s3Label().FindStringSubmatch(last)
	if m != nil && (last != "s3-outposts" || len(before) > 0) {
		if n := len(before); n > 1 && strings.HasPrefix(before[n-1], "vpce-") {
			h.isBucketAlias = before[n-2] != "bucket"
			before = before[:n-2]
		}
		h.services = services().byHost["s3"]
		h.bucket = strings.Join(before, ".")
		h.isBucketAlias = h.isBucketAlias || m[2] != ""
		if m[1] != "" {
			h.region = m[1]
		}
		return h
	}
	i := slices.IndexFunc(before, regionLabel().MatchString)
	if i == 0 && h.region == "" {
		h.region, labels = labels[0], labels[1:] // as in REGION.queue.amazonaws.com
	} else if i > 0 {
		// A customer's own cluster, domain or load balancer. A few of those speak an API of the table.
		h.region, h.services = labels[i], services().byHost["*."+last]
		return h
	}
	name := strings.ReplaceAll(strings.Join(labels, "."), "-fips", "")
	if strings.Contains(name, ".dkr") || strings.HasSuffix(name, ".d.codeartifact") {
		return h // a registry of images or packages
	}
	// What precedes the service's name, such as an account or "streaming-", is dropped bit by bit.
	for services().byHost[name] == nil && strings.ContainsAny(name, ".-") {
		name = name[strings.IndexAny(name, ".-")+1:]
	}
	h.services = services().byHost[name]
	// One service's host may be another's with a prefix. The prefix decides only between services with the same signing name.
	if _, parent, nested := strings.Cut(name, "."); nested && h.services != nil {
		for _, s := range services().byHost[parent] {
			if s.signingName != h.services[0].signingName {
				h.services = append(slices.Clip(h.services), s)
			}
		}
	}
	return h
}
