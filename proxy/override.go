package proxy

import (
	"slices"

	"verbot/firewall"
	"verbot/protocols"
)

const overrideWindow = 128

// watchOverride has the rest of the body searched for a method override, if one could make a difference.
func (u *upload) watchOverride() {
	views := u.x.judgement.Views
	unnamed := protocols.Action{Protocol: protocols.WebProtocol, Resource: views[len(views)-1].Resource}
	if u.x.upstream.Firewall.Decide(u.x.req.To, append(slices.Clip(views), unnamed)).Verdict != firewall.Allow {
		u.recent = append([]byte{}, u.head[max(len(u.head)-overrideWindow, 0):]...)
	}
}

func (u *upload) checkOverride(piece []byte) error {
	if u.recent == nil {
		return nil
	}
	stretch := append(u.recent, piece...)
	if protocols.MayOverride(&u.x.req, stretch) {
		err := refuse(byAmbiguity, "the body names another method after the request has begun to be forwarded; send that field first")
		u.x.stream.cut(err)
		return err
	}
	u.recent = append(stretch[:0], stretch[max(len(stretch)-overrideWindow, 0):]...)
	return nil
}
