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

// A host is what a request's host name says.
type host struct {
	// official says that the name is AWS's own. Any other may stand for every service, as an emulator's does.
	official bool
	region   string
	// services are those that answer at the name. At another name than AWS's, they are a guess.
	services []*service
	// bucket is set where S3 is addressed in virtual-host style, and indirect where that is not the bucket's own name.
	bucket   string
	indirect bool
	// isS3Name says that another name than AWS's has the label s3, which tells where a bucket ends.
	isS3Name bool
	// otherBuckets are those that any other name may start with. An empty one stands for path style.
	otherBuckets []string
}

const regionPattern = `[a-z]{2,4}(?:-[a-z]+)+-\d+`

var (
	regionLabel = protocols.LazyRegexp(`^` + regionPattern + `$`)
	// s3Label has a group for a region, and one for the kinds of endpoint at which a bucket has another name than its own.
	s3Label = protocols.LazyRegexp(`^s3(?:(?:-website)?-(` + regionPattern +
		`)|-(accesspoint|object-lambda|outposts|global)|-accelerate|-external-1|-website|express-[a-z0-9-]+-az\d+)?$`)
)

func parseHost(to protocols.Endpoint) host {
	if _, literal := to.Addr(); literal {
		return host{}
	}
	for _, domain := range append(Domains(), "aws.amazon.com") { // the last has only the sign-in service
		if rest, ok := strings.CutSuffix(to.Host, "."+domain); ok {
			return officialHost(strings.Split(rest, "."))
		}
	}
	labels := strings.Split(to.Host, ".")
	for i, label := range slices.Backward(labels[:len(labels)-1]) {
		if label == "s3" {
			return host{services: services().byHost["s3"], bucket: strings.Join(labels[:i], "."), isS3Name: true}
		}
	}
	return host{services: services().byHost[labels[0]]}
}

// officialHost reads a name from its right end, since a bucket's name on the left can look like anything.
func officialHost(labels []string) host {
	h := host{official: true}
	for ; len(labels) > 1; labels = labels[:len(labels)-1] {
		last := strings.TrimSuffix(labels[len(labels)-1], "-fips")
		if h.region == "" && regionLabel().MatchString(last) {
			h.region = last
		} else if !slices.Contains([]string{"dualstack", "fips", "global", "vpce", "us-gov"}, last) {
			break
		}
	}
	last, before := strings.Replace(labels[len(labels)-1], "-fips", "", 1), labels[:len(labels)-1]
	m := s3Label().FindStringSubmatch(last)
	if m != nil && (last != "s3-outposts" || len(before) > 0) {
		if n := len(before); n > 1 && strings.HasPrefix(before[n-1], "vpce-") {
			h.indirect, before = before[n-2] != "bucket", before[:n-2]
		}
		h.services, h.bucket, h.indirect = services().byHost["s3"], strings.Join(before, "."), h.indirect || m[2] != ""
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
	// One service's host may be another's with a prefix. Those that are signed alike are told apart by it.
	if _, parent, nested := strings.Cut(name, "."); nested && h.services != nil {
		for _, s := range services().byHost[parent] {
			if s.signingName != h.services[0].signingName {
				h.services = append(slices.Clip(h.services), s)
			}
		}
	}
	return h
}
