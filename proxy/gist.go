package proxy

import (
	"bytes"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"verbot/internal/trace"
	"verbot/protocols"
)

const (
	maxGistBody = 64 << 10
	maxGistRefs = 256
)

// gistOf returns the few facts about a body that name its operation, or nil where it is in any way unusual.
// It is no decoder: nothing that is forwarded hangs on it, and it reads only what is at hand.
func gistOf(r *protocols.Request) []string {
	switch {
	case strings.HasSuffix(r.Path, "/git-receive-pack"):
		return gistOfPush(r.Body)
	case strings.HasSuffix(r.Path, "/git-upload-pack"):
		if _, is := packetSize(r.Body); is {
			return []string{trace.Packets}
		}
	case r.Partial || len(r.Body) > maxGistBody:
	case r.Method == http.MethodDelete && strings.Contains(r.Path, "/api"), strings.HasSuffix(r.Path, "/eviction"):
		return gistOfOptions(r)
	case r.Method == http.MethodPost && (bytes.HasPrefix(r.Body, []byte("Action=")) || bytes.Contains(r.Body, []byte("&Action="))):
		return gistOfForm(string(r.Body))
	}
	return nil
}

func packetSize(body []byte) (size int, valid bool) {
	if len(body) < 4 {
		return 0, false
	}
	n, err := strconv.ParseUint(string(body[:4]), 16, 16)
	return int(n), err == nil
}

func gistOfPush(body []byte) []string {
	gist, idSize := []string{trace.Packets}, 0
	for len(gist) <= maxGistRefs {
		size, valid := packetSize(body)
		if valid && size == 0 && (len(body) == 4 || bytes.HasPrefix(body[4:], []byte("PACK"))) {
			return gist
		} else if size <= 4 || size > len(body) || size > 4*maxFact {
			return nil
		}
		command, capabilities, _ := strings.Cut(strings.TrimSuffix(string(body[4:size]), "\n"), "\x00")
		body = body[size:]
		if strings.HasPrefix(command, "shallow ") && capabilities == "" {
			continue
		}
		f := strings.Split(command, " ")
		if idSize == 0 {
			idSize = len(f[0])
		}
		isID := func(s string) bool {
			return len(s) == idSize && (idSize == 40 || idSize == 64) && strings.Trim(s, "0123456789abcdef") == ""
		}
		switch {
		case len(f) != 3 || !isID(f[0]) || !isID(f[1]) || strings.Contains(capabilities, "push-options"):
			return nil
		case strings.Trim(f[1], "0") == "":
			gist = append(gist, trace.DeleteRef+f[2])
		case strings.Trim(f[0], "0") == "":
			gist = append(gist, trace.CreateRef+f[2])
		case f[0] == f[1]:
			return nil
		default:
			gist = append(gist, trace.MoveRef+f[2])
		}
	}
	return nil
}

func gistOfOptions(r *protocols.Request) []string {
	if !bytes.Contains(r.Body, []byte("All")) && !bytes.ContainsAny(r.Body, `\!`) { // by which JSON or YAML could spell it
		return []string{trace.NoDryRun}
	}
	options, err := protocols.ParseJSON(r.Body)
	if r.Method != http.MethodDelete {
		options = options.Get("deleteOptions")
	}
	if err == nil && r.Header.Get("Content-Type") == "application/json" && string(options.Get("dryRun")) == `["All"]` {
		return []string{trace.DryRun}
	}
	return nil
}

func gistOfForm(body string) (gist []string) {
	form, err := url.ParseQuery(body)
	if err != nil || !form.Has("Action") {
		return nil
	}
	for name, values := range form {
		switch strings.ToLower(strings.TrimSpace(name)) {
		case "", "operation", "x-amz-target":
			return nil
		case "action", "version":
			if name != "Action" && name != "Version" || len(values) > 1 {
				return nil
			}
		}
	}
	action, version := form.Get("Action"), form.Get("Version")
	if !isWord(action) || len(version) > len("2006-01-02") || strings.Trim(version, "0123456789-") != "" {
		return nil
	}
	return []string{"Action=" + action, "Version=" + version}
}
