package workspace

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/internal/workspace/ask"
	"verbot/proxy"
	"verbot/swap"
)

// A pauser pauses and resumes a workspace, at the user's request or when the tripwire goes off.
type pauser struct {
	workspace string
	current   *atomic.Pointer[activePolicy]
	proxy     *proxy.Proxy
	guest     guestControl
	approvals *ask.ApprovalQueue
	tracer    *tracer
	user      reporter

	mu sync.Mutex
	// resumed is nil while the workspace runs. During a pause, it is a channel that resume closes.
	resumed chan struct{}
	// withdrawAlert removes the tripwire's question from the queue. It is nil if the pause has none.
	withdrawAlert func()
}

// A guestControl is what a pause does to the guest. A bare proxy has none, and does nothing.
type guestControl interface {
	// setPaused stops or continues the guest's processes.
	setPaused(paused bool) error
	// tripTimedOut is called repeatedly once a tripwire's pause has lasted longer than ask-timeout.
	tripTimedOut()
	// abort ends the run.
	abort(cause error)
}

func (p *pauser) tripped(trip *swap.Trip) {
	if trip.Where == "header" && policy.AgentsOfferKeysTo(trip.To.Host) {
		return // it is refused and traced all the same
	}
	if p.current.Load().TripwireRefuses {
		p.user.noticef("tripwire: %v; the request was refused", trip)
		return
	}
	if _, err := p.pause(trip); err != nil {
		p.user.noticef("tripwire: %v; the guest could not be stopped, but its traffic is held: %v", trip, err)
	}
}

// pause stops the guest and holds its traffic. The trip is nil when the user asks for it.
func (p *pauser) pause(trip *swap.Trip) (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed != nil {
		return fmt.Sprintf("workspace %s is paused already", p.workspace), nil
	}
	p.resumed = make(chan struct{})
	var timeout time.Duration
	message := fmt.Sprintf("verbot: workspace %s is paused; to go on, run: verbot resume --workspace %[1]s", p.workspace)
	if trip != nil {
		timeout = p.current.Load().AskTimeout
		message = "verbot: tripwire: " + text.Printable(trip.Error()) + "; the request was refused\n" + message
		go p.awaitResume(p.resumed, timeout)
	}
	p.proxy.Pause(timeout)
	err := p.guest.setPaused(true)
	p.tracer.event(trace.Tripwire, "paused")
	p.user(report{Kind: reportPaused, Text: message, Prompted: trip != nil})
	if trip != nil {
		p.withdrawAlert = p.approvals.Alert(strings.ReplaceAll(message, "verbot: ", ""), p.tripAnswered)
	}
	return fmt.Sprintf("workspace %s is paused", p.workspace), err
}

func (p *pauser) tripAnswered(resume bool) {
	if !resume {
		p.guest.abort(errors.New("the run was stopped at the tripwire's alert"))
		return
	}
	if _, err := p.resume(); err != nil {
		p.user.noticef("the guest could not be resumed: %v", err)
	}
}

func (p *pauser) awaitResume(resumed <-chan struct{}, timeout time.Duration) {
	for {
		select {
		case <-resumed:
			return
		case <-time.After(timeout):
			p.guest.tripTimedOut()
			timeout = time.Second // the user may still close the terminal
		}
	}
}

func (p *pauser) resume() (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil {
		return fmt.Sprintf("workspace %s is not paused", p.workspace), nil
	}
	close(p.resumed)
	if p.withdrawAlert != nil {
		p.withdrawAlert()
	}
	p.resumed, p.withdrawAlert = nil, nil
	p.tracer.event(trace.Tripwire, "resumed")
	p.user(report{Kind: reportResumed, Text: "verbot: resumed"})
	p.proxy.Resume()
	return fmt.Sprintf("workspace %s is running again", p.workspace), p.guest.setPaused(false)
}

func (p *pauser) status() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed != nil {
		return statePaused
	}
	return stateRunning
}
