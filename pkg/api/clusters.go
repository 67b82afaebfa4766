package api

// ClustersReport is the output of a command that was given --contexts.
type ClustersReport struct {
	TypeMeta
	Command string `json:"command"`
	// ExitCode is the worst of the clusters'.
	ExitCode int `json:"exitCode"`
	// Clusters are in the order given.
	Clusters []ClusterResult `json:"clusters"`
	// Meshes are those that span several clusters.
	Meshes []MeshSpan `json:"meshes,omitempty"`
	// PlanDigest stands for the plans of all clusters, in their order. --expect-plan takes it.
	PlanDigest string `json:"planDigest,omitempty"`
	Summary    string `json:"summary,omitempty"`
	Next       string `json:"next,omitempty"`
}

// ClusterState says how far a command got in one cluster.
type ClusterState string

// The states.
const (
	// ClusterReported means that the cluster has a report.
	ClusterReported ClusterState = "reported"
	// ClusterUnknown means that it could not be read.
	ClusterUnknown ClusterState = "unknown"
	ClusterFailed  ClusterState = "failed"
	// ClusterNotBegun means that the command stopped before its turn.
	ClusterNotBegun ClusterState = "not-begun"
	// ClusterNotConcerned means that it has nothing for the command to do.
	ClusterNotConcerned ClusterState = "not-concerned"
)

// ClusterResult is what a command came to in one cluster. Its report is the one that the command gives alone.
type ClusterResult struct {
	Context  string       `json:"context"`
	State    ClusterState `json:"state"`
	ExitCode int          `json:"exitCode"`
	// Reason explains every state but reported.
	Reason string `json:"reason,omitempty"`

	Status    *StatusReport    `json:"status,omitempty"`
	Precheck  *PrecheckReport  `json:"precheck,omitempty"`
	Advice    *AdviceReport    `json:"advice,omitempty"`
	ProxyDiff *ProxyDiffReport `json:"proxyDiff,omitempty"`
	Run       *RunReport       `json:"run,omitempty"`
	// EarlierRun is the first of a cluster's two turns: the install before a move, or all but east-west gateways.
	EarlierRun *RunReport `json:"earlierRun,omitempty"`
}

// MeshSpan is one mesh in several clusters.
type MeshSpan struct {
	// Topology is multi-primary, primary-remote or both, or empty where the clusters given do not tell.
	Topology string `json:"topology,omitempty"`
	// Contexts are those given, and NotGiven the Istio names of the mesh's other clusters.
	Contexts []string `json:"contexts"`
	NotGiven []string `json:"notGiven,omitempty"`
}

// ClusterRole says where a cluster's istiod runs, and whom it serves.
type ClusterRole string

// The roles.
const (
	RolePrimary ClusterRole = "primary"
	RoleRemote  ClusterRole = "remote"
)

// Membership is a cluster's place in a mesh that spans several.
type Membership struct {
	// Name is Istio's name for the cluster.
	Name    string      `json:"name,omitempty"`
	Network string      `json:"network,omitempty"`
	Role    ClusterRole `json:"role"`
	// Primary is the context whose istiod serves a remote, if that was given.
	Primary string `json:"primary,omitempty"`
	// Peers are the other contexts of the mesh, and NotGiven the Istio names of its remaining clusters.
	Peers    []string `json:"peers,omitempty"`
	NotGiven []string `json:"notGiven,omitempty"`
}

// MachineStatus is a WorkloadEntry, a WorkloadGroup, or a Proxy that is connected without a pod.
type MachineStatus struct {
	Object
	Address string `json:"address,omitempty"`
	// Revisions are those that it is connected to, or last was.
	Revisions []string `json:"revisions"`
	Connected bool     `json:"connected"`
	// NoProxy marks an entry that only names an endpoint.
	NoProxy bool `json:"noProxy,omitempty"`
	// Fix says what to change on it, while it holds up finalize.
	Fix string `json:"fix,omitempty"`
}
