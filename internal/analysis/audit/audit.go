// Package audit sets three things side by side for a credential: what its service grants, what the policy lets
// through, and what a trace shows was used. It asks services only what changes nothing, and through a proxy of
// its own, so that it holds placeholders as a guest does.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"verbot/aws/awsauth"
	"verbot/containerreg/registryauth"
	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/k8s/kubeconfig"
	"verbot/protocols"
	"verbot/protocols/mcp"
	"verbot/sql/postgres/pgauth"
	"verbot/swap"
)

const (
	patience = 2 * time.Minute // with one credential
	maxNames = 50              // of the namespaces or repositories that one host is asked about
	maxText  = 1000            // of a text that a server had a part in
)

// A Grant is what a service says of a verb. The zero Grant is its silence.
type Grant uint8

// The grants.
const (
	Untold Grant = iota
	Withheld
	Granted
)

func (g Grant) String() string { return [...]string{"unknown", "no", "yes"}[g] }

// MarshalText returns "unknown", "no" or "yes".
func (g Grant) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

func grantOf(yes bool) Grant {
	if yes {
		return Granted
	}
	return Withheld
}

// and returns the grant of something that needs both.
func (g Grant) and(other Grant) Grant {
	if g == Withheld || other == Withheld {
		return Withheld
	}
	return min(g, other)
}

// or returns the grant of something that needs either.
func (g Grant) or(other Grant) Grant {
	if g == Granted || other == Granted {
		return Granted
	}
	return min(g, other)
}

// A Flag marks a write that the policy allows, and that was never used.
type Flag string

// The flags.
const (
	Unused Flag = "unused" // the service grants it
	Unsure Flag = "unsure" // the service will not say
)

// A Report is the audit of one credential. It holds no secret, but its texts may be a server's.
type Report struct {
	Credential string `json:"credential"`
	// Absent says that it is optional and not set, so that there was nothing to ask about.
	Absent   bool      `json:"absent,omitempty"`
	Accounts []Account `json:"accounts"`
	Rows     []Row     `json:"rows"`
	// Close has the lines that refuse what is flagged, if they stand before the rules that allow the host.
	Close  []Closing `json:"close"`
	Notes  []string  `json:"notes"`
	Errors []string  `json:"errors"`
}

// An Account is who the credential is to a service. Name is empty if the service will not say.
type Account struct {
	Service string `json:"service"`
	Host    string `json:"host"`
	Name    string `json:"name"`
	Detail  string `json:"detail,omitempty"`
}

// A Row is one verb on some resources.
type Row struct {
	Host string `json:"host"`
	protocols.Action
	Granted Grant `json:"granted"`
	// Verdict is the mildest that any of the resources gets. On is set if only those of a rule's pattern get it.
	Verdict string `json:"verdict"`
	On      string `json:"on,omitempty"`
	Rule    string `json:"rule"`
	// Used counts requests. Unclear counts those of which the trace holds too little to tell.
	Used    int  `json:"used"`
	Unclear int  `json:"unclear,omitempty"`
	Flag    Flag `json:"flag,omitempty"`
}

// A Closing is a line of policy, and the flag of the rows that it is for.
type Closing struct {
	Flag Flag   `json:"flag"`
	Line string `json:"line"`
}

// An Auditor audits the credentials of a policy that has been verified.
type Auditor struct {
	Policy *policy.Policy
	Usage  *Usage
	// Approved says that the user has named the credential, which answers any ask.
	Approved bool
}

// A survey is the audit of one credential while it is under way.
type survey struct {
	Auditor
	*client
	judge  *judge.Judge
	report Report
	probes []probe
	// refusedLogin is the first 401 of the host whose service is being looked for.
	refusedLogin error
}

// Audit asks a credential's services. What goes wrong is in the report.
func (a Auditor) Audit(ctx context.Context, c swap.Credential) Report {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := &survey{Auditor: a, judge: a.Policy.Judge()}
	s.report = Report{Credential: c.Name, Accounts: []Account{}, Rows: []Row{}, Close: []Closing{}, Notes: []string{}, Errors: []string{}}
	var err error
	s.client, err = newClient(a.Policy, c, a.Approved)
	if err != nil {
		s.fail(err)
		return s.report
	}
	defer s.close()
	s.fail(s.ask(ctx))
	s.tabulate()
	s.redact()
	return s.report
}

func (s *survey) ask(ctx context.Context) error {
	switch {
	case s.credential.Ask && !s.Approved:
		s.note("it needs your approval, so its service is not asked; run verbot audit %s", s.credential.Name)
		return nil
	case s.isSignedOut(ctx):
		s.absent()
		return nil
	case s.credential.Kind == swap.OAuth, slices.ContainsFunc(mcp.ConfiguredServers(s.Policy.Config), func(m mcp.ConfiguredServer) bool {
		return m.Name == s.credential.Name
	}):
		s.note("verbot knows no way to ask what this kind of credential is granted")
		return nil
	}
	if err := s.start(); errors.Is(err, swap.ErrAbsent) {
		s.absent()
		return nil
	} else if err != nil {
		return err
	}
	switch s.credential.Kind {
	case kubeconfig.Kind:
		return s.kubernetes(ctx)
	case pgauth.Kind:
		return s.postgres(ctx)
	case awsauth.Kind:
		return s.aws(ctx)
	case registryauth.Kind:
		s.registries(ctx)
	default:
		for _, at := range s.sites() {
			err := s.token(ctx, at)
			addr, _ := at.to.Addr()
			if err != nil && statusOf(err) == 0 && addr.IsLoopback() && at.scheme == "https" {
				s.note("if %s has no TLS, use it once in the workspace: it is asked over plain HTTP when the trace shows that", at.to)
			}
			s.fail(err)
		}
	}
	return nil
}

// isSignedOut reports whether the credential is an optional login that nobody has made. Reading one spends no token.
func (s *survey) isSignedOut(ctx context.Context) bool {
	if s.credential.Kind != swap.OAuth || !s.credential.Optional {
		return false
	}
	_, err := s.credential.Source.Read(ctx)
	return errors.Is(err, swap.ErrAbsent)
}

func (s *survey) absent() {
	s.report.Absent = true
	s.note("it is optional, and not set")
}

func (s *survey) account(service string, to protocols.Endpoint, name, detail string) {
	s.report.Accounts = append(s.report.Accounts, Account{service, to.String(), name, detail})
}

func (s *survey) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.report.Notes, note) {
		s.report.Notes = append(s.report.Notes, note)
	}
}

func (s *survey) fail(err error) {
	if err != nil {
		s.report.Errors = append(s.report.Errors, err.Error())
	}
}

// redact catches a secret that passed the proxy's scrubber in an encoding which has since been undone.
func (s *survey) redact() {
	clean := func(texts ...*string) {
		for _, t := range texts {
			*t = text.Clip(s.secrets.Redact(*t), maxText)
		}
	}
	r := &s.report
	for i := range r.Accounts {
		clean(&r.Accounts[i].Name, &r.Accounts[i].Detail)
	}
	for i := range r.Rows {
		clean(&r.Rows[i].Verb, &r.Rows[i].Resource)
	}
	for i := range r.Close {
		r.Close[i].Line = s.secrets.Redact(r.Close[i].Line)
	}
	for _, list := range [][]string{r.Notes, r.Errors} {
		for i := range list {
			clean(&list[i])
		}
	}
}
