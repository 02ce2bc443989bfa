package pgauth

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgservicefile"

	"verbot/protocols"
	"verbot/swap"
)

// fileOption matches an option that leads to a file, in a URL's query or in a connection string.
var fileOption = protocols.LazyRegexp(`(?:^|[?&\s])(sslrootcert|sslcert|sslkey|servicefile|service)\s*=\s*(?:'([^']*)'|([^&\s"']+))`)

// LoginFiles returns the files that are read at each login: the certificates and the key that libpq's variables, the service file
// or the database's URL name, and the service file itself. The database is nil if it is not known yet.
func LoginFiles(d *swap.Database) (inputs, keys []string) {
	fromEnv := map[string]string{}
	for _, option := range []string{"sslrootcert", "sslcert", "sslkey", "servicefile", "service"} {
		fromEnv[option] = os.Getenv("PG" + strings.ToUpper(option))
	}
	var fromURL, fromService map[string]string
	if d != nil {
		fromURL = fileOptions(d.URL.Reveal())
	}
	if service := cmp.Or(fromURL["service"], fromEnv["service"]); service != "" {
		file := cmp.Or(fromURL["servicefile"], fromEnv["servicefile"], filepath.Join(os.Getenv("HOME"), ".pg_service.conf"))
		inputs, fromService = appendPath(inputs, file), serviceOptions(file, service)
	}
	for _, options := range []map[string]string{fromEnv, fromService, fromURL} {
		inputs = appendPath(appendPath(inputs, options["sslrootcert"]), options["sslcert"])
		keys = appendPath(keys, options["sslkey"])
	}
	return inputs, keys
}

// fileOptions returns those options of a URL or a connection string that lead to files. Of one that stands twice, the last counts.
func fileOptions(address string) map[string]string {
	options := map[string]string{}
	for _, match := range fileOption().FindAllStringSubmatch(address, -1) {
		value := match[2] + match[3]
		if urlScheme().MatchString(strings.Trim(address, `"'`)) {
			value, _ = url.PathUnescape(value) // as in libpq, + is no space; one that is malformed is not read
		}
		options[match[1]] = value
	}
	return options
}

// serviceOptions returns nothing for a service that cannot be read, with which no login is tried.
func serviceOptions(file, name string) map[string]string {
	services, err := pgservicefile.ReadServicefile(file)
	if err != nil {
		return nil
	}
	service, err := services.GetService(name)
	if err != nil {
		return nil
	}
	return service.Settings
}

func appendPath(paths []string, name string) []string {
	path, err := filepath.Abs(name)
	if err != nil || name == "" || name == "system" {
		return paths
	}
	return append(paths, path)
}
