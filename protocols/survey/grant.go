package survey

// A Grant is what a service says of a verb. The zero Grant means that it does not say.
type Grant uint8

// The grants.
const (
	Unknown Grant = iota
	Withheld
	Granted
)

func (g Grant) String() string { return [...]string{"unknown", "no", "yes"}[g] }

// MarshalText returns "unknown", "no" or "yes".
func (g Grant) MarshalText() ([]byte, error) { return []byte(g.String()), nil }

// GrantOf returns Granted or Withheld.
func GrantOf(yes bool) Grant {
	if yes {
		return Granted
	}
	return Withheld
}

// And returns the grant of something that needs both.
func (g Grant) And(other Grant) Grant {
	if g == Withheld || other == Withheld {
		return Withheld
	}
	return min(g, other)
}

// Or returns the grant of something that needs either.
func (g Grant) Or(other Grant) Grant {
	if g == Granted || other == Granted {
		return Granted
	}
	return min(g, other)
}
