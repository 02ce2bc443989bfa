package vm

import (
	"testing"
	"testing/fstest"
)

func TestHostAccountsBringOnlyNamesAndIDs(t *testing.T) {
	host := fstest.MapFS{
		"etc/passwd": {Data: []byte("root:x:0:0:root:/root:/bin/bash\n" +
			"_apt:x:42:65534:::\n#old:x:5:5:::\n+::::::\n\napp:$6$hash:1000:100:Full Name:/home/app:/bin/zsh")},
		"etc/group": {Data: []byte("root:x:0:\r\nusers:secret:100:app,other\r\n")},
	}
	passwd, group := addHostAccounts(host, "root:x:0:0::/work:/bin/sh\n", "root:x:0:\n")
	if want := "root:x:0:0::/work:/bin/sh\napp:x:1000:100::/nonexistent:/bin/false\n"; passwd != want {
		t.Errorf("passwd is %q, want %q", passwd, want)
	}
	if want := "root:x:0:\nusers:x:100:\n"; group != want {
		t.Errorf("group is %q, want %q", group, want)
	}
}
