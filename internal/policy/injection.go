package policy

// Injection is how what goes to a model is screened.
type Injection struct {
	// Mode is log, ask or block, or empty for off.
	Mode string
	// Model is the classifier's folder, or NoModel, or empty if the policy does not say.
	Model string
}

// NoModel leaves the screening to the heuristic.
const NoModel = "off"

func setInjection(p *parser, _ statement, value word) (string, *Problem) {
	mode, err := oneOf(value, "off", "log", "ask", "block")
	if mode != "off" {
		p.policy.Injection.Mode = mode
	}
	return mode, err
}

func setInjectionModel(p *parser, s statement, value word) (string, *Problem) {
	p.policy.Injection.Model = s.absolutePath(value.text)
	if value.is(NoModel) {
		p.policy.Injection.Model = NoModel
	}
	return p.policy.Injection.Model, nil
}
