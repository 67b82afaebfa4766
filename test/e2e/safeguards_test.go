package e2e

import "testing"

func TestSafeguards(t *testing.T) {
	m := newScenarioMesh(t, "minimal")

	m.scenario(t, "a refused relabel is taken back", m.refusedEverywhere("relabel"))
	m.scenario(t, "a refused tag is taken back", m.refusedEverywhere("tags"))
	m.scenario(t, "one refused namespace stops the waves after it", m.refusedAmongGood)

	m.scenario(t, "a partly unready workload moves and is judged", m.partlyUnreadyPasses)
	m.scenario(t, "a partly unready workload fails the traffic gate", m.partlyUnreadyFailsTraffic)
	m.scenario(t, "a partly unready workload fails the gate command", m.partlyUnreadyFailsCommand)
	m.scenario(t, "unreadable counters are unknown", m.unreadableCounters)
	m.scenario(t, "pods that vanish in the soak fail the ready gate", m.podsVanishInSoak)
	m.scenario(t, "denied, unrouted and reset requests are failures", m.failuresBelow500)
	m.scenario(t, "the gate command reaches the cluster in use", m.gateCommandCluster)

	m.scenario(t, "a slow rollout is no stall", m.slowRollout)
	m.scenario(t, "a missed progress deadline ends the wait", m.missedProgressDeadline)

	m.scenario(t, "rollback goes on past a denied label", m.rollbackPastDenial("", "namespaces"))
	m.scenario(t, "rollback goes on past a denied restart", m.rollbackPastDenial("apps", "deployments"))
	m.scenario(t, "rollback within a full quota, without surge", m.rollbackInFullQuota(0))
	m.scenario(t, "rollback within a full quota, with surge", m.rollbackInFullQuota(1))
	m.scenario(t, "rollback needs no Prometheus", m.rollbackWithoutPrometheus)
	m.scenario(t, "a wave goes back alone", m.waveGoesBackAlone)

	m.scenario(t, "a blocker added at the prompt stops the move", m.blockerAtPrompt)
	m.scenario(t, "a waiver of unknown previews covers no later workload", m.laterUnknownPreview)
	m.scenario(t, "a waiver of a rule covers no later object", m.laterFinding)

	m.scenario(t, "an unfinished run keeps its options", m.keptOptions)
	m.scenario(t, "a wave that failed the gate command waits for it", m.failedUnderCommand)
	m.scenario(t, "a wave that was cut waits for its gate command", m.cutUnderCommand)
	m.scenario(t, "a failed wave is judged again after another has moved", m.failedWaveOutlastsNext)
	m.scenario(t, "a failed wave blocks finalize", m.failedWaveBlocksFinalize)
	m.scenario(t, "a cut wave blocks finalize", m.cutWaveBlocksFinalize)
}

func TestSafeguardsWithGateway(t *testing.T) {
	m := newScenarioMesh(t, "default", "--set", routeAuthSetting+"=true")

	m.scenario(t, "the gateway keeps another's edit through rollback", m.gatewayEditSurvives)
	m.scenario(t, "the guide rolls back without Prometheus", m.guideRollsBackWithoutPrometheus)
	m.scenario(t, "promote takes no new setting from --set", m.promoteWithChangedSet)
	m.scenario(t, "promote takes no new setting from a file", m.promoteWithChangedFile)
	m.scenario(t, "a connected virtual machine blocks finalize", m.connectedWorkloadEntry)
}
