package policy

import "verbot/swap"

var oauthKind = credentialKind{swap.OAuth, []string{"hosts"}, (*parser).tokenCredential, nil}
