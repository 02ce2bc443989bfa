package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"verbot/internal/mcphost"
	"verbot/internal/policy"
	"verbot/internal/secrets"
	"verbot/internal/swap"
	"verbot/internal/text"
)

// patience leaves time for a source that asks for a password.
const patience = 30 * time.Second

func checkCredentials(ctx context.Context, p *policy.Policy) []Result {
	all := slices.DeleteFunc(slices.Clone(p.Credentials), func(c swap.Credential) bool {
		_, isOwn := c.Source.(mcphost.Key)
		return isOwn
	})
	for _, server := range p.MCPServers {
		if program := server.Program; program != nil {
			for _, variable := range slices.Sorted(maps.Keys(program.Secrets)) {
				all = append(all, swap.Credential{Name: server.Name + " " + variable, Source: program.Secrets[variable], Optional: program.Optional})
			}
		}
	}
	results := make([]Result, len(all))
	var group errgroup.Group
	group.SetLimit(8)
	for i, c := range all {
		group.Go(func() error {
			results[i] = checkCredential(ctx, c)
			return nil
		})
	}
	_ = group.Wait() // none fails
	return results
}

func checkCredential(ctx context.Context, c swap.Credential) Result {
	check := "credential " + c.Name
	err := read(ctx, c.Source)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok { // what the program has printed may hold the secret
		err = fmt.Errorf("its program has failed: %w", exit)
	}
	if err == nil {
		return Result{check, OK, "it can be read", ""}
	}
	detail := text.Printable(secrets.Mask(err.Error()))
	if c.Optional && errors.Is(err, swap.ErrAbsent) {
		return Result{check, Absent, detail + " (optional)", ""}
	}
	return Result{check, Failed, detail, c.Source.Advice()}
}

// read does not wait for a source that ignores its context, such as a pipe with no writer.
func read(ctx context.Context, source swap.Source) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	done := make(chan error, 1)
	go func() {
		value, err := source.Read(ctx)
		if err == nil && value.Certificate != nil && value.Certificate.Leaf.NotAfter.Before(time.Now()) {
			err = errors.New("its certificate has expired")
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case <-done: // so a program has been ended, and does not outlive verbot
	case <-time.After(2 * time.Second):
	}
	return fmt.Errorf("it has not answered within %v", patience)
}
