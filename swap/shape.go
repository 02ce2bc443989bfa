package swap

import (
	"errors"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// A Shape is the form of a placeholder: a prefix, then random characters.
type Shape struct {
	prefix   string
	alphabet string
	length   int // of the random part
}

const (
	digits    = "0123456789"
	letters   = "abcdefghijklmnopqrstuvwxyz"
	lowerHex  = digits + "abcdef"
	upperHex  = digits + "ABCDEF"
	upperCase = digits + "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	lowerCase = digits + letters

	// Alphanumeric has the ASCII digits and letters.
	Alphanumeric = upperCase + letters

	// PlaceholderPrefix starts a placeholder that follows no issuer's shape.
	PlaceholderPrefix = "vbt_"

	jwtPrefix = "eyJ"
	minBits   = 80
)

// issuerPrefixes start the tokens of well-known services, each before any that it starts with. They are
// public, so a placeholder may repeat them.
var issuerPrefixes = []string{
	"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "gldt-", "glrt-",
	"sk-ant-api03-", "sk-ant-oat01-", "sk-ant-ort01-", "sk-ant-admin01-", "sk-ant-",
	"sk-proj-", "sk-svcacct-", "sk-or-v1-", "sk_live_", "sk_test_", "rk_live_",
	"npm_", "pypi-", "dckr_pat_", "xoxb-", "xoxp-", "xapp-", "AIza", "ya29.", "AKIA", "ASIA", "AKCp", "hvs.", "dop_v1_",
}

var alphabets = map[string]string{
	"hex": lowerHex, "HEX": upperHex, "digits": digits, "lower": lowerCase, "upper": upperCase, "alnum": Alphanumeric,
}

// ParseShape reads a shape such as "exb-{hex:40}".
func ParseShape(s string) (Shape, error) {
	m := regexp.MustCompile(`^([\w.:-]*)\{(\w+):(\d{1,4})\}$`).FindStringSubmatch(s)
	if m == nil || alphabets[m[2]] == "" {
		return Shape{}, errors.New("a shape is a prefix and one of hex, HEX, digits, lower, upper or alnum with a length, " +
			"as in exb-{hex:40}")
	}
	length, _ := strconv.Atoi(m[3])
	shape := Shape{m[1], alphabets[m[2]], length}
	if !shape.unguessable() {
		return Shape{}, errors.New("the shape is so short that a placeholder could be guessed; it needs 80 random bits")
	}
	return shape, nil
}

func (s Shape) unguessable() bool {
	return float64(s.length)*math.Log2(float64(len(s.alphabet))) >= minBits
}

// shapeOf returns a shape that passes for the token's where a client checks. It takes from the token only
// a public prefix, the kind of characters and the length.
func shapeOf(token string) Shape {
	if IsJWT(token) {
		return Shape{jwtPrefix, Alphanumeric, len(token)}
	}
	if prefix := publicPrefix(token); prefix != "" {
		s := Shape{prefix, Alphanumeric, len(token) - len(prefix)}
		for _, alphabet := range []string{lowerHex, upperHex, upperCase, lowerCase} {
			if strings.Trim(token[len(prefix):], alphabet) == "" {
				s.alphabet = alphabet
				break
			}
		}
		for !s.unguessable() {
			s.length += 3
		}
		return s
	}
	// A placeholder as long as the token leaves a response's length alone, and one that is longer by a
	// multiple of three at least leaves the Base64 around it aligned.
	s := Shape{PlaceholderPrefix, Alphanumeric, len(token) - len(PlaceholderPrefix)}
	for s.length < 20 {
		s.length += 3
	}
	return s
}

// publicPrefix returns the part of a token that names its issuer: a known one, or a short word before a
// long run of random characters.
func publicPrefix(token string) string {
	for _, prefix := range issuerPrefixes {
		if strings.HasPrefix(token, prefix) && len(token) > len(prefix) {
			return prefix
		}
	}
	i := strings.IndexAny(token, "-_")
	if i < 2 || i > 5 {
		return ""
	}
	word, run := token[:i], token[i+1:]
	if strings.Trim(word, letters) != "" || len(run) < 32 || strings.Trim(run, Alphanumeric) != "" {
		return ""
	}
	return token[:i+1]
}

// IsJWT reports whether a token has the form of a JSON Web Token.
func IsJWT(token string) bool {
	return strings.HasPrefix(token, jwtPrefix) && strings.Count(token, ".") == 2
}

// matches reports whether a placeholder issued earlier still has the shape that clients check. Tokens that
// clients do not check may change their length without changing their placeholder.
func (s Shape) matches(placeholder string) bool {
	rest, ok := strings.CutPrefix(placeholder, s.prefix)
	if s.prefix == PlaceholderPrefix || s.prefix == jwtPrefix {
		return ok
	}
	return ok && len(rest) == s.length && strings.Trim(rest, s.alphabet) == ""
}

func (s Shape) issue(entropy io.Reader) string {
	if s.prefix != jwtPrefix {
		return s.prefix + RandomString(entropy, s.alphabet, s.length)
	}
	const around = 150 // the header, the signature and the other claims, encoded
	claims := jwt.MapClaims{"iss": "verbot", "exp": 4102444800, "jti": RandomString(entropy, Alphanumeric, max(22, (s.length-around)*3/4))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(RandomString(entropy, Alphanumeric, 32)))
	if err != nil {
		panic(err) // HMAC over fixed claims cannot fail
	}
	return token
}

// RandomString must go on giving the same text for the same bytes, since placeholders can follow from a seed.
func RandomString(entropy io.Reader, alphabet string, length int) string {
	out, b := make([]byte, 0, length), make([]byte, 1)
	for len(out) < length {
		_, _ = entropy.Read(b) // neither the system's reader nor a hash fails
		if n := int(b[0]); n < 256-256%len(alphabet) {
			out = append(out, alphabet[n%len(alphabet)])
		}
	}
	return string(out)
}

// preview returns enough of a placeholder to tell it from others.
func preview(placeholder string) string {
	return placeholder[:8] + "..." + placeholder[len(placeholder)-4:]
}
