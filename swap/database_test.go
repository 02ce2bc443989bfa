package swap

import "testing"

func TestOnlyDistinctivePasswordsAreScrubbed(t *testing.T) {
	d := &Database{User: "reporting_user", Name: "shop"}
	for password, want := range map[string]bool{
		"": false, "postgres": false, "password": false, "reporting_user": false, "s3cr3t": false, "s3cr3t-99": true,
		"correcthorsebattery": true,
	} {
		if got := d.CanScrub(password); got != want {
			t.Errorf("%q: got %v", password, got)
		}
	}
}
