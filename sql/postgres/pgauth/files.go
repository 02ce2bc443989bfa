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

// fileOptionNames are the options that lead to files. Each has a variable: PG and its name in upper case.
const fileOptionNames = "sslrootcert|sslcert|sslkey|passfile|servicefile|service"

// fileOption matches one of them, in a URL's query or in a connection string.
var fileOption = protocols.LazyRegexp(`(?:^|[?&\s])(` + fileOptionNames + `)\s*=\s*(?:'([^']*)'|([^&\s"']+))`)

// LoginFiles returns the files that libpq's variables, the service file or the database's URL name, which are read at each login.
// The secrets are keys, password files and the service file, which may hold a password. The database is nil if it is not known yet.
func LoginFiles(d *swap.Database) (certificates, secrets []string) {
	fromEnv := map[string]string{}
	for option := range strings.SplitSeq(fileOptionNames, "|") {
		fromEnv[option] = os.Getenv("PG" + strings.ToUpper(option))
	}
	var fromURL, fromService map[string]string
	if d != nil {
		fromURL = fileOptions(d.URL.Reveal())
	}
	serviceFile := cmp.Or(fromURL["servicefile"], fromEnv["servicefile"])
	if service := cmp.Or(fromURL["service"], fromEnv["service"]); service != "" {
		serviceFile = cmp.Or(serviceFile, filepath.Join(os.Getenv("HOME"), ".pg_service.conf"))
		fromService = serviceOptions(serviceFile, service)
	}
	secrets = appendPaths(secrets, serviceFile)
	for _, options := range []map[string]string{fromEnv, fromService, fromURL} {
		certificates = appendPaths(certificates, options["sslrootcert"], options["sslcert"])
		secrets = appendPaths(secrets, options["sslkey"], options["passfile"])
	}
	return certificates, secrets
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

func appendPaths(paths []string, names ...string) []string {
	for _, name := range names {
		path, err := filepath.Abs(name)
		if err == nil && name != "" && name != "system" {
			paths = append(paths, path)
		}
	}
	return paths
}
