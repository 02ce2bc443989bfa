//go:build linux

// Bench measures verbot beside its peers, on loopback, and prints ratios. Each round runs every contender
// in turn, so that a noisy machine is alike to all, and the figures are the medians of the rounds.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	verbotPath = flag.String("verbot", "bin/verbot", "the `program` to measure")
	otherPath  = flag.String("other", "", "another build of the `program`, to be a peer in the measures of HTTP")
	rounds     = flag.Int("rounds", 5, "how often each figure is taken")
	length     = flag.Duration("time", 2*time.Second, "how long a load lasts")
	only       = flag.String("only", "", "take only the measures that match this `regexp`")
	without    = flag.String("without", "^$", "leave out the contenders that match this `regexp`")
)

func main() {
	flag.Parse()
	var err error
	if flag.Arg(0) == bareName {
		err = serveBare(flag.Arg(1), flag.Arg(2), flag.Arg(3))
	} else {
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	l, err := newLab()
	if err != nil {
		return err
	}
	defer l.close()
	return errors.Join(l.measureHTTP(), l.measureSQL(), l.measureWorkspace(), l.measureFleet())
}

// A measure is one row of the report.
type measure struct {
	name, unit string
	// target is the most that verbot's figure may be, as a multiple of the first contender's.
	target float64
}

// An entry is one contender's way to take a measure.
type entry struct {
	name string
	take func() (float64, error)
}

func (m measure) wanted() bool { return regexp.MustCompile(*only).MatchString(m.name) }

func anyWanted(measures ...measure) bool { return slices.ContainsFunc(measures, measure.wanted) }

func (m measure) compare(entries ...entry) error {
	if !m.wanted() {
		return nil
	}
	samples := make([][]float64, len(entries))
	for range *rounds {
		for i, e := range entries {
			sample, err := e.take()
			if err != nil && (i == 0 || strings.HasPrefix(e.name, "verbot")) {
				return fmt.Errorf("%s, by %s: %w", m.name, e.name, err)
			} else if err != nil { // a peer's failure stops nothing
				fmt.Printf("%s has failed at %s: %v\n", e.name, m.name, err)
				continue
			}
			samples[i] = append(samples[i], sample)
		}
	}
	fmt.Printf("%s (target %.3g)\n", m.name, m.target)
	base := median(samples[0])
	for i, e := range entries {
		if len(samples[i]) == 0 {
			fmt.Printf("  %-12s fails\n", e.name)
			continue
		}
		figure, mark := median(samples[i]), ""
		if strings.HasPrefix(e.name, "verbot") && figure/base > m.target {
			mark = "  MISSED"
		}
		fmt.Printf("  %-12s %6.2f  %9.4g %s  (%.4g to %.4g)%s\n",
			e.name, figure/base, figure, m.unit, slices.Min(samples[i]), slices.Max(samples[i]), mark)
	}
	return nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
