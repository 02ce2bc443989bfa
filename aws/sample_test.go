package aws

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"verbot/internal/testutil/testdeps"
	"verbot/internal/testutil/testreq"
	"verbot/protocols"
)

// A sample is a request that botocore has serialised and signed.
type sample struct {
	Service, Operation, Verb, Method, URL, Error string
	Header                                       map[string]string
	Body                                         []byte
}

func samples(t *testing.T) (all []sample) {
	every := "10" // botocore serialises one operation in this many
	if testdeps.All() {
		every = "1"
	}
	cmd := exec.Command(testdeps.Program(t, "botocore-python"), "testdata/serialise.py", every)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(out) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil || s.Error != "" {
			t.Errorf("%s %s was not serialised: %v %s", s.Service, s.Operation, err, s.Error)
			continue
		}
		all = append(all, s)
	}
	return all
}

func (s sample) decode(url string) []protocols.Action {
	r := request(s.Method + " " + url)
	r.Header, r.Body = http.Header{}, s.Body
	for name, value := range s.Header {
		r.Header.Set(name, value)
	}
	return Decoder{}.Decode(r)
}

func TestRequestsOfARealSDK(t *testing.T) {
	all, decoded := samples(t), map[[2]string][]protocols.Action{}
	// naming checks the requests as sent to the host that at returns, if it returns one.
	naming := func(t *testing.T, at func(sample) string) {
		var right, total int
		for _, s := range all {
			url := at(s)
			if url == "" {
				continue
			}
			actions := s.decode(url)
			total++
			if actions[0].Verb == s.Verb {
				right++
			} else {
				t.Logf("%s is named %v %s", s.Verb, actions, actions[0].Note)
			}
			if url == s.URL {
				decoded[[2]string{s.Service, s.Operation}] = actions
			}
		}
		t.Logf("%d of %d are named rightly", right, total)
		if right*1000 < total*995 || total == 0 {
			t.Error("that is less than 99.5%")
		}
	}
	t.Run("at AWS's hosts", func(t *testing.T) { naming(t, func(s sample) string { return s.URL }) })
	t.Run("at an emulator", func(t *testing.T) {
		naming(t, func(s sample) string {
			if s.Header["Authorization"] == "" || s.Service == "s3" { // whose bucket is in the host
				return ""
			}
			_, target, _ := strings.Cut(strings.TrimPrefix(s.URL, "https://"), "/")
			return "https://localhost:4566/" + target
		})
	})
	t.Run("under read-only", func(t *testing.T) {
		secret := map[[2]string]bool{}
		for _, row := range testdeps.Rows(t, "aws-credential-operations.tsv") {
			secret[[2]string{row["service"], row["operation"]}] = true
		}
		var writes, secrets, labelledReads, refusedReads int
		for _, row := range testdeps.Rows(t, "aws-operations.tsv") {
			key, level := [2]string{row["service"], row["operation"]}, row["access_level"]
			switch actions := decoded[key]; {
			case actions == nil:
			case secret[key]:
				// Without WithDecryption, SSM returns only ciphertext. TestDecode has the other case.
				isCiphertext := key[0] == "ssm" && strings.HasPrefix(key[1], "GetParameter")
				secrets++
				if !isCiphertext && !slices.ContainsFunc(actions, func(a protocols.Action) bool { return a.Effect == protocols.Secret }) {
					t.Errorf("%s returns a secret, and is %v", key, actions)
				}
			case level == "Read" || level == "List":
				labelledReads++
				if !testreq.OnlyReads(actions) {
					refusedReads++
					t.Logf("%s is labelled a read, and is %v", key, actions)
				}
			case level != "":
				writes++
				if testreq.OnlyReads(actions) {
					t.Errorf("%s is labelled %s, and is %v", key, level, actions)
				}
			}
		}
		t.Logf("%d writes and %d credential operations were tried; %d of %d other reads are refused",
			writes, secrets, refusedReads, labelledReads)
		if refusedReads*100 > labelledReads*2 || writes == 0 {
			t.Error("that is more than 2%")
		}
	})
}

func TestTableHasEveryOperation(t *testing.T) {
	rows, total := testdeps.Rows(t, "aws-operations.tsv"), 0
	byName := map[string]*service{}
	for _, s := range services().all[:len(sections(operationTable))] {
		byName[s.name], total = s, total+len(s.operations().byName)
	}
	for _, row := range rows {
		s := byName[row["service"]]
		if s == nil || s.signingName != row["signing_name"] || s.operations().byName[row["operation"]] == nil {
			t.Errorf("%s %s is missing", row["service"], row["operation"])
		}
	}
	if total != len(rows) {
		t.Errorf("the table has %d operations, and the corpus %d", total, len(rows))
	}
}

func TestCodeNamesOnlyWhatTheTableHas(t *testing.T) {
	verbs, named := verbNames("*"), slices.Clone(keyIssuingVerbs)
	for verb := range bodyClassifiers {
		named = append(named, verb)
	}
	for _, related := range []map[string]string{s3VerbFamilies, s3EquivalentVerbs} {
		for name, verb := range related {
			named = append(named, "s3:"+name, verb)
		}
	}
	for _, verb := range named {
		if !slices.Contains(verbs, verb) {
			t.Errorf("%s is no operation", verb)
		}
	}
}
