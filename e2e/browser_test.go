//go:build linux

package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/rogpeppe/go-internal/testscript"
)

// browsers has each script's tab, by its folder.
var browsers sync.Map

// browser drives headless Chromium, and notes what its console says in $WORK/console.log.
//
//	browser open URL
//	browser see SELECTOR REGEXP   waits until the text of the elements matches; with !, until it does not
//	browser holds EXPRESSION      waits until it is true
//	browser click SELECTOR [TEXT] clicks the first such element that has the text
//	browser keys TEXT...          types; Enter and Escape are those keys
//	browser shot NAME             saves $WORK/NAME-light.png and NAME-dark.png, which -testwork keeps
func browser(ts *testscript.TestScript, negated bool, args []string) {
	ctx := tabOf(ts)
	switch args[0] {
	case "open":
		ts.Check(chromedp.Do(ctx, chromedp.Navigate(args[1])))
	case "see":
		awaitPage(ctx, ts, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join('\n')`, args[1]), args[2], !negated)
	case "holds":
		awaitPage(ctx, ts, "String("+args[1]+")", "^true$", true)
	case "click":
		at := awaitPage(ctx, ts, fmt.Sprintf(`(e => {
			e?.scrollIntoView({block: 'nearest'});
			const r = e?.getBoundingClientRect();
			return r?.width ? (r.x + r.width/2) + ' ' + (r.y + r.height/2) : '';
		})([...document.querySelectorAll(%q)].find(e => !e.disabled && e.textContent.includes(%q)))`,
			args[1], append(args, "")[2]), ".", true)
		var x, y float64
		fmt.Sscan(at, &x, &y)
		ts.Check(chromedp.Do(ctx, chromedp.MouseClickXY(x, y)))
	case "keys":
		for _, keys := range args[1:] {
			if named, ok := map[string]string{"Enter": kb.Enter, "Escape": kb.Escape}[keys]; ok {
				keys = named
			}
			ts.Check(chromedp.Do(ctx, chromedp.KeyEvent(keys)))
		}
	case "shot":
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			ts.Check(err)
			image, err := chromedp.Run(ctx, chromedp.CaptureScreenshot())
			ts.Check(err)
			ts.Check(os.WriteFile(fmt.Sprintf("%s/%s-%s.png", ts.Getenv("WORK"), args[1], scheme), image, 0o644))
		}
	default:
		ts.Fatalf("browser cannot %s", args[0])
	}
}

func tabOf(ts *testscript.TestScript) context.Context {
	work := ts.Getenv("WORK")
	if ctx, open := browsers.Load(work); open {
		return ctx.(context.Context)
	}
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.DisableGPU, chromedp.UserDataDir(work+"/chromium"),
		chromedp.Env("HOME="+work+"/home"),
		// The scripts share a resolver, and some check that it is asked nothing.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	ctx, closeTab := chromedp.NewContext(ctx)
	ts.Defer(func() {
		closeTab()
		stopBrowser()
	})
	ts.Check(chromedp.Do(ctx, chromedp.EmulateViewport(1360, 860)))
	appendLine(work+"/console.log", "")
	messages := chromedp.Console(ctx)
	go func() {
		for message, err := range messages {
			if err == nil {
				appendLine(work+"/console.log", fmt.Sprint(message))
			}
		}
	}()
	browsers.Store(work, ctx)
	return ctx
}

func awaitPage(ctx context.Context, ts *testscript.TestScript, expression, pattern string, want bool) (text string) {
	var err error
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		text, err = chromedp.Run(ctx, chromedp.Evaluate[string](expression))
		if err == nil && regexp.MustCompile("(?m)"+pattern).MatchString(text) == want {
			return text
		}
	}
	ts.Fatalf("the match for %#q is not %t (%v) in:\n%s\nconsole:\n%s",
		pattern, want, err, text, ts.ReadFile(ts.Getenv("WORK")+"/console.log"))
	return ""
}
