package ask

import (
	"context"
	"html"
	"runtime"
	"strings"
	"sync"
	"time"

	"verbot/internal/host/hostcmd"
	"verbot/internal/host/text"
)

// notifyInterval keeps a guest from flooding the desktop.
const notifyInterval = 10 * time.Second

// A Notifier raises desktop notifications, where there is a desktop.
type Notifier struct {
	mu   sync.Mutex
	last time.Time
}

// Notify shows a notification for a question, and does not wait.
func (n *Notifier) Notify(host hostcmd.Runner, q Question) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if time.Since(n.last) < notifyInterval && q.Kind != Tripwire {
		return
	}
	n.last = time.Now()
	title := "verbot: workspace " + q.Workspace + " needs an answer"
	body := text.Truncate(text.Lines(q.Summary, "\n"), 300)
	// The body may hold markup, and notify-send reads escapes in it.
	command := []string{"notify-send", "--app-name=verbot", "--", title, backslashes.Replace(html.EscapeString(body))}
	if runtime.GOOS == "darwin" {
		command = []string{
			"osascript", "-e", "on run argv", "-e", "display notification (item 2 of argv) with title (item 1 of argv)", "-e", "end run",
			title, body,
		}
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), notifyInterval)
		defer cancel()
		_, _ = host.Output(ctx, nil, command[0], command[1:]...) // many machines have no desktop
	}()
}

var backslashes = strings.NewReplacer(`\`, `\\`)
