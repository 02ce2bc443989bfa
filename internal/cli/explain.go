package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"verbot/internal/firewall"
	"verbot/internal/protocols"
	"verbot/internal/protocols/sql/postgres"
	"verbot/internal/proxy"
	"verbot/internal/text"
	"verbot/internal/workspace"
)

// An explanation is what explain --json prints.
type explanation struct {
	Verdict string             `json:"verdict"`
	Rule    string             `json:"rule"`
	Actions []protocols.Action `json:"actions"`
}

func explainCommand() *cobra.Command {
	var (
		at        where
		asJSON    bool
		headers   []string
		body, sql string
	)
	cmd := &cobra.Command{
		Use:   "explain [flags] METHOD URL",
		Short: "Say what the policy would do with a request, without sending it",
		Example: "  verbot explain PUT https://npm.example.com/left-pad\n" +
			"  verbot explain --json POST https://api.example.com/items/1 -H 'X-HTTP-Method-Override: DELETE'\n" +
			"  verbot explain --sql 'DELETE FROM orders' postgres://localhost:5432/shop",
		RunE: func(cmd *cobra.Command, args []string) error {
			req, database, err := &protocols.Request{}, "", error(nil)
			if cmd.Flags().Changed("sql") {
				if err = takes(1, 1)(cmd, args); err == nil {
					req.To, database, err = parseDatabaseURL(args[0])
				}
			} else if err = takes(2, 2)(cmd, args); err == nil {
				req, err = buildRequest(args[0], args[1], headers, body)
			}
			if err != nil {
				return err
			}
			_, p, err := at.load(cmd)
			if err != nil {
				return err
			}
			var d proxy.Judgement
			if judge := workspace.ProxyPolicy(p); database == "" {
				d = judge.Judge(req)
			} else {
				d = judge.JudgeWire(req.To, postgres.Explain(database, sql, func(actions []protocols.Action) bool {
					return judge.JudgeWire(req.To, actions).Verdict == firewall.Allow
				}))
			}
			rule, refusal := d.Explain(req)
			out := cmd.OutOrStdout()
			if asJSON {
				return printJSON(out, explanation{d.Verdict.String(), rule, d.Actions})
			}
			if refusal == nil {
				refusal = []string{text.Printable(fmt.Sprintf("%s by %s: %s", d.Action, rule, d.Rule.Text))}
			}
			_, err = fmt.Fprintf(out, "%s\n%s\n", d.Verdict, strings.Join(refusal, "\n"))
			return err
		},
	}
	at.policyFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a `header`, as 'Name: value'")
	cmd.Flags().StringVarP(&body, "data", "d", "", "the `body`, or @FILE")
	cmd.Flags().StringVar(&sql, "sql", "", "SQL `text`, with a postgres:// URL in place of METHOD and URL")
	return cmd
}

func parseDatabaseURL(address string) (to protocols.Endpoint, database string, err error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || len(u.Path) < 2 {
		return to, "", errors.New("--sql takes a URL such as postgres://HOST:5432/DATABASE")
	}
	to, err = protocols.ParseEndpoint(u.Host, 5432)
	return to, u.Path[1:], err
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
	if req.To, err = protocols.ParseEndpoint(u.Host, port); err != nil {
		return nil, err
	}
	req.Path, req.Query = proxy.SplitTarget(address)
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
