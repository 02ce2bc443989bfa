//go:build linux

package e2e

import (
	"os"
	"regexp"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["takeoffers"] = takeOffers }

var offeredLine = regexp.MustCompile(
	`put this line before the other rules of the policy: (allow \S+ \S+ [\w*:/.,()-]+(?: on [\w@:/.+=~-]*\w)?)`,
)

// takeoffers MOST POLICY COMMAND... runs a command under a policy as a user would who follows verbot's advice: each time
// that it fails, the line that was offered goes to the top of the policy. It has to need between one and MOST offers.
func takeOffers(ts *testscript.TestScript, _ bool, args []string) {
	if len(args) < 3 {
		ts.Fatalf("usage: takeoffers MOST POLICY COMMAND...")
	}
	most, err := strconv.Atoi(args[0])
	ts.Check(err)
	policy := ts.MkAbs(args[1])
	run := append([]string{"run", "--policy", policy, "--"}, args[2:]...)
	taken := 0
	for ts.Exec("verbot", run...) != nil {
		offer := offeredLine.FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
		if offer == nil || taken == most {
			ts.Fatalf("the command still fails after %d offers", taken)
		}
		ts.Logf("taking %s", offer[1])
		ts.Check(os.WriteFile(policy, []byte(offer[1]+"\n"+ts.ReadFile(policy)), 0o600))
		taken++
	}
	if taken == 0 {
		ts.Fatalf("the command was never refused")
	}
}
