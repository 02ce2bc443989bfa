// Package kubesurvey asks a Kubernetes API server who a credential is, and what RBAC grants it.
package kubesurvey

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	authentication "k8s.io/api/authentication/v1"
	authorization "k8s.io/api/authorization/v1"

	"verbot/k8s/kubeconfig"
	"verbot/protocols"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
)

type surveyor struct{ *survey.Survey }

// Auditor returns that of a kubeconfig context, or nil for another credential.
func Auditor(_ *spec.Config, s *survey.Survey) *survey.Auditor {
	if s.Credential.Kind != kubeconfig.Kind {
		return nil
	}
	return &survey.Auditor{Audit: surveyor{s}.audit, Try: surveyor{s}.try}
}

const protocolName = "k8s"

// noNamespace cannot be one's name, so a review of it shows just what is bound across the cluster.
const noNamespace = "_"

var kubeVerbs = []struct {
	name, method string
	collection   bool
}{
	{"get", http.MethodGet, false}, {"list", http.MethodGet, true}, {"watch", http.MethodGet, true},
	{"create", http.MethodPost, true}, {"update", http.MethodPut, false}, {"patch", http.MethodPatch, false},
	{"delete", http.MethodDelete, false}, {"deletecollection", http.MethodDelete, true},
}

// A cluster is what is known of an API server.
type cluster struct {
	to           protocols.Endpoint
	base, prefix string
	// versions has the preferred one of each group, and global the kinds that are in no namespace.
	versions map[string]string
	global   map[string]bool
}

// try asks for what every user who is signed in may read.
func (s surveyor) try(ctx context.Context) survey.Trial {
	config, _ := s.Credential.Source.(*kubeconfig.Context)
	if !s.Reaches(config.Endpoint) {
		return s.Skipped()
	}
	address := survey.Site{Scheme: config.Server.Scheme, To: config.Endpoint}.URL(config.Server.EscapedPath() + "/api")
	_, _, err := s.Send(ctx, address, s.AuthHeader(), nil)
	return survey.TrialOf(address, err)
}

func (s surveyor) audit(ctx context.Context) error {
	config, _ := s.Credential.Source.(*kubeconfig.Context)
	if !s.Reaches(config.Endpoint) {
		return nil
	}
	c := &cluster{to: config.Endpoint, prefix: config.Server.EscapedPath(), versions: map[string]string{}, global: map[string]bool{}}
	c.base = survey.Site{Scheme: config.Server.Scheme, To: c.to}.URL(c.prefix)
	self, _, err := survey.Fetch[authentication.SelfSubjectReview](ctx, s.Survey,
		c.base+"/apis/authentication.k8s.io/v1/selfsubjectreviews", s.AuthHeader(),
		[]byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`))
	status := survey.StatusOf(err)
	if status == http.StatusNotFound || status == http.StatusForbidden { // it is there since 1.28
		s.AddAccount("Kubernetes", c.to, "", err.Error())
	} else if err != nil {
		return err
	} else {
		s.AddAccount("Kubernetes", c.to, self.Status.UserInfo.Username, "groups "+survey.List(self.Status.UserInfo.Groups))
	}
	s.discover(ctx, c)
	namespaces := s.Names(c.to, protocolName, func(resource string) string {
		namespace, _, _ := strings.Cut(resource, "/")
		return namespace
	}, cmp.Or(config.Namespace, "default"))
	var reviewed []string
	for _, namespace := range namespaces {
		s.Fail(s.reviewRules(ctx, c, namespace))
		reviewed = append(reviewed, namespace+"/**")
	}
	s.ForRest(reviewed, func() { s.Fail(s.reviewRules(ctx, c, noNamespace)) })
	s.Note("only what the cluster lists is shown, for the namespaces %s, and as * for what is bound in all others; "+
		"admission may still refuse it", survey.List(namespaces))
	return nil
}

// discover reads the aggregated discovery documents, which a server has since 1.30.
func (s surveyor) discover(ctx context.Context, c *cluster) {
	type groups struct {
		Items []struct {
			Metadata struct{ Name string }
			Versions []struct {
				Version   string
				Resources []struct{ Resource, Scope string }
			}
		}
	}
	for _, path := range []string{"/api", "/apis"} {
		h := s.AuthHeader()
		h.Set("Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
		list, _, err := survey.Fetch[groups](ctx, s.Survey, c.base+path, h, nil)
		if err != nil || list.Items == nil {
			s.Note("the cluster does not say which kinds are in no namespace, so each is judged as if it were in one")
		}
		for _, group := range list.Items {
			for _, version := range slices.Backward(group.Versions) {
				c.versions[group.Metadata.Name] = version.Version
				for _, r := range version.Resources {
					c.global[kindOf(r.Resource, group.Metadata.Name)] = r.Scope == "Cluster"
				}
			}
		}
	}
}

func kindOf(resource, group string) string { return strings.TrimSuffix(resource+"."+group, ".") }

func (s surveyor) reviewRules(ctx context.Context, c *cluster, namespace string) error {
	name, _ := json.Marshal(namespace) // a string always can be
	review, _, err := survey.Fetch[authorization.SelfSubjectRulesReview](ctx, s.Survey,
		c.base+"/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", s.AuthHeader(),
		fmt.Appendf(nil, `{"apiVersion":"authorization.k8s.io/v1","kind":"SelfSubjectRulesReview","spec":{"namespace":%s}}`, name))
	if err != nil {
		return fmt.Errorf("namespace %s: %w", namespace, err)
	}
	everything := authorization.ResourceRule{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}}
	for _, rule := range review.Status.ResourceRules {
		s.addRule(c, namespace, rule, survey.Granted)
	}
	if review.Status.Incomplete || review.Status.EvaluationError != "" {
		s.Note("the cluster says that its list is incomplete, so it may grant more: %s",
			cmp.Or(review.Status.EvaluationError, "it gives no reason"))
		s.addRule(c, namespace, everything, survey.Unknown)
	}
	return nil
}

func (s surveyor) addRule(c *cluster, namespace string, rule authorization.ResourceRule, granted survey.Grant) {
	for _, verb := range rule.Verbs {
		if slices.Contains([]string{"impersonate", "escalate", "bind", "approve", "sign"}, verb) {
			s.Note("the cluster grants %s on %s, by which the account can come to hold more", verb, survey.List(rule.Resources))
		}
	}
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, group := range rule.APIGroups {
		resources := rule.Resources
		if slices.Contains(resources, "*") && (group == "*" || group == "") { // these have effects of their own
			resources = append(slices.Clone(resources), "secrets", "pods/exec")
		}
		for _, resource := range resources {
			for _, name := range names {
				for _, p := range c.probes(namespace, strings.TrimPrefix(group, "*"), resource, name, rule.Verbs) {
					p.Granted = granted
					s.Probes = append(s.Probes, p)
				}
			}
		}
	}
}

// probes returns one for each of a rule's verbs on a resource, which may be "*" or have a subresource.
func (c *cluster) probes(namespace, group, resource, name string, verbs []string) (all []survey.Probe) {
	resource, sub, _ := strings.Cut(resource, "/")
	global := c.global[kindOf(resource, group)]
	switch {
	case global && namespace != noNamespace:
		return nil
	case !global && namespace == noNamespace:
		namespace = "{owner}"
	}
	root := "/api/v1"
	if group != "" {
		root = "/apis/" + survey.EscapePath(group) + "/" + survey.EscapePath(cmp.Or(c.versions[group], "v1"))
	}
	if resource == "*" {
		resource = "{kind}"
	}
	collection := c.prefix + root + "/namespaces/" + namespace + "/" + resource
	kind := namespace + "/" + kindOf(resource, group)
	item := strings.TrimSuffix("/"+cmp.Or(name, "{name}")+"/"+strings.Replace(sub, "*", "status", 1), "/")
	scope := kind + item
	if name == "" && sub == "" {
		scope = kind + "/**"
	}
	scope = strings.NewReplacer("{owner}", "*", "{kind}", "*", "{name}", "*").Replace(scope)
	for _, verb := range kubeVerbs {
		p := survey.Probe{
			To: c.to, Protocol: protocolName, Scope: scope, Resource: kind + item, Method: verb.method, Target: collection + item,
		}
		p.RewritePath = dropNoNamespace
		switch {
		case !slices.Contains(verbs, verb.name) && !slices.Contains(verbs, "*"):
			continue
		case verb.name == "create" && sub != "": // such as exec, which is posted to the object
		case verb.collection && (name != "" || sub != ""):
			continue
		case verb.name == "create":
			p.Target = collection
			p.Body = `{"metadata":{"name":"{name}"}}`
		case verb.collection:
			p.Target, p.Resource = collection, kind
		}
		if verb.name == "watch" {
			p.Target += "?watch=true"
		} else if p.Body == "" && verb.method != http.MethodGet {
			p.Body = "{}"
		}
		all = append(all, p)
	}
	return all
}

func dropNoNamespace(path string) string {
	return strings.Replace(path, "/namespaces/"+noNamespace+"/", "/", 1)
}
