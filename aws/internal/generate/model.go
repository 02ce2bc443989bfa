package main

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A model is one service, as botocore describes it.
type model struct {
	name     string
	rules    []byte // of its endpoints
	Metadata struct {
		APIVersion, EndpointPrefix, SigningName, TargetPrefix, Protocol string
		Protocols                                                       []string
		AWSQueryCompatible                                              *struct{}
	}
	Operations map[string]*operation
	Shapes     map[string]shape
}

type operation struct {
	Name          string
	Deprecated    bool
	HTTP          struct{ Method, RequestURI string }
	Input, Output member
}

type shape struct {
	Type          string
	Required      []string
	Members       map[string]member
	Member, Value member
}

type member struct {
	Shape, Location, LocationName, QueryName string
	IdempotencyToken                         bool
}

func readModel(name, dir string) (*model, error) {
	m := &model{name: name}
	data, err := readMaybeGzipped(filepath.Join(dir, "service-2.json"))
	if err == nil {
		err = json.Unmarshal(data, m)
	}
	if err == nil {
		m.rules, err = readMaybeGzipped(filepath.Join(dir, "endpoint-rule-set-1.json"))
		if errors.Is(err, fs.ErrNotExist) {
			err = nil // as in old releases
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for name, op := range m.Operations {
		op.Name = name // CloudFront's own has a version at its end
	}
	return m, nil
}

func readMaybeGzipped(path string) ([]byte, error) {
	f, err := os.Open(path + ".gz")
	if err != nil {
		return os.ReadFile(path)
	}
	defer f.Close()
	plain, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}

type iamAction struct{ AccessLevel string }

// readAccessLevels returns the IAM actions of a prefix, by their names in lower case.
func readAccessLevels(dir, prefix string) (levels map[string]iamAction, err error) {
	data, err := os.ReadFile(filepath.Join(dir, "actions", prefix+".json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return levels, json.Unmarshal(data, &levels)
}

func (m *model) signingName() string {
	return cmp.Or(m.Metadata.SigningName, m.Metadata.EndpointPrefix)
}

func (m *model) wires() []string {
	wires := append([]string{m.Metadata.Protocol}, m.Metadata.Protocols...)
	if m.Metadata.AWSQueryCompatible != nil {
		wires = append(wires, "query") // which older SDKs still speak
	}
	slices.Sort(wires)
	return slices.Compact(wires)
}

// rpcLabel returns what an RPC request says of its service: the last part of the target prefix, and the version.
func (m *model) rpcLabel() string {
	prefix := m.Metadata.TargetPrefix
	return prefix[strings.LastIndexByte(prefix, '.')+1:] + "," + m.Metadata.APIVersion
}

var (
	endpointURL = regexp.MustCompile(
		`"url": ?"https://(?:\{Region\}\.)?([^"]*?)\.(?:\{Region\}|\{PartitionResult|[a-z]+-[a-z]+-\d\.|global\.|amazonaws\.|api\.aws)`,
	)
	variable = regexp.MustCompile(`^.*\}[-.]|\{.*\}|-fips|^fips\.|^global\.|\.dualstack|\.us-gov.*|\.(us|eu|eusc)-(iso|de-).*`)
)

// hosts returns the names that stand before the region in the service's endpoints.
func (m *model) hosts() []string {
	hosts := []string{m.Metadata.EndpointPrefix}
	for _, match := range endpointURL.FindAllSubmatch(m.rules, -1) {
		host := variable.ReplaceAllString(string(match[1]), "")
		if host != "" && host != "fips" && m.name != "s3" && !strings.HasPrefix(host, "s3-outposts") {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// wireName returns the name under which a member travels.
func (m *model) wireName(name string, member member) string {
	located := cmp.Or(member.LocationName, name)
	switch m.Metadata.Protocol {
	case "ec2":
		return cmp.Or(member.QueryName, strings.ToUpper(located[:1])+located[1:])
	case "json", "smithy-rpc-v2-cbor":
		return name
	default:
		return located
	}
}

// stringMembers returns the names of the text and binary members in a shape, at any depth.
func (m *model) stringMembers(shapeName string, seen map[string]bool) []string {
	if seen[shapeName] || shapeName == "" {
		return nil
	}
	seen[shapeName] = true
	s := m.Shapes[shapeName]
	names := append(m.stringMembers(s.Member.Shape, seen), m.stringMembers(s.Value.Shape, seen)...)
	for name, member := range s.Members {
		kind := m.Shapes[member.Shape].Type
		if kind == "string" || kind == "blob" || kind == "map" {
			names = append(names, name)
		}
		names = append(names, m.stringMembers(member.Shape, seen)...)
	}
	return names
}
