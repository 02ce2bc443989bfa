package terminal

import (
	"regexp"
	"strings"
	"testing"
)

func TestASmallScreenShowsWhatIsAsked(t *testing.T) {
	styles := regexp.MustCompile("\x1b\\[\\d+m")
	c := &overlay{Prompt: Prompt{
		ID: "k3x9qa", Title: "verbot asks", Footer: "With no answer, it is refused at 12:00:00. Elsewhere: verbot ask allow k3x9qa",
		Lines: []string{
			"kubectl in workspace shop wants to:", "    k8s delete pods/web", "At k8s.example.com", "Credential cluster",
			"Asked by p.rules:1",
		},
		Choices: []Choice{
			{Key: 'y', Label: "allow once"}, {Key: 'n', Label: "deny"},
			{Key: '1', Label: "for 5 minutes", Heading: "Or allow delete (destructive) on staging/pods/web:"},
			{Key: '2', Label: "for 1 hour"}, {Key: '3', Label: "for the rest of the run"},
			{
				Key: '4', Label: "for 5 minutes",
				Heading: "Or allow every delete (destructive) at k8s.example.com that p.rules:1 asks about:",
			},
		},
	}}
	for rows := 5; rows <= 30; rows++ {
		for cols := 40; cols <= 120; cols += 10 {
			screen := styles.ReplaceAllString(c.layOut(rows, cols), "")
			lines := strings.Split(screen, "\r\n")
			if len(lines) > rows || !strings.Contains(screen, "k8s delete pods/web") || !strings.Contains(screen, "[n] deny") {
				t.Fatalf("%dx%d:\n%s", cols, rows, screen)
			}
			for _, line := range lines {
				if len(line) > cols {
					t.Fatalf("%dx%d: %q is too long", cols, rows, line)
				}
			}
			shown := strings.Contains(screen, "[4]")
			if shown != strings.Contains(c.keys, "4") || rows >= 24 && !shown {
				t.Fatalf("%dx%d: the keys are %q:\n%s", cols, rows, c.keys, screen)
			}
		}
	}
}

func TestWithNoColourTheChoiceIsStillSeen(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	c := &overlay{Prompt: Prompt{Title: "verbot asks", Choices: []Choice{{Key: 'y', Label: "allow once"}, {Key: 'n', Label: "deny"}}}}
	c.selected = 'n'
	screen := c.layOut(24, 80)
	if strings.Contains(screen, "\x1b") || !strings.Contains(screen, "  [y] allow once >[n] deny") {
		t.Fatalf("%q", screen)
	}
}
