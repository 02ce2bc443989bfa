package k8s

import (
	"slices"
	"strings"
)

// What is known of the built-in API, as of Kubernetes 1.37. Tests hold it against the OpenAPI specification.
var (
	// streams are the subresources that run code or open a connection, whatever the method.
	streams = []string{"exec", "attach", "portforward", "proxy"}
	// subresources are the others. Those of an extension's server could do anything, and may ignore a dry run.
	subresources = []string{
		"", "status", "scale", "log", "approval", "finalize", "binding", "ephemeralcontainers", "eviction", "resize", "token",
	}

	// secretKinds hold a secret or an issued certificate, which every answer about one of them may carry.
	secretKinds = []string{"secrets", "certificatesigningrequests.certificates.k8s.io", "podcertificaterequests.certificates.k8s.io"}
	// selfReviews tell the caller about itself, and store nothing.
	selfReviews = []string{
		"selfsubjectaccessreviews.authorization.k8s.io", "selfsubjectrulesreviews.authorization.k8s.io",
		"selfsubjectreviews.authentication.k8s.io",
	}
	evictionKinds = []string{"evictionrequests.lifecycle.k8s.io", "evictions.lifecycle.k8s.io"}
	// replicated are the kinds whose spec starts with replicas in protobuf. Custom ones do not speak it.
	replicated = []string{"deployments.apps", "replicasets.apps", "statefulsets.apps", "replicationcontrollers"}

	healthPaths    = []string{"healthz", "livez", "readyz"}
	discoveryPaths = append([]string{"api", "apis", "version", "openapi", "openid", ".well-known"}, healthPaths...)
	statusPaths    = []string{"metrics", "logs", "statusz", "flagz"}

	// clusterScoped has, by group, the resources that are in no namespace.
	clusterScoped = map[string]string{
		"": "componentstatuses namespaces nodes persistentvolumes",
		"admissionregistration.k8s.io": "mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations " +
			"validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations",
		"apiextensions.k8s.io":         "customresourcedefinitions",
		"apiregistration.k8s.io":       "apiservices",
		"authentication.k8s.io":        "selfsubjectreviews tokenreviews",
		"authorization.k8s.io":         "selfsubjectaccessreviews selfsubjectrulesreviews subjectaccessreviews",
		"certificates.k8s.io":          "certificatesigningrequests clustertrustbundles",
		"flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
		"internal.apiserver.k8s.io":    "storageversions",
		"metrics.k8s.io":               "nodes",
		"networking.k8s.io":            "ingressclasses ipaddresses servicecidrs",
		"node.k8s.io":                  "runtimeclasses",
		"rbac.authorization.k8s.io":    "clusterrolebindings clusterroles",
		"resource.k8s.io":              "deviceclasses devicetaintrules resourcepoolstatusrequests resourceslices",
		"scheduling.k8s.io":            "priorityclasses",
		"storage.k8s.io":               "csidrivers csinodes storageclasses volumeattachments volumeattributesclasses",
		"storagemigration.k8s.io":      "storageversionmigrations",
	}
)

// spansNamespaces reports whether the target may be the objects of every namespace.
func (t *target) spansNamespaces() bool {
	return t.namespace == "" && t.collection && t.verb != "create" && !slices.Contains(strings.Fields(clusterScoped[t.group]), t.resource)
}
