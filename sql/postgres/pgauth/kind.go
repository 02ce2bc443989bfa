package pgauth

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"verbot/swap"
)

// Kind is that of a database's URL, or of its password alone.
var Kind = &swap.Kind{Issue: issue, Check: check, Secrets: secrets, DatabaseEnv: libpqEnv, NotInHeaders: true}

func issue(v *swap.Vault, c *swap.Issued, first *swap.Reading) {
	if c.Database == nil && first != nil {
		first.Wait() // only the source can say where the database is
		c.Absent = c.Optional && first.Failed()
		if value, read := first.Result(); read {
			if d, _, err := resolve(&c.Credential, value); err == nil {
				c.Database, c.Hosts = d, []swap.Host{swap.HostOf(d.At)}
			}
		}
	}
	c.Placeholder = v.IssuePlaceholder(&c.Credential, "") // no client checks the shape of a password
}

func check(v *swap.Vault, value string) (why string) {
	switch {
	case strings.Contains(value, "\n"):
		return v.CheckValue(value)
	case strings.Contains(value, swap.PlaceholderPrefix):
		return "it holds verbot's own placeholder, as in a shell that has read the env file"
	}
	return ""
}

func secrets(_ *swap.Vault, c *swap.Credential, value swap.Value) ([]swap.KnownSecret, error) {
	d, config, err := resolve(c, value)
	if err != nil || !d.CanScrub(config.Password) {
		return nil, err
	}
	return []swap.KnownSecret{{Secret: swap.NewSecret(config.Password), Credential: c.Name, WholeOnly: true}}, nil
}

// resolve returns the database that a credential's value stands for, and the configuration that logs in to it.
func resolve(c *swap.Credential, value swap.Value) (*swap.Database, *pgconn.Config, error) {
	address := value.Secret.Reveal()
	isPassword := c.Database != nil && !isURL(strings.Trim(address, `"'`))
	if isPassword {
		address = c.Database.URL.Reveal()
	}
	d, config, err := parse(address)
	if err != nil {
		return nil, nil, swap.InvalidValueError(err.Error())
	}
	certificates, secretFiles := LoginFiles(d)
	for _, path := range slices.Concat(certificates, secretFiles) {
		if c.GuestCanChange != nil && c.GuestCanChange(path) {
			return nil, nil, swap.InvalidValueError("its login reads " + path + ", which the guest could change; " +
				"name that file in the credential's url= too, or move it out of the project")
		}
	}
	if isPassword {
		config.Password = value.Secret.Reveal()
	}
	return d, config, nil
}

func libpqEnv(d swap.GuestDatabase, caFile string, forwarded bool) []string {
	env := []string{
		"PGHOST=" + d.At.Host, "PGPORT=" + strconv.Itoa(int(d.At.Port)), "PGUSER=" + d.User, "PGPASSWORD=" + d.Placeholder,
		"PGDATABASE=" + d.Name, "PGSSLROOTCERT=" + caFile,
	}
	if forwarded { // the user's own shell may ask for a TLS that was meant for the real server
		env = append(env, "PGSSLMODE=disable")
	}
	return env
}
