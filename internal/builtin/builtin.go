// Package builtin lists the protocols that verbot knows. A new one needs a line here, and no other change outside its folder.
package builtin

import (
	"verbot/aws"
	"verbot/containerreg"
	"verbot/git"
	"verbot/git/forge"
	"verbot/k8s"
	"verbot/protocols/mcp"
	"verbot/protocols/model"
	"verbot/protocols/packages"
	"verbot/protocols/spec"
	"verbot/sql/postgres"
)

// Protocols has those that recognise few requests before those that claim all of a host's. Learnt rules are written in this order.
var Protocols = spec.List{
	postgres.Protocol,
	k8s.Protocol,
	git.Protocol,
	containerreg.Protocol,
	forge.Protocol,
	mcp.Protocol,
	model.Protocol,
	aws.Protocol,
	packages.Protocol,
}
