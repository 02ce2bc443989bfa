package survey

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// An Outcome is how a trial has ended.
type Outcome uint8

// The outcomes.
const (
	NotTried    Outcome = iota
	NotRejected         // some servers reveal no more than that
	Unclear             // the server's refusal may or may not be about the credential
	Rejected
	Unreachable
)

// A Trial is the result of one harmless request with a credential.
type Trial struct {
	Outcome Outcome
	Detail  string
}

// A TrialRequest is a GET that changes nothing, and that succeeds only with a valid token.
type TrialRequest struct {
	Path   string
	Header http.Header
	// Rejections are the statuses besides 401 with which the service rejects a token.
	Rejections []int
}

// Skipped returns the result of a trial that is not made, for the reason that has been noted last.
func (s *Survey) Skipped() Trial {
	if len(s.Notes) == 0 {
		return Trial{NotTried, "it names no host that could be asked"}
	}
	reason, _, _ := strings.Cut(s.Notes[len(s.Notes)-1], ", so ")
	return Trial{NotTried, reason}
}

// TrialOf judges the result of a request. A 401 is a rejection, and so are the other statuses given.
func TrialOf(address string, err error, rejections ...int) Trial {
	switch status := StatusOf(err); {
	case status == http.StatusUnauthorized, slices.Contains(rejections, status):
		return Trial{Rejected, err.Error()}
	case err == nil, errors.Is(err, ErrUnexpectedForm):
		return Trial{NotRejected, address + " answers a request with it"}
	case status == 0:
		return Trial{Unreachable, err.Error()}
	case status == http.StatusForbidden, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return Trial{Unclear, err.Error()}
	default:
		return Trial{NotRejected, fmt.Sprintf("%s does not reject it (status %d)", address, status)}
	}
}
