apiVersion: v2
name: verbot
description: One coding agent, whose only way out is a verbot proxy of its own
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
