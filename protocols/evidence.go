package protocols

import "strings"

// Evidence says what a trace keeps of a request, so that a protocol's decoder can judge it again in a replay.
// It is kept at every host, since a later policy may name the protocol where the present one does not.
// It should name operations, and never hold content.
type Evidence struct {
	// Params are the query parameters whose values are kept, where the path starts with PathPrefix.
	Params     []string
	PathPrefix string
	// Headers have their values kept. Of PresenceHeaders, only the name is kept. Both are in canonical form.
	Headers, PresenceHeaders []string
	// RecordHead keeps what those lists cannot describe.
	RecordHead func(*Request, HeadRecorder)
	// SummarizeBody returns the few facts about a body that name its operation, or nil if the body is not the protocol's
	// or is unusual in any way. It reads only what is at hand, and no verdict on a live request depends on it.
	SummarizeBody func(*Request) []string
	// BinaryTypes are parts of the media types of binary bodies that a full trace keeps. A secret would show in them as it is.
	BinaryTypes []string
}

// A HeadRecorder adds facts about a request's head to its trace record. It masks secrets and clips long values.
type HeadRecorder interface {
	KeepHeader(name string, values ...string)
	// KeepSignatureScope takes "REGION/SERVICE" of a signature.
	KeepSignatureScope(scope string)
	// MarkIncomplete says that the head cannot be rebuilt from what is kept.
	MarkIncomplete()
}

// MaxSummarizedBody is the size of the largest body that is worth parsing whole for a summary.
const MaxSummarizedBody = 64 << 10

// LooksLikeIdentifier tells the name of a parameter or an operation from data, such as a key or a search.
func LooksLikeIdentifier(s string) bool {
	digits := 0
	for _, c := range []byte(s) {
		switch {
		case '0' <= c && c <= '9':
			digits++
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z':
		case !strings.ContainsRune("-_.:[]$", rune(c)):
			return false
		}
	}
	return s != "" && len(s) <= 48 && digits <= 3
}
