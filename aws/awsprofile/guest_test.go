package awsprofile

import (
	"strings"
	"testing"
)

func TestACredentialsNameLeadsToItsOwnKeys(t *testing.T) {
	_, file := GuestConfig([]GuestProfile{
		{Profile: &Profile{effectiveName: "prod"}, Credential: "admin", KeyID: "ADMIN"},
		{Profile: &Profile{effectiveName: "prod-reader"}, Credential: "prod", KeyID: "READER"},
	})
	for name, key := range map[string]string{"default": "ADMIN", "admin": "ADMIN", "prod": "READER", "prod-reader": "READER"} {
		if !strings.Contains(string(file), "["+name+"]\naws_access_key_id = "+key+"\n") {
			t.Errorf("profile %s does not have the key %s:\n%s", name, key, file)
		}
	}
}
