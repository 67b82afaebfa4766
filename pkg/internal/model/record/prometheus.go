package record

import "cmp"

// None, as the value of one of Prometheus's flags, drops the one that was kept.
const None = "none"

// Prometheus says which server is asked, and how.
type Prometheus struct {
	Address string `json:"prometheus,omitempty"`
	// Config is the absolute path of an HTTP client configuration. Its content is never stored.
	Config  string `json:"prometheusConfig,omitempty"`
	Matcher string `json:"prometheusMatcher,omitempty"`
}

// Over fills in what is not given from what was kept, and names the flags that it so takes.
// A kept configuration holds credentials for the kept address, and goes to no other.
func (p Prometheus) Over(kept Prometheus) (merged Prometheus, taken []string) {
	if p.Address == None {
		return Prometheus{}, nil
	}
	if cmp.Or(p.Address, kept.Address) != kept.Address {
		kept.Config = ""
	}
	choose := func(flag, given, old string) string {
		if given == None {
			return ""
		}
		if given == "" && old != "" {
			taken = append(taken, flag)
		}
		return cmp.Or(given, old)
	}
	merged.Address = choose("--prometheus", p.Address, kept.Address)
	merged.Config = choose("--prometheus-config", p.Config, kept.Config)
	merged.Matcher = choose("--prometheus-matcher", p.Matcher, kept.Matcher)
	return merged, taken
}
