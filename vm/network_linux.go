package vm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// An ipFamily is IPv4 or IPv6 inside the guest.
type ipFamily struct {
	nfproto           byte
	destinationOffset uint32 // in the IP header
	loopback          netip.Prefix
	localhost, own    netip.Addr
	tcp, dns          uint16 // the ports that traffic is redirected to
}

// A network is the guest's: one loopback device, on which every address is local, and rules that redirect.
type network struct {
	families []ipFamily
	nft      *nftables.Conn
}

// buildNetwork returns, for each family, the socket for TCP and that for DNS.
func buildNetwork(hostPorts []PortRange) (*network, []*os.File, error) {
	lo, err := netlink.LinkByName("lo")
	if err == nil {
		err = netlink.LinkSetUp(lo)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("bringing up the loopback device: %w", err)
	}
	// As in a container, the guest may listen on its own port 80. It does no harm where that cannot be set.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)

	n := &network{}
	var sockets []*os.File
	for _, f := range []ipFamily{
		{
			nfproto: unix.NFPROTO_IPV4, destinationOffset: 16, loopback: netip.MustParsePrefix("127.0.0.0/8"), localhost: loopback4,
			own: slotAddr(synthetic4, guestSlot),
		},
		{
			nfproto: unix.NFPROTO_IPV6, destinationOffset: 24, loopback: netip.MustParsePrefix("::1/128"), localhost: netip.IPv6Loopback(),
			own: slotAddr(synthetic6, guestSlot),
		},
	} {
		pair, err := f.setUp(lo)
		if err != nil && f.own.Is6() {
			break // this kernel has no IPv6, and so the guest has none
		}
		if err != nil {
			return nil, nil, fmt.Errorf("setting up the guest's addresses: %w", err)
		}
		n.families = append(n.families, f)
		sockets = append(sockets, pair...)
	}
	// Closing the connection would wait for the kernel to finish with it, which takes longer than the whole start.
	n.nft, err = nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, nil, fmt.Errorf("opening nftables: %w", err)
	}
	return n, sockets, n.redirect(hostPorts)
}

func (f *ipFamily) setUp(lo netlink.Link) ([]*os.File, error) {
	bits := f.own.BitLen()
	own := net.IP(f.own.AsSlice())
	// getaddrinfo with AI_ADDRCONFIG finds nothing unless there is an address that is not loopback.
	err := netlink.AddrAdd(lo, &netlink.Addr{
		IPNet: &net.IPNet{IP: own, Mask: net.CIDRMask(bits, bits)}, Flags: unix.IFA_F_NODAD,
	})
	if err != nil {
		return nil, err
	}
	everywhere := &netlink.Route{
		LinkIndex: lo.Attrs().Index, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST,
		Dst: &net.IPNet{IP: make(net.IP, bits/8), Mask: net.CIDRMask(0, bits)}, Src: own,
	}
	if err := netlink.RouteAdd(everywhere); err != nil {
		return nil, err
	}
	at := netip.AddrPortFrom(f.localhost, 0)
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
	if err != nil {
		return nil, err
	}
	defer packets.Close()
	f.tcp = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	f.dns = packets.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	tcp, err1 := listener.File()
	dns, err2 := packets.File()
	return []*os.File{tcp, dns}, errors.Join(err1, err2)
}

// redirect writes the rules anew, in one transaction.
func (n *network) redirect(hostPorts []PortRange) error {
	table := n.nft.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "verbot"})
	chain := n.nft.AddChain(&nftables.Chain{
		Table: table, Name: "output", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput,
		Priority: nftables.ChainPriorityNATDest,
	})
	n.nft.FlushChain(chain)
	for _, f := range n.families {
		rule := func(protocol byte, parts ...[]expr.Any) {
			exprs := append(metaIs(expr.MetaKeyNFPROTO, f.nfproto), metaIs(expr.MetaKeyL4PROTO, protocol)...)
			for _, part := range parts {
				exprs = append(exprs, part...)
			}
			n.nft.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
		}
		stay := []expr.Any{&expr.Verdict{Kind: expr.VerdictReturn}}
		rule(unix.IPPROTO_UDP, portIn(PortRange{dnsPort, dnsPort}), redirectTo(f.dns))
		for _, ports := range hostPorts {
			rule(unix.IPPROTO_TCP, f.destinationIn(singleAddress(f.localhost)), portIn(ports), redirectTo(f.tcp))
		}
		rule(unix.IPPROTO_TCP, f.destinationIn(f.loopback), stay)
		rule(unix.IPPROTO_TCP, f.destinationIn(singleAddress(f.own)), stay)
		rule(unix.IPPROTO_TCP, redirectTo(f.tcp))
	}
	if err := n.nft.Flush(); err != nil {
		return fmt.Errorf("writing the nftables rules: %w", err)
	}
	return nil
}

func singleAddress(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

func portBytes(port uint16) []byte { return binary.BigEndian.AppendUint16(nil, port) }

func metaIs(key expr.MetaKey, value byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{value}}}
}

// destinationIn takes a prefix of whole bytes.
func (f ipFamily) destinationIn(p netip.Prefix) []expr.Any {
	prefix := p.Addr().AsSlice()[:p.Bits()/8]
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: f.destinationOffset, Len: uint32(len(prefix))},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: prefix},
	}
}

func portIn(r PortRange) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: portBytes(r.From), ToData: portBytes(r.To)},
	}
}

func redirectTo(port uint16) []expr.Any {
	return []expr.Any{&expr.Immediate{Register: 1, Data: portBytes(port)}, &expr.Redir{RegisterProtoMin: 1}}
}

// dialLoopback tries both families, since a server on "localhost" may have picked either.
func dialLoopback(port uint16) (*net.TCPConn, error) {
	var err error
	for _, addr := range []netip.Addr{loopback4, netip.IPv6Loopback()} {
		var conn net.Conn
		conn, err = net.DialTimeout("tcp", netip.AddrPortFrom(addr, port).String(), 10*time.Second)
		if err == nil {
			return conn.(*net.TCPConn), nil
		}
	}
	return nil, err
}

func loopbackFile(port uint16) ([]*os.File, error) {
	conn, err := dialLoopback(port)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	f, err := conn.File()
	if err != nil {
		return nil, err
	}
	return []*os.File{f}, nil
}

// originalDestination asks where a redirected connection was going. The option has the same number in both families. x/sys has no
// getter for it, so this borrows the getters of other options whose structures are large enough.
func originalDestination(conn *net.TCPConn) (to netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return to, err
	}
	controlErr := raw.Control(func(fd uintptr) {
		if conn.LocalAddr().(*net.TCPAddr).IP.To4() != nil {
			var v4 *unix.IPv6Mreq
			v4, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST)
			if err == nil {
				to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(v4.Multiaddr[4:8])), binary.BigEndian.Uint16(v4.Multiaddr[2:]))
			}
			return
		}
		var v6 *unix.IPv6MTUInfo
		v6, err = unix.GetsockoptIPv6MTUInfo(int(fd), unix.SOL_IPV6, unix.SO_ORIGINAL_DST)
		if err == nil {
			to = netip.AddrPortFrom(netip.AddrFrom16(v6.Addr.Addr),
				binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, v6.Addr.Port)))
		}
	})
	return to, errors.Join(controlErr, err)
}
