package step

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// Status says what became of a step. A Driver only reports it; what follows is decided elsewhere.
type Status int

// The statuses.
const (
	// Skipped means that the step was not begun, or that its object is gone.
	Skipped Status = iota
	Done
	// Drifted means that someone else has changed one of its fields, so nothing was written.
	Drifted
	// Refused means that a move's dry run was turned down, so nothing was written.
	Refused
	// Left means that a move stopped short for a reason of the workload's own.
	Left
	// Unready means that a move's pods did not become ready.
	Unready
	Failed
)

// Halts reports whether no more steps are to begin beside one that ended so.
func (s Status) Halts() bool { return s == Refused || s == Unready || s == Failed }

// Result is what happened to one step.
type Result struct {
	Status   Status
	Problems []api.Problem
	// Err is set with Failed and Drifted.
	Err error

	// The rest is what a check saw.
	Refusals []Refusal
	Preview  *api.ProxyDiffReport
	Members  []Member
	Objects  []*unstructured.Unstructured
	Evidence Evidence
	Pod      *api.FailingPod
	// Synced is by revision.
	Synced map[string]Synced
}

// Cause says who turned a dry run down.
type Cause string

// The causes. Only the first says anything about Istio by itself.
const (
	ByIstio  Cause = "istio"
	ByQuota  Cause = "quota"
	ByPolicy Cause = "policy"
)

// Refusal is a dry run that the cluster answered, but not as it should.
type Refusal struct {
	api.Object
	Cause  Cause  `json:"cause"`
	Reason string `json:"-"`
}

// Evidence is what the gates saw at the end of a soak.
type Evidence struct {
	// Workloads holds the members that still exist, from a fresh read.
	Workloads map[api.Object]*mesh.Workload
	// Incidents holds what went wrong with a member's pods during the soak.
	Incidents map[api.Object]string
	// Connections holds what istiod says of each proxy, by pod.namespace.
	Connections map[string]Connection
	Views       Views
	Traffic     Counts
	// Alarms holds, for the user's own gates, what failed. A gate that was asked has an entry, if only an empty one.
	Alarms map[string][]api.Problem
	// Unseen says, for a gate, why it could not look.
	Unseen map[string]api.Problem
}

// Connection is a proxy's, as its istiod sees it.
type Connection struct {
	// Trouble is empty for a proxy that has accepted its config. Rejected is set where waiting cannot mend it.
	Trouble  string
	Rejected bool
	// RejectedClusters is from the proxy's own counter. Uncounted is set where that could not be read.
	RejectedClusters, Uncounted bool
}

// Counts holds each workload's requests by reporter. A request is seen at both its ends, so reporters are never summed.
type Counts map[api.Object]map[string]Traffic

// Add counts requests with the labels that istio_requests_total gives them.
func (c Counts) Add(workload api.Object, reporter, code, grpcStatus string, requests float64) {
	if c[workload] == nil {
		c[workload] = map[string]Traffic{}
	}
	traffic := c[workload][reporter]
	traffic.Requests += requests
	switch {
	// A failed gRPC call has HTTP status 200.
	case strings.HasPrefix(code, "5"), grpcStatus != "" && grpcStatus != "0":
		traffic.Errors += requests
	case code == "401", code == "403":
		traffic.Denied += requests
	case code == "404":
		traffic.NotFound += requests
	case code == "0":
		traffic.Resets += requests
	}
	c[workload][reporter] = traffic
}

// Ended returns the result of a step that left one object as a problem.
func Ended(status Status, object api.Object, reason, fix string) Result {
	return Result{Status: status, Problems: []api.Problem{{Object: object, Reason: reason, Fix: fix}}}
}

// NotRestarted returns the result of a move whose dry run was refused.
func NotRestarted(refusal Refusal) Result {
	result := Ended(Refused, refusal.Object, "not restarted, because "+refusal.Reason,
		"fix that, then run the command again")
	result.Refusals = []Refusal{refusal}
	return result
}

// ResultOf returns the result of a step that only succeeds or fails.
func ResultOf(err error) Result {
	if drift := (*DriftError)(nil); errors.As(err, &drift) {
		return Result{Status: Drifted, Err: err}
	} else if err != nil {
		return Result{Status: Failed, Err: err}
	}
	return Result{Status: Done}
}
