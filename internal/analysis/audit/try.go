package audit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"verbot/aws/awsauth"
	"verbot/containerreg/registryauth"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/k8s/kubeconfig"
	"verbot/sql/postgres/pgauth"
	"verbot/swap"
)

// An Outcome is how a trial has ended.
type Outcome uint8

// The outcomes.
const (
	NotTried    Outcome = iota
	NotRejected         // which is all that some servers let on
	Unclear             // the server's refusal may or may not be about the credential
	Rejected
	Unreachable
)

// A Trial is the result of one harmless request with a credential. It holds no secret.
type Trial struct {
	Outcome Outcome
	Detail  string
}

// Try asks a credential's server whether it takes the credential, by the route that a guest's request would take.
// value is what the credential's source has just given.
func Try(ctx context.Context, p *policy.Policy, c swap.Credential, value swap.Value) Trial {
	if c.Ask {
		return Trial{NotTried, "it needs your approval; verbot audit " + c.Name + " gives that"}
	}
	client, err := newClient(p, c, false)
	if err != nil {
		return Trial{Unreachable, err.Error()}
	}
	defer client.close()
	if err := client.startFrom(remember(c.Source, value)); err != nil {
		return Trial{Unreachable, err.Error()}
	}
	s := &survey{Auditor: Auditor{Policy: p, Usage: new(Usage)}, client: client, judge: p.Judge()}
	trial := s.try(ctx)
	trial.Detail = text.Clip(s.secrets.Redact(trial.Detail), maxText)
	return trial
}

func (s *survey) try(ctx context.Context) Trial {
	switch s.credential.Kind {
	case kubeconfig.Kind:
		return s.tryKubernetes(ctx)
	case pgauth.Kind:
		return s.tryPostgres(ctx)
	case awsauth.Kind:
		return s.tryAWS(ctx)
	case registryauth.Kind:
		return s.tryRegistry(ctx)
	case swap.OAuth:
		return s.tryLogin(ctx)
	}
	return s.tryToken(ctx)
}

// notTried gives the reason that has been noted last.
func (s *survey) notTried() Trial {
	if len(s.report.Notes) == 0 {
		return Trial{NotTried, "it names no host that could be asked"}
	}
	reason, _, _ := strings.Cut(s.report.Notes[len(s.report.Notes)-1], ", so ")
	return Trial{NotTried, reason}
}

// trialOf judges the result of a request. A 401 is a rejection, and so are the other statuses given.
func trialOf(address string, err error, rejections ...int) Trial {
	status := statusOf(err)
	for _, rejection := range append(rejections, http.StatusUnauthorized) {
		if status == rejection {
			return Trial{Rejected, err.Error()}
		}
	}
	switch {
	case err == nil, errors.Is(err, errNotUnderstood):
		return Trial{NotRejected, address + " answers a request with it"}
	case status == 0:
		return Trial{Unreachable, err.Error()}
	case status == http.StatusForbidden, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return Trial{Unclear, err.Error()}
	}
	return Trial{NotRejected, fmt.Sprintf("%s does not reject it (status %d)", address, status)}
}
