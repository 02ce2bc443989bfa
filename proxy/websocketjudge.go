package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"verbot/firewall/judge"
	"verbot/firewall/offer"
	"verbot/protocols"
)

// messageDecoderFor returns the decoder that has to judge each message after an upgrade, or nil.
func (p *Policy) messageDecoderFor(r *protocols.Request) protocols.WebSocketDecoder {
	if r.Upgrade() != "websocket" {
		return nil
	}
	for _, claim := range p.Claims(r) {
		c, ok := p.Decoders.HTTP[claim.Protocol].(protocols.WebSocketDecoder)
		if ok && c.JudgesMessages(r) {
			return c
		}
	}
	if p.screens(r) {
		c, ok := p.Screening.Finder.(protocols.WebSocketDecoder)
		if ok && c.JudgesMessages(r) {
			return c
		}
	}
	return nil
}

// A judgedWebSocket is a WebSocket on which each message of the guest's goes through the pipeline.
type judgedWebSocket struct {
	*scope
	// These are of the request that has opened it.
	req      *guestRequest
	auth     *authorizer
	recorder *recorder

	guest, server io.ReadWriter
	// writing is held while a message goes to the guest, since the frames of two must not mix.
	writing sync.Mutex
}

// relayFromServer passes on the server's messages.
func (c *judgedWebSocket) relayFromServer(frames io.Reader) error {
	in := newFrameReader(frames)
	within := false // a message has begun, and writing is held
	defer func() {
		if within {
			c.writing.Unlock()
		}
	}()
	for {
		first, payload, err := in.part()
		if err != nil {
			return ignoreEOF(err)
		}
		if !within {
			c.writing.Lock()
		}
		n, err := c.guest.Write(appendFrame(nil, first, payload, false))
		c.recorder.record.BytesIn += int64(n)
		if first&wsControl == 0 {
			within = first&wsFinal == 0
		}
		if !within {
			c.writing.Unlock()
		}
		if err != nil {
			return err
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// relayFromGuest gathers the guest's frames into messages, and sends on those that pass.
func (c *judgedWebSocket) relayFromGuest(frames io.Reader) error {
	in := newFrameReader(frames)
	var opcode byte
	var message []byte
	release := func() {}
	defer func() { release() }()
	for {
		first, payload, err := in.part()
		begun, continues := opcode != 0, first&wsOpcode == 0
		switch {
		case err != nil:
			return ignoreEOF(err)
		case first&wsControl != 0:
			err = c.send(first, payload)
		case continues != begun:
			return refuse(byAmbiguity, "the frames of a WebSocket message are out of order")
		case len(message)+len(payload) > maxBody:
			err = refuse(byLimit, fmt.Sprintf("a message has to be read, and is larger than the limit of %d MiB", maxBody>>20))
			return errors.Join(err, c.refuse(c.newExchange(nil), err))
		default:
			if !begun {
				opcode = first & wsOpcode
				release, err = c.reserve(first, len(payload))
				if err != nil {
					return err
				}
			}
			message = append(message, payload...)
			if first&wsFinal != 0 {
				err = c.judge(opcode, message)
				release()
				opcode, message = 0, nil
			}
		}
		if err != nil {
			return err
		}
	}
}

// reserve waits for memory for a message, whose size is not known if its first part is not its last.
func (c *judgedWebSocket) reserve(first byte, size int) (release func(), err error) {
	if first&wsFinal == 0 {
		size = maxBody
	}
	return c.proxy.bodyMemory.reserveMessage(c.ctx, c.req.flow, size)
}

func (c *judgedWebSocket) send(first byte, payload []byte) error {
	if err := c.proxy.waitIfPaused(c.ctx); err != nil {
		return err
	}
	_, err := c.server.Write(appendFrame(nil, first, payload, true))
	return err
}

// newExchange returns the exchange of one message, under the policy of the moment.
func (c *judgedWebSocket) newExchange(body []byte) *exchange {
	req := *c.req
	req.Body = body
	req.Partial = false
	req.Message = true
	m := newExchange(scope{proxy: c.proxy, policy: c.proxy.current.Load()}, nil, req)
	m.body.head = body
	m.body.complete = true
	m.auth.plan = c.auth.plan
	m.auth.approvals.credentials = c.auth.approvals.credentials
	m.recorder.record.Credentials = c.recorder.record.Credentials
	return m
}

// judge is the pipeline of a message. The tripwire has seen its frames, and the connection has its credential.
func (c *judgedWebSocket) judge(opcode byte, body []byte) (err error) {
	m := c.newExchange(body)
	var done func()
	m.ctx, m.stream, done = c.proxy.openStream(c.ctx)
	defer done()
	err = runRecovering(m.auth.decide, m.auth.askUser, m.injections.check, m.recordIntent)
	if err == nil {
		m.body.sent.Store(int64(len(m.body.head)))
		err = c.send(wsFinal|opcode, m.body.head)
	}
	if !isRefusal(err) {
		m.recordOutcome(err)
		return err
	}
	m.recorder.record.Status = http.StatusForbidden
	m.recordOutcome(err)
	return c.refuse(m, err)
}

func (c *judgedWebSocket) refuse(m *exchange, err error) error {
	r, _ := errors.AsType[*judge.Refusal](err)
	actions := m.auth.judgement.Actions
	if actions == nil {
		actions = c.auth.judgement.Actions
	}
	lines := m.policy.Advice(r, offer.Refusal{To: m.req.To, Request: &m.req.Request, Actions: actions})
	why := protocols.Refusal{Status: http.StatusForbidden, Message: strings.Join(lines, "; "), Actions: actions, Action: r.Action}
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err = c.guest.Write(appendFrame(nil, wsFinal|wsText, c.auth.messageDecoder.RefuseMessage(&m.req.Request, why), false))
	return err
}
