package terminal

import (
	"os"
	"slices"
	"strings"

	"verbot/internal/host/text"
)

const (
	maxUnread = 50

	eraseLine, eraseBelow = csi + "K", csi + "J"
	// resetAfterPipe undoes what piped output may have changed, as far as that cannot harm a pager that has the screen.
	resetAfterPipe = st + resetAttributes + "\x1b(B" + shiftIn + closeLink
)

// Print shows a message of verbot's own.
func (r *Relay) Print(message string) {
	out := output{to: os.Stderr, data: text.EscapeControls([]byte(message + "\n")), from: piped}
	if r.Guest[2] == nil {
		out.from = ownMessage
	}
	_ = r.write(out) // there is nowhere else to say it
}

// Finish closes the relay. It shows a summary if that goes to a terminal, and a warning in any case. Either may be empty.
func (r *Relay) Finish(summary, warning string) {
	r.Close()
	if summary != "" && r.Guest[2] == nil {
		r.Print(summary)
	}
	if warning != "" {
		r.Print(warning)
	}
}

// formatMessage returns what shows a message legibly, whatever the guest has done to the terminal. It needs the display's lock.
func (r *Relay) formatMessage(message string) string {
	s := &r.screen
	line := strings.TrimSuffix(message, "\n")
	if s.alternate != "" && len(r.unread) < maxUnread && !slices.Contains(r.unread, line) {
		r.unread = append(r.unread, line)
	}
	r.modeMu.Lock()
	raw := r.cooked != nil
	r.modeMu.Unlock()

	overText := s.moved || s.alternate != ""
	switch {
	case overText && r.ended.Load():
		message = eraseBelow + message
	case overText:
		message = eraseLine + strings.ReplaceAll(strings.TrimSuffix(message, "\n"), "\n", "\n"+eraseLine) + "\n"
	}
	if raw || s.midLine {
		message = "\n" + message
	}
	if raw {
		message = strings.ReplaceAll(message, "\n", "\r\n")
	}
	s.midLine = s.midLine && s.alternate != ""

	before, after := s.messageWrapper()
	if r.pipedEscape.Load() {
		before = resetAfterPipe + before
	}
	return before + message + after
}
