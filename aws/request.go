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

// A wireProtocol is one of AWS's protocols, by botocore's name for it.
type wireProtocol string

const (
	jsonWire  wireProtocol = "json"
	cborWire  wireProtocol = "smithy-rpc-v2-cbor"
	queryWire wireProtocol = "query"
	ec2Wire   wireProtocol = "ec2"
	restJSON  wireProtocol = "rest-json"
	restXML   wireProtocol = "rest-xml"
)

const formType = "application/x-www-form-urlencoded"

// An apiRequest is a request, with what its host and headers say about the service that it is for.
type apiRequest struct {
	*protocols.Request
	host      hostInfo
	query     url.Values
	mediaType string
	region    string
	// anyRegion is set if neither the host nor a signature binds the request to its region.
	anyRegion bool
	// services are the ones that the request may be for, and that support its wire protocol.
	services []*service
	wire     wireProtocol
	// operationName is the operation that an RPC request names. It is set once the rest of the request has matched a service.
	operationName string
	// err is set if the host, signature, headers and query contradict each other.
	err error
}

func newAPIRequest(r *protocols.Request) *apiRequest {
	c := &apiRequest{Request: r, host: parseHost(r.To), mediaType: protocols.MediaType(r.Header)}
	// Each step runs even if the one before has failed, since a refusal needs the region and the wire protocol.
	var queryErr error
	c.query, queryErr = r.Params()
	scopeErr := c.readSigningScope()
	wireErr := c.detectWireProtocol()
	c.err = cmp.Or(queryErr, scopeErr, wireErr)
	if c.err == nil && r.Overridden() {
		c.err = protocols.ErrMethod
	}
	return c
}

// readSigningScope sets the region and the services from the host and the signature, which have to agree.
func (c *apiRequest) readSigningScope() error {
	c.services = c.host.services
	c.region = cmp.Or(c.host.region, "us-east-1")
	c.anyRegion = c.host.isAWS && c.host.region == ""
	signature, err := sigv4.Parse(c.Header, c.Query)
	switch {
	case err != nil:
		return err
	case c.host.isAWS && c.services == nil:
		return c.acceptUnlistedService(signature)
	case signature == nil || signature.Service == "":
		return nil
	}
	if err := c.readRegion(signature); err != nil {
		return err
	}
	scope := strings.ToLower(signature.Service)
	signed := slices.Concat(services().bySigningName[scope], services().bySigningName[signingNameAliases[scope]])
	if c.host.isAWS {
		signed = slices.DeleteFunc(signed, func(s *service) bool { return !slices.Contains(c.host.services, s) })
		if len(signed) == 0 && c.host.services[0].signingName == bedrockSigningTwins[scope] {
			signed = c.host.services
		}
	}
	if len(signed) == 0 {
		return fmt.Errorf("it is signed for %s, which is not a service of its host", signature.Service)
	}
	c.services = signed
	return nil
}

// acceptUnlistedService accepts a host that the table lacks, if it is named after the service that the request is signed for.
func (c *apiRequest) acceptUnlistedService(signature *sigv4.Signature) error {
	if signature == nil || !strings.HasPrefix(c.To.Host, signature.Service+"."+signature.Region+".") ||
		services().bySigningName[signature.Service] != nil ||
		!slices.Contains(Domains(), c.To.Host[len(signature.Service+signature.Region)+2:]) {
		return errors.New("its host is not that of an AWS service that verbot knows")
	}
	c.services = []*service{newUnlistedService(signature.Service)}
	return c.readRegion(signature)
}

// readRegion takes the region from a signature that has one.
func (c *apiRequest) readRegion(signature *sigv4.Signature) error {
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

// signingNameAliases are the names under which some endpoints of a service are signed.
var signingNameAliases = map[string]string{
	"s3express": "s3", "s3-outposts": "s3", "s3-object-lambda": "s3", "ingestionservice": "importexport",
}

// detectWireProtocol infers the wire protocol from the request, and keeps the services that support it.
func (c *apiRequest) detectWireProtocol() error {
	unsigned := c.services == nil || !c.host.isAWS && c.param("Authorization")+c.param("X-Amz-Credential") == ""
	speaking := func(wires ...wireProtocol) []*service {
		kept := slices.DeleteFunc(slices.Clone(c.services), func(s *service) bool { return !s.speaks(wires...) })
		if len(kept) == 0 && unsigned && !c.host.isAWS && !slices.Contains(wires, restXML) {
			return slices.DeleteFunc(slices.Clone(services().all), func(s *service) bool { return !s.speaks(wires...) })
		}
		return kept
	}
	rest := speaking(restJSON, restXML)
	if c.services == nil && !c.host.isAWS {
		rest = services().byHost["s3"] // the only service that commonly takes unsigned requests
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

// checkHeaders refuses headers that servers could read in two ways.
func (c *apiRequest) checkHeaders() error {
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

func (c *apiRequest) isRPC() bool { return c.wire != restJSON && c.wire != restXML }

// params returns the values of a header or parameter: a presigned URL has its headers in the query.
func (c *apiRequest) params(name string) []string {
	values := slices.Clone(c.Header.Values(name))
	for given := range c.query {
		if given == name || strings.HasPrefix(strings.ToLower(name), "x-amz-") && strings.EqualFold(given, name) {
			values = append(values, c.query[given]...)
		}
	}
	return values
}

func (c *apiRequest) param(name string) string { return strings.Join(c.params(name), "") }

// checkNoOtherOperation returns an error if the query names an operation in a way that is not the route's own.
func (c *apiRequest) checkNoOtherOperation(r *route) error {
	for name := range c.query {
		if (strings.EqualFold(name, "Action") || name == "Operation" || strings.EqualFold(name, "X-Amz-Target")) && !r.declares(name) {
			return errors.New("its query names another operation")
		}
	}
	return nil
}
