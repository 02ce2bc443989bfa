package aws

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"verbot/protocols"
	"verbot/sigv4"
)

// A wire is one of AWS's protocols, by botocore's name for it.
type wire string

const (
	jsonWire  wire = "json"
	cborWire  wire = "smithy-rpc-v2-cbor"
	queryWire wire = "query"
	ec2Wire   wire = "ec2"
	restJSON  wire = "rest-json"
	restXML   wire = "rest-xml"
)

const formType = "application/x-www-form-urlencoded"

// A call is what a request's head says of the service that it is for.
type call struct {
	*protocols.Request
	host      host
	query     url.Values
	mediaType string
	region    string
	// anyRegion says that neither the host nor a signature binds it to its region.
	anyRegion bool
	// services are those that it may be for, and that speak its wire.
	services []*service
	wire     wire
	// operationName is what an RPC request calls its operation, once that has been read and the rest fits its service.
	operationName string
	// err says where the head disagrees with itself.
	err error
}

func newCall(r *protocols.Request) *call {
	c := &call{Request: r, host: parseHost(r.To), mediaType: protocols.MediaType(r.Header)}
	// Each step runs whatever the last has found, since a refusal needs the region and the wire.
	var badQuery error
	c.query, badQuery = r.Params()
	badScope := c.readScope()
	badWire := c.readWire()
	c.err = cmp.Or(badQuery, badScope, badWire)
	if c.err == nil && r.Overridden() {
		c.err = protocols.ErrMethod
	}
	return c
}

// readScope sets the region and the services from the host and the signature, which have to agree.
func (c *call) readScope() error {
	c.services, c.region = c.host.services, cmp.Or(c.host.region, "us-east-1")
	c.anyRegion = c.host.official && c.host.region == ""
	signature, err := sigv4.Parse(c.Header, c.Query)
	switch {
	case err != nil:
		return err
	case c.host.official && c.services == nil:
		return c.readNewService(signature)
	case signature == nil || signature.Service == "":
		return nil
	}
	if err := c.readRegion(signature); err != nil {
		return err
	}
	scope := strings.ToLower(signature.Service)
	signed := slices.Concat(services().bySigningName[scope], services().bySigningName[otherScopes[scope]])
	if c.host.official {
		signed = slices.DeleteFunc(signed, func(s *service) bool { return !slices.Contains(c.host.services, s) })
		if len(signed) == 0 && c.host.services[0].signingName == twinScopes[scope] {
			signed = c.host.services
		}
	}
	if len(signed) == 0 {
		return fmt.Errorf("it is signed for %s, which is not a service of its host", signature.Service)
	}
	c.services = signed
	return nil
}

// readNewService accepts a host that the table lacks, if it is named after the service that the request is signed for.
func (c *call) readNewService(signature *sigv4.Signature) error {
	if signature == nil || !strings.HasPrefix(c.To.Host, signature.Service+"."+signature.Region+".") ||
		services().bySigningName[signature.Service] != nil ||
		!slices.Contains(Domains(), c.To.Host[len(signature.Service+signature.Region)+2:]) {
		return errors.New("its host is not that of an AWS service that verbot knows")
	}
	c.services = []*service{newService(signature.Service)}
	return c.readRegion(signature)
}

// readRegion takes the region from a signature that has one.
func (c *call) readRegion(signature *sigv4.Signature) error {
	switch {
	case signature == nil || signature.Region == "":
		return nil
	case strings.Trim(signature.Region, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_") != "":
		return errors.New("the region of its signature is malformed")
	case c.host.region != "" && signature.Region != c.host.region:
		return fmt.Errorf("its host is in %s, and it is signed for %s", c.host.region, signature.Region)
	}
	c.region, c.anyRegion = signature.Region, false
	return nil
}

// otherScopes are the names under which some endpoints of a service are signed.
var otherScopes = map[string]string{"s3express": "s3", "s3-outposts": "s3", "s3-object-lambda": "s3", "ingestionservice": "importexport"}

// readWire tells the protocol by what the request carries, and keeps the services that speak it.
func (c *call) readWire() error {
	unsigned := c.services == nil || !c.host.official && c.param("Authorization")+c.param("X-Amz-Credential") == ""
	speaking := func(wires ...wire) []*service {
		kept := slices.DeleteFunc(slices.Clone(c.services), func(s *service) bool { return !s.speaks(wires...) })
		if len(kept) == 0 && unsigned && !c.host.official && !slices.Contains(wires, restXML) {
			return slices.DeleteFunc(slices.Clone(services().all), func(s *service) bool { return !s.speaks(wires...) })
		}
		return kept
	}
	rest := speaking(restJSON, restXML)
	if c.services == nil && !c.host.official {
		rest = services().byHost["s3"] // the one service that takes requests with no signature as a rule
	}
	isQuery := c.query.Has("Action") || len(rest) == 0 || c.mediaType == formType && c.Method == http.MethodPost ||
		c.mediaType == "" && c.Method == http.MethodPost && c.Path == "/"
	switch {
	case c.Header["X-Amz-Target"] != nil:
		c.wire, c.services = jsonWire, speaking(jsonWire)
	case c.Header["Smithy-Protocol"] != nil || len(rest) == 0 && strings.HasPrefix(c.Path, "/service/"):
		c.wire, c.services = cborWire, speaking(cborWire)
	case isQuery && (c.Path == "/" || len(rest) == 0) && len(speaking(queryWire, ec2Wire)) > 0:
		c.wire, c.services = queryWire, speaking(queryWire, ec2Wire)
		if len(c.services) == 1 && c.services[0].speaks(ec2Wire) {
			c.wire = ec2Wire
		}
	case len(rest) == 0:
		c.wire, c.services = jsonWire, nil
	case isQuery && slices.ContainsFunc(c.services, func(s *service) bool { return s.speaks(queryWire) }):
		c.wire, c.services = queryWire, nil // the same host reads a form at any path
	default:
		c.wire, c.services = rest[0].wires[0], rest
	}
	if len(c.services) == 0 {
		return errors.New("it is not in a protocol that its service speaks")
	}
	return c.checkHeaders()
}

// checkHeaders refuses those that servers could read in two ways.
func (c *call) checkHeaders() error {
	for _, name := range []string{"X-Amz-Target", "Content-Type", "X-Amz-Copy-Source", "X-Amz-Rename-Source"} {
		if len(c.params(name)) > 1 {
			return fmt.Errorf("it gives %s twice", name)
		}
	}
	if _, err := c.TextTypes(); err != nil && c.isRPC() {
		return err
	}
	return nil
}

func (c *call) isRPC() bool { return c.wire != restJSON && c.wire != restXML }

// params returns the values of a header or parameter: a presigned URL has its headers in the query.
func (c *call) params(name string) []string {
	values := slices.Clone(c.Header.Values(name))
	for given := range c.query {
		if given == name || strings.HasPrefix(strings.ToLower(name), "x-amz-") && strings.EqualFold(given, name) {
			values = append(values, c.query[given]...)
		}
	}
	return values
}

func (c *call) param(name string) string { return strings.Join(c.params(name), "") }

// strayOperation returns an error if the query names an operation in a way that is not the route's own.
func (c *call) strayOperation(r *route) error {
	for name := range c.query {
		if (strings.EqualFold(name, "Action") || name == "Operation" || strings.EqualFold(name, "X-Amz-Target")) && !r.declares(name) {
			return errors.New("its query names another operation")
		}
	}
	return nil
}
