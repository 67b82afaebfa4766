package lab

import "github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/behaviour"

// Pod annotations that steer the simulation. They also take effect on a running pod.
const (
	// AnnotationFinish set to "true" makes a Job's pod succeed. Without it the pod keeps running.
	AnnotationFinish = behaviour.Finish
	// AnnotationRequestsPerSecond is the rate at which the proxy's istio_requests_total grows.
	AnnotationRequestsPerSecond = behaviour.RequestsPerSecond
)

// Pod annotations that plant a fault. The value is the proxy version that has
// the fault, such as NewVersion, or AnyVersion.
const (
	// AnnotationNeverReady keeps the pod unready.
	AnnotationNeverReady = behaviour.NeverReady
	// AnnotationRejectConfig makes the proxy NACK its listeners. The pod is still ready.
	AnnotationRejectConfig = behaviour.RejectConfig
	// AnnotationFailRequests answers half of the requests with 503.
	AnnotationFailRequests = behaviour.FailRequests
	// AnnotationFailGRPC makes the requests gRPC, and ends half of them with HTTP 200 and status 14.
	AnnotationFailGRPC = behaviour.FailGRPC
	// AnnotationCrashLoop raises the proxy's restartCount every two seconds. The pod is
	// still ready; together with AnnotationNeverReady it is in CrashLoopBackOff.
	AnnotationCrashLoop = behaviour.CrashLoop
)

// AnyVersion, as the value of a fault annotation, applies it to every pod that carries it.
const AnyVersion = behaviour.AnyVersion
