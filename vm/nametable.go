package vm

import (
	"encoding/binary"
	"net/netip"
	"sync"
)

// Synthetic addresses come from the ranges for benchmarks (RFC 2544, RFC 5180), which lead nowhere real.
var (
	synthetic4 = netip.MustParsePrefix("198.18.0.0/15")
	synthetic6 = netip.MustParsePrefix("2001:2::/111")
)

// Offsets into those ranges.
const (
	guestSlot    = 1 // the guest's own address
	resolverSlot = 2
	firstSlot    = 256
	slotCount    = 1<<17 - 2*firstSlot
)

func slotAddr(in netip.Prefix, slot uint32) netip.Addr {
	b := in.Addr().AsSlice()
	low := b[len(b)-4:]
	binary.BigEndian.PutUint32(low, binary.BigEndian.Uint32(low)+slot)
	addr, _ := netip.AddrFromSlice(b)
	return addr
}

// A nameTable gives each name that the guest looks up an address. When it is full, the oldest entry is reused. A client that still
// uses that address is then judged by the new name, which its TLS or HTTP contradicts.
type nameTable struct {
	mu    sync.Mutex
	slots map[string]uint32
	names []string
	next  int
}

func (t *nameTable) slot(name string) uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slot, ok := t.slots[name]; ok {
		return slot
	}
	if t.slots == nil {
		t.slots = map[string]uint32{}
	}
	if t.next == len(t.names) {
		t.names = append(t.names, "")
	}
	delete(t.slots, t.names[t.next])
	t.names[t.next] = name
	t.slots[name] = uint32(firstSlot + t.next)
	t.next = (t.next + 1) % slotCount
	return t.slots[name]
}

// host returns the name behind an address, or else the address.
func (t *nameTable) host(addr netip.Addr) string {
	if synthetic4.Contains(addr) || synthetic6.Contains(addr) {
		b := addr.As16()
		t.mu.Lock()
		defer t.mu.Unlock()
		i := int(binary.BigEndian.Uint32(b[12:])%(1<<17)) - firstSlot
		if 0 <= i && i < len(t.names) {
			return t.names[i]
		}
	}
	return addr.String()
}
