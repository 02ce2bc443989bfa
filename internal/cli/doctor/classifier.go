package doctor

import (
	"cmp"
	"context"

	"verbot/internal/host/home"
	"verbot/internal/host/hostpath"
	"verbot/internal/injection/classifier"
	"verbot/internal/policy"
)

// checkClassifier fails only for a model that the policy names. Without the default one, the heuristic works alone.
func checkClassifier(ctx context.Context, p *policy.Policy, dirs home.Dirs) []Result {
	const fix = "run verbot injection download, and see docs/classifier.md; or write set injection-model off"
	if p.Injection.Mode == "" || p.Injection.Model == policy.NoModel {
		return nil
	}
	dir, status := p.Injection.Model, Failed
	if dir == "" {
		dir = classifier.DefaultDir(dirs)
		status = Warning
		if !hostpath.Exists(dir) && classifier.CheckRuntime(dir, p.Host) == nil {
			return []Result{{"classifier", Warning, "its model has not been downloaded yet", fix}}
		}
	}
	if err := tryClassifier(ctx, dir, p); err != nil {
		r := failure("classifier", status, err)
		r.Fix = cmp.Or(r.Fix, fix)
		return []Result{r}
	}
	return []Result{{"classifier", OK, dir + " has scored a text", ""}}
}

func tryClassifier(ctx context.Context, dir string, p *policy.Policy) error {
	c, err := classifier.Open(dir, p.Host)
	if err != nil {
		return err
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err = c.Score(ctx, "The build has passed.")
	return err
}
