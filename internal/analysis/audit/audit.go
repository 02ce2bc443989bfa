// Package audit sets three things side by side for a credential: what its service grants, what the policy lets
// through, and what a trace shows was used. It asks services only what changes nothing, and through a proxy of
// its own, so that it holds placeholders as a guest does.
package audit

import (
	"context"
	"errors"
	"time"

	"verbot/firewall/judge"
	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/protocols"
	"verbot/protocols/survey"
	"verbot/swap"
)

const (
	timeout = 2 * time.Minute // for one credential
	maxText = 1000            // of a text that a server had a part in
)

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
	Absent   bool             `json:"absent,omitempty"`
	Accounts []survey.Account `json:"accounts"`
	Rows     []Row            `json:"rows"`
	// Close has the lines that refuse what is flagged, if they stand before the rules that allow the host.
	Close  []DenyLine `json:"close"`
	Notes  []string   `json:"notes"`
	Errors []string   `json:"errors"`
}

// A Row is one verb on some resources.
type Row struct {
	Host string `json:"host"`
	protocols.Action
	Granted survey.Grant `json:"granted"`
	// Verdict is the mildest that any of the resources gets. On is set if only those of a rule's pattern get it.
	Verdict string `json:"verdict"`
	On      string `json:"on,omitempty"`
	Rule    string `json:"rule"`
	// Used counts requests. Unclear counts those of which the trace holds too little to tell.
	Used    int  `json:"used"`
	Unclear int  `json:"unclear,omitempty"`
	Flag    Flag `json:"flag,omitempty"`
}

// A DenyLine is a line of policy, and the flag of the rows that it is for.
type DenyLine struct {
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

// A run is the audit or the trial of one credential while it is under way. It implements survey.Policy.
type run struct {
	*client
	policy *policy.Policy
	usage  *Usage
	judge  *judge.Judge
	report Report
}

// newRun reads no secret.
func newRun(p *policy.Policy, usage *Usage, c swap.Credential, approved bool) (*run, error) {
	client, err := newClient(p, c, approved)
	if err != nil {
		return nil, err
	}
	s := &run{client: client, policy: p, usage: usage, judge: p.Judge(), report: newReport(c.Name)}
	s.Policy = s
	return s, nil
}

// newReport returns one whose lists are empty, and not null, in JSON.
func newReport(credential string) Report {
	return Report{
		Credential: credential, Accounts: []survey.Account{}, Rows: []Row{}, Close: []DenyLine{}, Notes: []string{}, Errors: []string{},
	}
}

// Audit asks a credential's services. What goes wrong is in the report.
func (a Auditor) Audit(ctx context.Context, c swap.Credential) Report {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	s, err := newRun(a.Policy, a.Usage, c, a.Approved)
	if err != nil {
		report := newReport(c.Name)
		report.Errors = append(report.Errors, err.Error())
		return report
	}
	defer s.close()
	if c.Ask && !a.Approved {
		s.Note("it needs your approval, so its service is not asked; run verbot audit %s", c.Name)
	} else {
		s.Fail(s.askServices(ctx))
	}
	s.tabulate()
	s.report.Accounts = append(s.report.Accounts, s.Accounts...)
	s.report.Notes = append(s.report.Notes, s.Notes...)
	s.report.Errors = append(s.report.Errors, s.Errors...)
	s.redact()
	return s.report
}

func (s *run) askServices(ctx context.Context) error {
	if s.isSignedOut(ctx) {
		s.markAbsent()
		return nil
	}
	auditor := s.ownAuditor()
	isToken := auditor == nil && s.Credential.Kind != swap.OAuth && !s.Credential.Kind.NotInHeaders
	if !isToken && (auditor == nil || auditor.Audit == nil) {
		s.Note("verbot knows no way to ask what this kind of credential is granted")
		return nil
	}
	err := s.start(s.Credential.Source)
	switch {
	case errors.Is(err, swap.ErrAbsent):
		s.markAbsent()
		return nil
	case err != nil:
		return err
	case auditor != nil:
		return auditor.Audit(ctx)
	}
	for _, at := range s.Sites() {
		err := s.auditToken(ctx, at)
		addr, _ := at.To.Addr()
		if err != nil && survey.StatusOf(err) == 0 && addr.IsLoopback() && at.Scheme == "https" {
			s.Note("if %s has no TLS, use it once in the workspace: it is asked over plain HTTP when the trace shows that", at.To)
		}
		s.Fail(err)
	}
	return nil
}

// ownAuditor returns nil for a credential that is no protocol's own, such as a plain token.
func (s *run) ownAuditor() *survey.Auditor {
	for _, p := range s.policy.Protocols {
		if p.Auditing.Auditor == nil {
			continue
		}
		if auditor := p.Auditing.Auditor(s.policy.Config, s.Survey); auditor != nil {
			return auditor
		}
	}
	return nil
}

// isSignedOut reports whether the credential is an optional login that nobody has made. Reading one spends no token.
func (s *run) isSignedOut(ctx context.Context) bool {
	if s.Credential.Kind != swap.OAuth || !s.Credential.Optional {
		return false
	}
	_, err := s.Credential.Source.Read(ctx)
	return errors.Is(err, swap.ErrAbsent)
}

func (s *run) markAbsent() {
	s.report.Absent = true
	s.Note("it is optional, and not set")
}

// redact catches a secret that passed the proxy's scrubber in an encoding which has since been undone.
func (s *run) redact() {
	clean := func(texts ...*string) {
		for _, t := range texts {
			*t = text.Truncate(s.Secrets.Redact(*t), maxText)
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
		r.Close[i].Line = s.Secrets.Redact(r.Close[i].Line)
	}
	for _, list := range [][]string{r.Notes, r.Errors} {
		for i := range list {
			clean(&list[i])
		}
	}
}
