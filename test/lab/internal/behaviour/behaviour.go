// Package behaviour reads the annotations that tell a simulated pod how to act.
package behaviour

import (
	"math"
	"strconv"
)

// The annotations are documented where package lab exports them.
const (
	Finish            = "lab.meshupgrade.io/finish"
	RequestsPerSecond = "lab.meshupgrade.io/requests-per-second"
	NeverReady        = "lab.meshupgrade.io/never-ready"
	RejectConfig      = "lab.meshupgrade.io/reject-config"
	FailRequests      = "lab.meshupgrade.io/fail-requests"
	FailGRPC          = "lab.meshupgrade.io/fail-grpc"
	CrashLoop         = "lab.meshupgrade.io/crash-loop"

	AnyVersion = "*"
)

// Behaviour is what a pod's annotations ask of it.
type Behaviour struct {
	RequestsPerSecond float64
	Finish            bool
	NeverReady        bool
	RejectConfig      bool
	FailRequests      bool
	FailGRPC          bool
	CrashLoop         bool
}

// Of returns the behaviour of a pod whose proxy or istiod has the given version, if any.
func Of(annotations map[string]string, version string) Behaviour {
	applies := func(key string) bool {
		value := annotations[key]
		return value == AnyVersion || (value != "" && value == version)
	}
	rate, err := strconv.ParseFloat(annotations[RequestsPerSecond], 64)
	if err != nil || rate < 0 || math.IsNaN(rate) || math.IsInf(rate, 0) {
		rate = 0
	}
	return Behaviour{
		RequestsPerSecond: rate,
		Finish:            annotations[Finish] == "true",
		NeverReady:        applies(NeverReady),
		RejectConfig:      applies(RejectConfig),
		FailRequests:      applies(FailRequests),
		FailGRPC:          applies(FailGRPC),
		CrashLoop:         applies(CrashLoop),
	}
}
