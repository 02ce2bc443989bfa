package workspace

import "testing"

func TestFirefoxKeepsTheHostsPolicies(t *testing.T) {
	const alone = `{"policies":{"Certificates":{"Install":["/run/verbot/ca.pem"]}}}`
	for hostPolicies, want := range map[string]string{
		"": alone, "null": alone, `{"policies": 1}`: alone,
		`{"policies": {"DisableTelemetry": true, "Certificates": {"Install": ["own.pem"]}}}`: `{"policies":{"Certificates":` +
			`{"Install":["own.pem","/run/verbot/ca.pem"]},"DisableTelemetry":true}}`,
	} {
		if got := string(firefoxPolicies([]byte(hostPolicies))); got != want {
			t.Errorf("%s became %s, want %s", hostPolicies, got, want)
		}
	}
}
