package api

// Outcome says how a writing command ended.
type Outcome string

// The outcomes.
const (
	OutcomeDone        Outcome = "done"
	OutcomeUnchanged   Outcome = "unchanged"
	OutcomePlanned     Outcome = "planned"
	OutcomeBlocked     Outcome = "blocked"
	OutcomeGateFailed  Outcome = "gate-failed"
	OutcomeNeedsPerson Outcome = "needs-person"
	OutcomeInterrupted Outcome = "interrupted"
	OutcomeFailed      Outcome = "failed"
)

// ExitCode is the code that a command with this outcome exits with.
func (o Outcome) ExitCode() int {
	switch o {
	case OutcomeDone, OutcomeUnchanged, OutcomePlanned:
		return ExitOK
	case OutcomeBlocked:
		return ExitBlocked
	case OutcomeGateFailed:
		return ExitGateFailed
	case OutcomeNeedsPerson:
		return ExitNeedsPerson
	case OutcomeInterrupted:
		return ExitInterrupted
	default:
		return ExitError
	}
}

// RunReport is the output of canary, promote, rollback and finalize.
// Its kind is CanaryReport, PromoteReport, RollbackReport or FinalizeReport.
type RunReport struct {
	TypeMeta
	Cluster string `json:"cluster"`
	Upgrade
	DryRun   bool            `json:"dryRun"`
	Outcome  Outcome         `json:"outcome"`
	Summary  string          `json:"summary"`
	Phase    Phase           `json:"phase"`
	Precheck *PrecheckReport `json:"precheck,omitempty"`
	// ProxyDiff is the preview of what was about to move.
	ProxyDiff *ProxyDiffReport `json:"proxyDiff,omitempty"`
	Plan      *Plan            `json:"plan,omitempty"`
	// PlanDigest stands for what moves, in which order and under which gates. --expect-plan takes it.
	PlanDigest string `json:"planDigest,omitempty"`
	// Gates holds the result of every health gate, in order.
	Gates []GateCheck `json:"gates,omitempty"`
	// FailingPod is one pod of a wave that failed, as it was before anything went back.
	FailingPod *FailingPod `json:"failingPod,omitempty"`
	// Rollback is the plan that was run after a gate failed.
	Rollback *Plan `json:"rollback,omitempty"`
	// Problems are the objects behind an outcome other than done.
	Problems []Problem `json:"problems,omitempty"`
	Sources
	Next string `json:"next,omitempty"`
}

// Plan lists every write of a command, in order.
type Plan struct {
	Totals Totals `json:"totals"`
	// Gates says, in a line each, what every wave must pass, and what follows if it does not.
	Gates  []string `json:"gates,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Stages []Stage  `json:"stages"`
	// LeftBehind is what the plan cannot move.
	LeftBehind []Problem `json:"leftBehind,omitempty"`
}

// Totals sums up a plan. Gateways are not among its waves and workloads, but their pods are counted.
type Totals struct {
	Waves     int `json:"waves"`
	Workloads int `json:"workloads"`
	Pods      int `json:"pods"`
	Gateways  int `json:"gateways"`
	// LeastSeconds is the soak of all its gates. Restarts come on top.
	LeastSeconds int `json:"leastSeconds"`
}

// FailingPod holds a pod's last events and the end of its proxy's log, without credentials.
type FailingPod struct {
	Object
	Events []string `json:"events"`
	Log    []string `json:"log"`
	// Unseen says what could not be read.
	Unseen []string `json:"unseen,omitempty"`
}

// Stage is a group of steps that ends before the next begins.
type Stage struct {
	Title string `json:"title"`
	Steps []Step `json:"steps"`
}

// Step is one write or one check.
type Step struct {
	Action      string  `json:"action"`
	Object      *Object `json:"object,omitempty"`
	Description string  `json:"description"`
	Warning     string  `json:"warning,omitempty"`
	// Objects are those that an install applies or an uninstall deletes.
	Objects []Object `json:"objects,omitempty"`
	// Deferred marks a check that needs the writes before it, so a dry run cannot make it.
	Deferred bool `json:"deferred,omitempty"`
}

// GateResult says how a health gate ended.
type GateResult string

// A gate is inconclusive where it had too little to go on, and unknown where it could not look.
const (
	GatePassed       GateResult = "passed"
	GateFailed       GateResult = "failed"
	GateInconclusive GateResult = "inconclusive"
	GateUnknown      GateResult = "unknown"
)

// GateCheck is one health gate's verdict on one stage.
type GateCheck struct {
	Stage   string     `json:"stage"`
	Gate    string     `json:"gate"`
	Result  GateResult `json:"result"`
	Summary string     `json:"summary"`
	// Problems are the evidence.
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is an object that stands in the way or stays behind.
type Problem struct {
	Object Object `json:"object"`
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"`
}
