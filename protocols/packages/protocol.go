package packages

import (
	"embed"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"verbot/protocols"
	"verbot/protocols/packages/artifactorysurvey"
	"verbot/protocols/packages/registry"
	"verbot/protocols/packages/reputation"
	"verbot/protocols/spec"
	"verbot/protocols/survey"
)

//go:embed presets
var presets embed.FS

// Protocol describes package registries and their mirrors.
var Protocol = &spec.Protocol{
	Name:        Name,
	Verbs:       spec.VerbsOf(verbs),
	Resources:   resourceSyntax,
	HTTP:        newDecoder,
	Presets:     presets,
	PresetHosts: findRegistries,
	Settings: []spec.Setting{
		{Key: "package-age", Form: "3d", Parse: parseMinAge},
		{Key: "package-check", Form: "osv|socket", TakesOptions: true, Parse: parseCheck},
	},
	Evidence: protocols.Evidence{
		Params:          []string{":action"},
		Headers:         []string{"X-Result-Detail"},
		PresenceHeaders: []string{"X-Explode-Archive", "X-Explode-Archive-Atomic"},
	},
	Replay:    replayHints,
	Learning:  learningHints,
	Signs:     webSigns,
	Auditing:  spec.Auditing{AuditToken: artifactorysurvey.Audit, TrialRequests: trialRequests},
	Discovery: spec.Discovery{Find: discoverRegistries, Order: 70},
}

// options are what a policy's presets and settings say about packages.
type options struct {
	// roots are the paths of the registries that presets have found, by endpoint in canonical form.
	roots   map[protocols.Endpoint][]string
	minAge  time.Duration
	checker *reputation.Checker
	findKey sync.Once
}

func optionsOf(cfg *spec.Config) *options { return spec.Get[options](cfg.PolicyState) }

// trialRequests asks for a package, as an installer does. A token that may only publish is valid, but gets a 403 here.
func trialRequests(cfg *spec.Config, s *survey.Survey, to protocols.Endpoint) (requests []survey.TrialRequest, wellKnown bool) {
	if !s.Speaks(to, Name) {
		return nil, false
	}
	root := "/"
	if roots := optionsOf(cfg).roots[to.Canonical()]; roots != nil {
		root = strings.TrimSuffix(roots[0], "/") + "/"
	}
	return []survey.TrialRequest{{Path: root + "verbot-doctor", Rejections: []int{http.StatusForbidden}}}, false
}

func newDecoder(cfg *spec.Config) protocols.HTTPDecoder {
	if cfg.Firewall == nil {
		return new(Decoder)
	}
	o := optionsOf(cfg)
	d := &Decoder{Roots: o.roots, MinAge: o.minAge, GoPaths: GoPathPrefixes(projectGoModules(cfg)), AllowsOrigin: originCheck(cfg.Firewall)}
	if o.checker != nil {
		o.findKey.Do(func() { findCheckKey(cfg, o.checker) })
		d.Check = o.checker.Check
	}
	for _, entry := range cfg.GuestEnv {
		if database, ok := strings.CutPrefix(entry, "GOSUMDB="); ok { // NAME[+KEY] [URL]
			end := strings.IndexAny(database+" ", "+ ")
			d.ChecksumDatabases = append(d.ChecksumDatabases, database[:end])
		}
	}
	return d
}

type goModules struct {
	read  sync.Once
	paths []string
}

// projectGoModules returns the modules that the project named at the first call, which a workspace makes before its guest starts.
// A reload keeps them, since by then the guest may have edited go.mod.
func projectGoModules(cfg *spec.Config) []string {
	modules := spec.Get[goModules](cfg.WorkspaceState)
	modules.read.Do(func() { modules.paths = registry.GoModules(cfg.Project) })
	return modules.paths
}

// findRegistries asks where the user's tool gets its packages. With no answer, the preset allows nothing.
func findRegistries(cfg *spec.Config, use spec.Statement, preset string) spec.PresetHosts {
	settings, err := registry.Finder{Runner: *cfg.Host, CacheDir: cfg.Dirs.State + "/registries"}.Find(preset)
	// Few users have every tool, so a missing one is news only to someone who named its preset.
	if err != nil && (!use.InPreset() || !errors.Is(err, registry.ErrNoTool)) {
		use.Warn(fmt.Errorf("the %s preset allows nothing, since its registry is not known: %w", preset, err))
	}
	hideRegistryKeys(cfg, use, &settings)
	if !use.InBaseRules() {
		cfg.GuestEnv = append(cfg.GuestEnv, settings.Env...)
		maps.Copy(cfg.GuestFiles, settings.Files)
	}
	o, found := optionsOf(cfg), spec.PresetHosts{Public: settings.Public}
	if o.roots == nil {
		o.roots = map[protocols.Endpoint][]string{}
	}
	for _, address := range settings.URLs {
		to, ok := protocols.EndpointOfURL(address)
		if !ok {
			continue
		}
		u, _ := url.Parse(address) // it has just been parsed
		o.roots[to.Canonical()] = append(o.roots[to.Canonical()], strings.Replace(u.EscapedPath(), keyPlaceholder, "*", 1))
		found.Hosts = append(found.Hosts, strings.TrimSuffix(to.RuleHost(), ":0"))
	}
	return found
}
