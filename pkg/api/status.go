package api

import "time"

// Phase is where an upgrade stands.
type Phase string

// The phases. Those that end in -ing mean that a command is running, or has more to do.
const (
	PhaseNone        Phase = "none"
	PhaseInstalling  Phase = "installing"
	PhaseCanary      Phase = "canary"
	PhasePromoting   Phase = "promoting"
	PhasePromoted    Phase = "promoted"
	PhaseRollingBack Phase = "rolling-back"
	PhaseRolledBack  Phase = "rolled-back"
	PhaseFinalizing  Phase = "finalizing"
	PhaseFinalized   Phase = "finalized"
)

// TakeOverCaveat is what to know before canary takes over a revision that someone else installed.
const TakeOverCaveat = "Rollback leaves it and the CRDs installed, and undoes no tag or label that was moved by hand."

// Upgrade names the two sides of an upgrade.
type Upgrade struct {
	From         string `json:"from,omitempty"`
	To           string `json:"to,omitempty"`
	FromRevision string `json:"fromRevision,omitempty"`
	ToRevision   string `json:"toRevision,omitempty"`
}

// StatusReport is the output of status.
type StatusReport struct {
	TypeMeta
	Cluster        string `json:"cluster"`
	Kubernetes     string `json:"kubernetes"`
	IstioNamespace string `json:"istioNamespace"`
	Phase          Phase  `json:"phase"`
	Upgrade
	Revisions  []RevisionStatus  `json:"revisions"`
	Tags       []TagStatus       `json:"tags"`
	Namespaces []NamespaceStatus `json:"namespaces"`
	Gateways   []GatewayStatus   `json:"gateways"`
	NodeAgents []NodeAgentStatus `json:"nodeAgents,omitempty"`
	Machines   []MachineStatus   `json:"machines,omitempty"`
	// Mesh is set where the mesh spans several clusters.
	Mesh *Membership `json:"mesh,omitempty"`
	// Wave is the one that has begun to move, and has not passed its gates.
	Wave *WaveStatus `json:"wave,omitempty"`
	// Waves are all that this upgrade has begun, oldest first.
	Waves []WaveRecord `json:"waves,omitempty"`
	// Unjudged is what has moved without a verdict of every gate.
	Unjudged []Problem `json:"unjudged,omitempty"`
	Waivers  []string  `json:"waivers,omitempty"`
	// WaiverReasons are those that a config file gave, by waiver.
	WaiverReasons map[string]string `json:"waiverReasons,omitempty"`
	// Findings are what is broken in the mesh now, whatever the upgrade.
	Findings []Finding `json:"findings,omitempty"`
	// TakeOver is an upgrade that was begun without the plugin, and that canary would go on with.
	TakeOver *Upgrade       `json:"takeOver,omitempty"`
	History  []HistoryEntry `json:"history,omitempty"`
	Part     *StatusPart    `json:"part,omitempty"`
	// Advice is left out where no istiod tells its version.
	Advice *Advice `json:"advice,omitempty"`
	// Unseen lists what could not be read; the tables may lack it.
	Unseen []string `json:"unseen,omitempty"`
	Sources
	Next string `json:"next"`
}

// RevisionStatus is one control plane. Installed is false for a revision that only proxies still name.
type RevisionStatus struct {
	Name      string `json:"name"`
	Installed bool   `json:"installed"`
	Version   string `json:"version,omitempty"`
	Installer string `json:"installer,omitempty"`
	// Remote is set where its istiod runs outside the cluster, so that its pods cannot be counted.
	Remote bool `json:"remote,omitempty"`
	// Primary is the context that runs its istiod, where that was given. Ready and Replicas are then counted there.
	Primary string `json:"primary,omitempty"`
	// GitOwner names the Argo CD or Flux object that installed it.
	GitOwner string   `json:"gitOwner,omitempty"`
	Ready    int      `json:"ready"`
	Replicas int      `json:"replicas"`
	Tags     []string `json:"tags"`
	Proxies  int      `json:"proxies"`
}

// TagStatus is one revision tag, with the number of namespaces that follow it.
type TagStatus struct {
	Name       string `json:"name"`
	Revision   string `json:"revision"`
	Namespaces int    `json:"namespaces"`
}

// NamespaceStatus is one namespace of the mesh.
type NamespaceStatus struct {
	Name string `json:"name"`
	// Labels are its injection labels, as key=value.
	Labels []string `json:"labels"`
	// Revision is the one that would inject a new pod.
	Revision string `json:"revision,omitempty"`
	// Ambient is set where its pods are in the mesh without a sidecar.
	Ambient bool `json:"ambient,omitempty"`
	// Proxies counts running proxies by revision.
	Proxies map[string]int `json:"proxies"`
}

// GatewayStatus is one gateway or waypoint.
type GatewayStatus struct {
	Object
	Type     string         `json:"type"`
	Ready    int            `json:"ready"`
	Replicas int            `json:"replicas"`
	Proxies  map[string]int `json:"proxies"`
}

// NodeAgentStatus is istio-cni or ztunnel.
type NodeAgentStatus struct {
	Object
	Version  string `json:"version"`
	Ready    int    `json:"ready"`
	Replicas int    `json:"replicas"`
}

// WaveStatus is a wave under way.
type WaveStatus struct {
	Workloads []WaveWorkload `json:"workloads"`
	// SoakEnds is set once its gates have begun to watch.
	SoakEnds time.Time `json:"soakEnds,omitzero"`
	// Failed names the gates that it has failed, and must still pass.
	Failed []string `json:"failed,omitempty"`
}

// WaveWorkload counts a workload's pods that are ready on the new revision.
type WaveWorkload struct {
	Object
	Moved    int `json:"moved"`
	Replicas int `json:"replicas"`
	// Failed names the gate that failed its wave.
	Failed string `json:"failed,omitempty"`
}

// WaveRecord is one try of one wave. Ended and Result are left out where it was cut short.
type WaveRecord struct {
	Title   string      `json:"title"`
	Began   time.Time   `json:"began"`
	Ended   time.Time   `json:"ended,omitzero"`
	Members []Object    `json:"members"`
	Result  GateResult  `json:"result,omitempty"`
	Gates   []GateCheck `json:"gates,omitempty"`
	// Skipped names the gates that --skip-gates turned off.
	Skipped []string      `json:"skipped,omitempty"`
	Traffic []WaveTraffic `json:"traffic,omitempty"`
	// RolledBack is set where its own run, or a rollback of the whole mesh, took it back.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// WaveTraffic counts a wave's requests, and those that ended in 5xx or a gRPC error, as one end reported them.
type WaveTraffic struct {
	// Reporter is source or destination.
	Reporter       string `json:"reporter"`
	Requests       int    `json:"requests"`
	Errors         int    `json:"errors"`
	RequestsBefore int    `json:"requestsBefore"`
	ErrorsBefore   int    `json:"errorsBefore"`
}

// HistoryEntry records who ran what, and when. Outcome is empty if the command did not reach its end.
type HistoryEntry struct {
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Command string    `json:"command"`
	Outcome Outcome   `json:"outcome,omitempty"`
}
