package workspace

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"verbot/internal/host/text"
	"verbot/internal/policy"
	"verbot/internal/trace"
	"verbot/swap"
)

func (h *host) tripped(trip *swap.Trip) {
	if trip.Where == "header" && policy.AgentsOfferKeysTo(trip.To.Host) {
		return // it is refused and traced all the same
	}
	if h.current.Load().TripwireRefuses {
		h.say("tripwire: %v; the request was refused", trip)
	} else if _, err := h.pause(trip); err != nil {
		h.say("tripwire: %v; the guest could not be stopped, but its traffic is held: %v", trip, err)
	}
}

// pause stops the guest and holds its traffic. The trip is nil when the user asks for it.
func (h *host) pause(trip *swap.Trip) (string, error) {
	h.pauseMu.Lock()
	defer h.pauseMu.Unlock()
	if h.pauseOver != nil {
		return fmt.Sprintf("workspace %s is paused already", h.Name), nil
	}
	h.pauseOver = make(chan struct{})
	var patience time.Duration
	message := fmt.Sprintf("verbot: workspace %s is paused; to go on, run: verbot resume --workspace %[1]s", h.Name)
	if trip != nil {
		patience = h.current.Load().AskTimeout
		message = "verbot: tripwire: " + text.Printable(trip.Error()) + "; the request was refused\n" + message
		go h.awaitResume(h.pauseOver, patience)
	}
	h.proxy.Pause(patience)
	err := h.front.freeze(true)
	h.event(trace.Tripwire, "paused")
	h.front.tell(report{Kind: paused, Text: message, Prompted: trip != nil})
	if trip != nil {
		h.withdraw = h.desk.Alert(strings.ReplaceAll(message, "verbot: ", ""), h.tripAnswered)
	}
	return fmt.Sprintf("workspace %s is paused", h.Name), err
}

func (h *host) tripAnswered(resume bool) {
	if !resume {
		h.front.halt(errors.New("the run was stopped at the tripwire's alert"))
	} else if _, err := h.resume(); err != nil {
		h.say("the guest could not be resumed: %v", err)
	}
}

func (h *host) awaitResume(over <-chan struct{}, patience time.Duration) {
	for {
		select {
		case <-over:
			return
		case <-time.After(patience):
			h.front.unanswered()
			patience = time.Second // whoever is at a terminal may yet leave
		}
	}
}

func (h *host) resume() (string, error) {
	h.pauseMu.Lock()
	defer h.pauseMu.Unlock()
	if h.pauseOver == nil {
		return fmt.Sprintf("workspace %s is not paused", h.Name), nil
	}
	close(h.pauseOver)
	if h.withdraw != nil {
		h.withdraw()
	}
	h.pauseOver, h.withdraw = nil, nil
	h.event(trace.Tripwire, "resumed")
	h.front.tell(report{Kind: resumed, Text: "verbot: resumed"})
	h.proxy.Resume()
	return fmt.Sprintf("workspace %s is running again", h.Name), h.front.freeze(false)
}

func (h *host) status() string {
	h.pauseMu.Lock()
	defer h.pauseMu.Unlock()
	if h.pauseOver != nil {
		return statePaused
	}
	return stateRunning
}
