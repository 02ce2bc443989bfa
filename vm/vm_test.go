package vm

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"golang.org/x/net/dns/dnsmessage"
)

func TestResolver(t *testing.T) {
	r := &resolver{ipv6: true}
	ask := func(name string, kind dnsmessage.Type) (m dnsmessage.Message) {
		m.Questions = []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}
		query, _ := m.Pack()
		if err := m.Unpack(r.respond(query)); err != nil {
			t.Fatal(err)
		}
		return m
	}
	v4 := netip.AddrFrom4(ask("API.example.test.", dnsmessage.TypeA).Answers[0].Body.(*dnsmessage.AResource).A)
	v6 := netip.AddrFrom16(ask("api.example.test.", dnsmessage.TypeAAAA).Answers[0].Body.(*dnsmessage.AAAAResource).AAAA)
	if !synthetic4.Contains(v4) || r.names.host(v4) != "api.example.test" || r.names.host(v6) != "api.example.test" {
		t.Errorf("%v is %s, and %v is %s", v4, r.names.host(v4), v6, r.names.host(v6))
	}
	m := ask("api.example.test.", dnsmessage.TypeTXT)
	if m.RCode != dnsmessage.RCodeSuccess || len(m.Answers) != 0 {
		t.Errorf("TXT: %v", m)
	}
	if m := ask("a\x1b[2Jb.test.", dnsmessage.TypeA); m.RCode != dnsmessage.RCodeNameError {
		t.Errorf("a name with an escape code: %v", m)
	}
	if r.respond([]byte("junk")) != nil {
		t.Error("junk was answered")
	}
}

func TestNameTableIsBounded(t *testing.T) {
	var table nameTable
	for i := range slotCount + 10 {
		name := fmt.Sprint(i, ".test")
		if addr := slotAddr(synthetic4, table.slot(name)); table.host(addr) != name {
			t.Fatalf("%s got %v, which is %s", name, addr, table.host(addr))
		}
	}
	if len(table.slots) != slotCount {
		t.Errorf("the table has %d names", len(table.slots))
	}
}

func TestAFailureToIsolateNamesItsFix(t *testing.T) {
	ubuntu := fstest.MapFS{"proc/sys/kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("1\n")}}
	debian := fstest.MapFS{"proc/sys/kernel/unprivileged_userns_clone": {Data: []byte("0\n")}}
	for want, err := range map[string]error{
		"sudo apparmor_parser -r":         explainIsolationError(&initError{"setting the host name", syscall.EPERM}, ubuntu),
		"unprivileged_userns_clone=1":     explainIsolationError(syscall.EPERM, debian),
		"user.max_user_namespaces":        explainIsolationError(syscall.ENOSPC, ubuntu),
		"Linux 5.12":                      explainIsolationError(syscall.ENOSYS, fstest.MapFS{}),
		"--security-opt seccomp":          explainIsolationError(syscall.EACCES, fstest.MapFS{}),
		"modprobe -a nf_tables nft_chain": explainIsolationError(&initError{"writing the nftables rules", syscall.ENOENT}, fstest.MapFS{}),
	} {
		if !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "nothing was run") {
			t.Errorf("want %q in: %v", want, err)
		}
	}
}

func TestAPanicCostsAQueryOnlyItsAnswer(t *testing.T) {
	query, err := (&dnsmessage.Message{Questions: []dnsmessage.Question{
		{Name: dnsmessage.MustNewName("example.test."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET},
	}}).Pack()
	if err != nil {
		t.Fatal(err)
	}
	r := resolver{names: nameTable{next: -1}}
	if answer := r.respond(query); answer != nil {
		t.Errorf("a broken table gave %x", answer)
	}
	r.names.next = 0
	if r.respond(query) == nil {
		t.Error("the next query got no answer")
	}
}
