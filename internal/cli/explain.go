package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"verbot/firewall"
	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/internal/builtin"
	"verbot/internal/host/text"
	"verbot/protocols"
	"verbot/protocols/spec"
)

// An explanation is what explain --json prints.
type explanation struct {
	Verdict string             `json:"verdict"`
	Rule    string             `json:"rule"`
	Actions []protocols.Action `json:"actions"`
}

type explainOptions struct {
	workspaceFlags
	asJSON    bool
	headers   []string
	body, sql string
}

func explainCommand() *cobra.Command {
	var o explainOptions
	cmd := &cobra.Command{
		Use:   "explain [flags] METHOD URL",
		Short: "Say what the policy would do with a request, without sending it",
		Example: "  verbot explain PUT https://npm.example.com/left-pad\n" +
			"  verbot explain --json POST https://api.example.com/items/1 -H 'X-HTTP-Method-Override: DELETE'\n" +
			"  verbot explain --sql 'DELETE FROM orders' postgres://localhost:5432/shop",
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("sql") {
				return o.explainSQL(cmd, args)
			}
			return o.explainRequest(cmd, args)
		},
	}
	o.policyFlags(cmd)
	cmd.Flags().BoolVar(&o.asJSON, "json", false, "print one JSON object")
	cmd.Flags().StringArrayVarP(&o.headers, "header", "H", nil, "a `header`, as 'Name: value'")
	cmd.Flags().StringVarP(&o.body, "data", "d", "", "the `body`, or @FILE")
	cmd.Flags().StringVar(&o.sql, "sql", "", "SQL `text`, with a "+statementSchemes()+":// URL in place of METHOD and URL")
	return cmd
}

func (o *explainOptions) explainRequest(cmd *cobra.Command, args []string) error {
	if err := argCount(2, 2)(cmd, args); err != nil {
		return err
	}
	req, err := buildRequest(args[0], args[1], o.headers, o.body)
	if err != nil {
		return err
	}
	_, p, err := o.load(cmd)
	if err != nil {
		return err
	}
	judge := p.Judge()
	j := judge.Decide(req)
	return o.print(cmd.OutOrStdout(), judge, j, offer.Refusal{To: req.To, Request: req, Actions: j.Actions})
}

func (o *explainOptions) explainSQL(cmd *cobra.Command, args []string) error {
	var protocol *spec.Protocol
	if len(args) == 1 {
		scheme, _, _ := strings.Cut(args[0], ":")
		protocol = builtin.Protocols.ForScheme(scheme)
	}
	if protocol == nil || o.headers != nil || o.body != "" {
		return fmt.Errorf("usage: verbot explain [flags] --sql TEXT %s://HOST:PORT/DATABASE", statementSchemes())
	}
	server, database, err := protocol.Statements.ParseURL(args[0])
	if err != nil {
		return fmt.Errorf("the database cannot be told: %w", err)
	}
	_, p, err := o.load(cmd)
	if err != nil {
		return err
	}
	judge := p.Judge()
	allows := func(actions []protocols.Action) bool {
		return judge.DecideStream(server, actions).Verdict == firewall.Allow
	}
	actions := protocol.Statements.Decode(database, o.sql, allows)
	return o.print(cmd.OutOrStdout(), judge, judge.DecideStream(server, actions), offer.Refusal{To: server, Actions: actions})
}

// statementSchemes lists the schemes of the URLs that --sql takes, as a usage line does.
func statementSchemes() string {
	var schemes []string
	for _, p := range builtin.Protocols {
		if p.Statements != nil {
			schemes = append(schemes, p.Statements.Schemes[0])
		}
	}
	return strings.Join(schemes, "|")
}

// print gives a refusal in the proxy's own words. Otherwise it gives the action that decided, and then the others.
func (o *explainOptions) print(out io.Writer, p *judge.Judge, j judge.Result, judged offer.Refusal) error {
	rule := j.Source()
	if o.asJSON {
		return printJSON(out, explanation{j.Verdict.String(), rule, j.Actions})
	}
	var lines []string
	if j.Verdict == firewall.Deny {
		lines = p.Advice(judge.RefusalOf(j.Decision), judged)
	} else {
		deciding := cmp.Or(j.Action, &j.Actions[0]).String()
		lines = []string{text.Printable(fmt.Sprintf("%s by %s: %s", deciding, rule, j.Rule.Text))}
		for _, a := range j.Actions {
			line := "with " + text.Printable(a.String())
			if a.String() != deciding && !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	_, err := fmt.Fprintf(out, "%s\n%s\n", j.Verdict, strings.Join(lines, "\n"))
	return err
}

func buildRequest(method, address string, headers []string, body string) (*protocols.Request, error) {
	if !httpguts.ValidHeaderFieldName(method) {
		return nil, fmt.Errorf("%q is not an HTTP method; the method comes before the URL", method)
	}
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	address, _, _ = strings.Cut(address, "#")
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	port := map[string]uint16{"http": 80, "ws": 80, "https": 443, "wss": 443}[u.Scheme]
	if port == 0 {
		return nil, fmt.Errorf("%s is not an http, https, ws or wss URL", u.Redacted())
	}
	req := &protocols.Request{Method: method, Host: u.Host, Header: http.Header{}, Body: []byte(body)}
	req.To, err = protocols.ParseEndpoint(u.Host, port)
	if err != nil {
		return nil, err
	}
	req.Path, req.Query = protocols.SplitTarget(address)
	if strings.HasPrefix(u.Scheme, "ws") {
		headers = append(headers, "Upgrade: websocket")
	}
	for _, header := range headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, fmt.Errorf("%q is not a header; write 'Name: value'", header)
		}
		req.Header.Add(name, strings.TrimSpace(value))
	}
	if req.Header["Upgrade"] != nil {
		req.Header.Add("Connection", "Upgrade")
	}
	if path, isFile := strings.CutPrefix(body, "@"); isFile {
		req.Body, err = os.ReadFile(path)
	}
	return req, err
}
