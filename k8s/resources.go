package k8s

// Facts about the built-in API, as of Kubernetes 1.37. Tests compare them with the OpenAPI specification.
var (
	// streamSubresources run code or open a connection, whatever the method.
	streamSubresources = []string{"exec", "attach", "portforward", "proxy"}
	// ordinarySubresources are the other built-in ones. An extension server's own subresources could do anything, and may
	// ignore a dry run.
	ordinarySubresources = []string{
		"", "status", "scale", "log", "approval", "finalize", "binding", "ephemeralcontainers", "eviction", "resize", "token",
	}

	// secretKinds hold a secret or an issued certificate, which any response about one of them may contain.
	secretKinds = []string{"secrets", "certificatesigningrequests.certificates.k8s.io", "podcertificaterequests.certificates.k8s.io"}
	// selfReviews tell the caller about itself, and store nothing.
	selfReviews = []string{
		"selfsubjectaccessreviews.authorization.k8s.io", "selfsubjectrulesreviews.authorization.k8s.io",
		"selfsubjectreviews.authentication.k8s.io",
	}
	evictionKinds = []string{"evictionrequests.lifecycle.k8s.io", "evictions.lifecycle.k8s.io"}
	// replicatedKinds have replicas as the first field of their protobuf spec. Custom resources do not use protobuf.
	replicatedKinds = []string{"deployments.apps", "replicasets.apps", "statefulsets.apps", "replicationcontrollers"}

	healthPaths    = []string{"healthz", "livez", "readyz"}
	discoveryPaths = append([]string{"api", "apis", "version", "openapi", "openid", ".well-known"}, healthPaths...)
	statusPaths    = []string{"metrics", "logs", "statusz", "flagz"}
)

// spansNamespaces reports whether the request may cover objects in every namespace.
func (t *requestInfo) spansNamespaces() bool {
	return t.namespace == "" && t.isCollection && t.verb != "create" && !t.isClusterScoped()
}

// isClusterScoped reports whether the resource is known to have no namespace.
func (t *requestInfo) isClusterScoped() bool {
	if t.group == "metrics.k8s.io" { // an extension, so kinds.txt does not list it
		return t.resource == "nodes"
	}
	kind := findKind(func(k *builtinKind) bool { return k.group == t.group && k.plural == t.resource })
	return kind != nil && !kind.namespaced
}
