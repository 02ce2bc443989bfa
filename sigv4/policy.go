package sigv4

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// signingFields are the fields of an upload that depend on the keys. A policy's conditions on them are dropped, and
// made anew: a condition such as "starts-with" would let a client guess the real ones letter by letter.
var signingFields = []string{"awsaccesskeyid", "policy", "signature", "x-amz-credential", "x-amz-security-token", "x-amz-signature"}

func isSigningField(name string) bool { return slices.Contains(signingFields, strings.ToLower(name)) }

// Signature returns the signature of an upload's policy, or nil if the upload is anonymous.
func (u *Upload) Signature() (*Signature, error) {
	v4, v2 := u.has(credentialField), u.has("AWSAccessKeyId")
	switch {
	case v4 && v2:
		return nil, errTwoSignatures
	case v2:
		return &Signature{Algorithm: V2, KeyID: u.Field("AWSAccessKeyId"), Presigned: true, Value: u.Field("Signature"), upload: u}, nil
	case v4:
		s := &Signature{Algorithm: u.Field(algorithmField), Presigned: true, Value: u.Field(signatureField), upload: u}
		return s, s.setScope(u.Field(credentialField), "")
	}
	return nil, nil
}

// A postPolicy is the document that an upload's signature covers. The server checks its conditions.
type postPolicy struct {
	Expiration string            `json:"expiration"`
	Conditions []json.RawMessage `json:"conditions"`
}

var errPolicy = errors.New("the form's policy is not JSON in Base64, with an expiration and a list of conditions")

// readPolicy returns an upload's policy without its conditions on the signing fields.
func (u *Upload) readPolicy() (policy postPolicy, expires time.Time, err error) {
	var given postPolicy
	text, err := base64.StdEncoding.DecodeString(u.Field("policy"))
	if err != nil || json.Unmarshal(text, &given) != nil {
		return policy, expires, errPolicy
	}
	expires, err = time.Parse(time.RFC3339, given.Expiration)
	if err != nil {
		return policy, expires, errPolicy
	}
	policy.Expiration = given.Expiration
	for _, condition := range given.Conditions {
		kept, err := withoutSigningFields(condition)
		if err != nil {
			return policy, expires, err
		}
		if kept != nil {
			policy.Conditions = append(policy.Conditions, kept)
		}
	}
	return policy, expires, nil
}

// withoutSigningFields returns what is left of a condition, or nil. A condition is {FIELD: VALUE}, [OPERATOR, "$FIELD", VALUE]
// or ["content-length-range", MIN, MAX].
func withoutSigningFields(condition json.RawMessage) (json.RawMessage, error) {
	var exact map[string]json.RawMessage
	if json.Unmarshal(condition, &exact) == nil {
		maps.DeleteFunc(exact, func(name string, _ json.RawMessage) bool { return isSigningField(name) })
		if len(exact) == 0 {
			return nil, nil
		}
		return json.Marshal(exact)
	}
	var list []json.RawMessage
	if json.Unmarshal(condition, &list) != nil || len(list) != 3 {
		return nil, errPolicy
	}
	var name string
	if json.Unmarshal(list[1], &name) != nil {
		return condition, nil // a number
	}
	if !isPlainName(name) {
		return nil, errPolicy
	}
	if isSigningField(strings.TrimLeft(name, "$")) {
		return nil, nil
	}
	return condition, nil
}

func (s *Signature) signPolicy(secret, policy string) string {
	if s.Algorithm == V2 {
		return signV2(secret, policy)
	}
	return hex.EncodeToString(mac(newSigner(secret, "", s.day, s.Region, s.Service).key, policy))
}

func (s *Signature) verifyUpload(secret string) (*Verified, error) {
	if s.Algorithm != V2 && s.Algorithm != V4 {
		return nil, errors.New("the form's x-amz-algorithm is not " + V4)
	}
	if !equal(s.Value, s.signPolicy(secret, s.upload.Field("policy"))) {
		return nil, errMismatch
	}
	policy, _, err := s.upload.readPolicy()
	if err != nil {
		return nil, err
	}
	return &Verified{Signature: s, policy: policy}, nil
}

func (v *Verified) signUpload(keys aws.Credentials) *Signed {
	fields := slices.DeleteFunc(slices.Clone(v.upload.fields), func(f field) bool { return isSigningField(f.name) })
	policy := postPolicy{v.policy.Expiration, slices.Clone(v.policy.Conditions)}
	require := func(name, value string) {
		condition, _ := json.Marshal(map[string]string{name: value}) // it holds only strings
		policy.Conditions = append(policy.Conditions, condition)
		fields = append(fields, field{name, value})
	}
	signatureName := "x-amz-signature"
	if v.Algorithm == V2 {
		signatureName = "signature"
		fields = append(fields, field{"AWSAccessKeyId", keys.AccessKeyID})
	} else {
		require("x-amz-credential", strings.Join([]string{keys.AccessKeyID, v.day, v.Region, v.Service, terminator}, "/"))
	}
	if keys.SessionToken != "" {
		require("x-amz-security-token", keys.SessionToken)
	}
	text, _ := json.Marshal(policy) // each condition has been parsed
	encoded := base64.StdEncoding.EncodeToString(text)
	value := v.signPolicy(keys.SecretAccessKey, encoded)
	head := v.upload.head(append(fields, field{"policy", encoded}, field{signatureName, value}))
	return &Signed{Value: value, Growth: int64(len(head) - v.upload.size), from: v, uploadHead: head}
}
