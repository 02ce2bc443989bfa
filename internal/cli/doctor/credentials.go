package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"verbot/internal/analysis/audit"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/protocols/survey"
	"verbot/swap"
	"verbot/swap/secrets"
)

// timeout leaves time for a source that asks for a password.
const timeout = 30 * time.Second

func checkCredentials(ctx context.Context, p *policy.Policy) []Result {
	all := p.Credentials
	for _, protocol := range p.Protocols {
		if protocol.Auditing.Checked != nil {
			all = protocol.Auditing.Checked(p.Config, all)
		}
	}
	results := make([]Result, len(all))
	var group errgroup.Group
	group.SetLimit(8)
	for i, c := range all {
		group.Go(func() error {
			results[i] = checkCredential(ctx, p, c)
			return nil
		})
	}
	_ = group.Wait() // none fails
	var present []swap.Credential
	for i, c := range all {
		if results[i].Status != Absent {
			present = append(present, c)
		}
	}
	return append(results, checkAgents(p, present)...)
}

func checkCredential(ctx context.Context, p *policy.Policy, c swap.Credential) Result {
	check := "credential " + c.Name
	value, err := read(ctx, c.Source)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok { // what the program has printed may hold the secret
		err = fmt.Errorf("its program has failed: %w", exit)
	}
	if err == nil {
		return tryCredential(ctx, p, c, value)
	}
	detail := text.Printable(secrets.Mask(err.Error()))
	if c.Optional && errors.Is(err, swap.ErrAbsent) {
		return Result{check, Absent, detail + " (optional)", ""}
	}
	return Result{check, Failed, detail, c.Source.Advice()}
}

// tryCredential makes one harmless request with a credential whose source has given a value.
func tryCredential(ctx context.Context, p *policy.Policy, c swap.Credential, value swap.Value) Result {
	check := "credential " + c.Name
	if c.Hosts == nil && c.Kind == swap.Token { // a secret of an MCP server on the host
		return Result{check, OK, "it can be read", ""}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	trial := audit.Try(ctx, p, c, value)
	detail := text.Printable(trial.Detail)
	switch trial.Outcome {
	case survey.NotTried:
		return Result{check, OK, "it can be read, and was not sent: " + detail, ""}
	case survey.NotRejected:
		return Result{check, OK, detail, ""}
	case survey.Unclear:
		return Result{check, Warning, detail, "if the agent's requests fail too, " + c.Source.Advice()}
	case survey.Rejected:
		return Result{check, Failed, "the server rejects it: " + detail, "renew it, or use one that may read; " + c.Source.Advice()}
	}
	result := failure(check, Failed, errors.New(detail))
	result.Fix = cmp.Or(result.Fix, "check the host's name, this machine's network, and any route or parent proxy in the policy")
	return result
}

// read does not wait for a source that ignores its context, such as a pipe with no writer.
func read(ctx context.Context, from swap.Source) (swap.Value, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var value swap.Value
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = from.Read(ctx)
		if err == nil && value.Certificate != nil && value.Certificate.Leaf.NotAfter.Before(time.Now()) {
			err = errors.New("its certificate has expired")
		}
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
	}
	select {
	case <-done: // so a program has been ended, and does not outlive verbot
	case <-time.After(2 * time.Second):
	}
	return swap.Value{}, fmt.Errorf("it has not answered within %v", timeout)
}
