package api

// PrecheckPart says that -n has narrowed the findings. It counts those that name something outside the namespace,
// or no object at all. The verdict and the exit code still cover them.
type PrecheckPart struct {
	Namespace     string `json:"namespace"`
	OtherBlockers int    `json:"otherBlockers"`
	OtherWarnings int    `json:"otherWarnings"`
	OtherNotes    int    `json:"otherNotes"`
	OtherWaived   int    `json:"otherWaived"`
}

// StatusPart says that -n has narrowed the status, and counts what is left out.
type StatusPart struct {
	Namespace          string `json:"namespace"`
	OtherNamespaces    int    `json:"otherNamespaces"`
	OtherProxies       int    `json:"otherProxies"`
	OtherGateways      int    `json:"otherGateways"`
	OtherWaveWorkloads int    `json:"otherWaveWorkloads"`
	OtherSourceChanges int    `json:"otherSourceChanges"`
}
