// Package record is the content of the journal: what an upgrade must remember because the cluster cannot tell it.
// Its JSON form is a file format. Rename nothing, and add only what is safe to lose, as older releases drop it.
package record

import (
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Record is the part that holds no credential.
type Record struct {
	api.Upgrade
	Phase api.Phase `json:"phase"`
	// Adopted is set where the new revision was there before canary, so rollback leaves it installed.
	Adopted bool `json:"adopted,omitempty"`
	// Recovered is set where the overlay was worked out from the old revision, and so describes no gateway.
	Recovered bool     `json:"recovered,omitempty"`
	Charts    string   `json:"charts,omitempty"`
	Waivers   []string `json:"waivers,omitempty"`
	// Reasons are those given for waivers.
	Reasons map[string]string `json:"reasons,omitempty"`
	// Covered lists, by rule, the objects that were shown when their waiver was given.
	Covered map[string][]api.Object `json:"covered,omitzero"`
	// Helm is set where Helm installed the old revision.
	Helm *HelmReleases `json:"helm,omitempty"`
	// Upgraded lists the releases of gateways and node agents that were given a new chart.
	Upgraded []step.HelmUndo `json:"upgraded,omitempty"`
	// HelmRuns have begun, or were about to, and are not known to have ended.
	HelmRuns []step.HelmRun `json:"helmRuns,omitempty"`
	// Held namespaces stay on the old revision until they are named again.
	Held []string `json:"held,omitempty"`
	// Edited holds the earlier value of every field that was written, or was about to be.
	Edited []Edited `json:"edited,omitempty"`
	// Created lists the objects that did not exist before, other than those of the new revision.
	Created []step.Ref `json:"created,omitempty"`
	// Unhealthy workloads lacked ready pods before they moved, so rollback does not wait for them.
	Unhealthy []api.Object `json:"unhealthy,omitempty"`
	// Evicted workloads were moved by eviction, so rollback may evict them again.
	Evicted []api.Object `json:"evicted,omitempty"`
	// Unstartable workloads had their pods refused on the old revision too.
	Unstartable []step.Refusal `json:"unstartable,omitempty"`
	// Wave holds every workload that has begun to move and has not passed its gates.
	Wave *step.Wave `json:"wave,omitempty"`
	// Exposed workloads lead to the new revision ahead of their wave, so their pods may get there by themselves.
	Exposed []step.Member `json:"exposed,omitempty"`
	// Sources are the changes that the team's files were last said to need. They outlast the upgrade.
	Sources []source.Change `json:"sources,omitempty"`
	// Waves are the account of this upgrade, and outlast it.
	Waves []api.WaveRecord `json:"waves,omitempty"`
	// Kept holds the options of a run that has not finished.
	Kept    *Kept              `json:"kept,omitempty"`
	History []api.HistoryEntry `json:"history,omitempty"`
}

// Private is the part that can hold credentials.
type Private struct {
	// Overlay is the merged install overlay, as YAML.
	Overlay string `json:"overlay,omitempty"`
	// Shared, if set, takes its place for istioctl's gateways and node agents.
	Shared string `json:"shared,omitempty"`
	// Replaced holds whole objects as they were before being rendered again.
	Replaced []*unstructured.Unstructured `json:"replaced,omitempty"`
	// Prometheus and Queries belong to Record.Kept.
	Prometheus
	Queries []string `json:"queries,omitempty"`
}

// HelmReleases names the releases of an upgrade. Base is zero where no release owns the CRDs.
type HelmReleases struct {
	Base mesh.ReleaseName `json:"base,omitzero"`
	From mesh.ReleaseName `json:"from"`
	To   mesh.ReleaseName `json:"to"`
	// DefaultRevision is what the base release's values said, as they may name default or leave it out.
	DefaultRevision string `json:"defaultRevision,omitempty"`
}

// Kept is what the next run takes over from an unfinished one.
type Kept struct {
	Options
	// Command is the one that Waves were given to.
	Command string `json:"command"`
	// Scripted is set where it had a gate command. That is never stored: whoever can write the journal could plant one.
	Scripted bool `json:"scripted,omitempty"`
	// AwaitScript lists the workloads that the gate command failed, or has yet to judge.
	AwaitScript []api.Object `json:"awaitScript,omitempty"`
}

// Options are the flags that shape waves and gates, under their own names. Nil means not given.
type Options struct {
	Waves            *string          `json:"waves,omitempty"`
	Strategy         *string          `json:"strategy,omitempty"`
	OnFailure        *string          `json:"on-failure,omitempty"`
	Soak             *metav1.Duration `json:"soak,omitempty"`
	Skip             *[]string        `json:"skip-gates,omitempty"`
	MaxErrorIncrease *float64         `json:"max-error-increase,omitempty"`
	MinRequests      *int             `json:"min-requests,omitempty"`
	RequireTraffic   *bool            `json:"require-traffic,omitempty"`
}

// Over fills in what is not given from other options.
func (o Options) Over(other Options) Options {
	merged := step.Convert(other, &Options{})
	return *step.Convert(o, merged)
}

// Phases lists those that a record can be in.
var Phases = []api.Phase{
	api.PhaseInstalling, api.PhaseCanary, api.PhasePromoting, api.PhasePromoted,
	api.PhaseRollingBack, api.PhaseFinalizing, api.PhaseRolledBack, api.PhaseFinalized,
}

// Check says why a record cannot be one that the plugin wrote.
func (r *Record) Check() error {
	_, err := release.Parse(r.To)
	switch {
	case !slices.Contains(Phases, r.Phase):
		return fmt.Errorf("%q is not a phase", r.Phase)
	case r.FromRevision == "" || r.ToRevision == "" || r.FromRevision == r.ToRevision:
		return errors.New("it does not name two revisions")
	}
	return err
}

// Active reports whether an upgrade has begun and not ended. A nil record has none.
func (r *Record) Active() bool {
	return r != nil && r.Phase != api.PhaseRolledBack && r.Phase != api.PhaseFinalized
}

// Clone returns a copy that shares nothing. That of nil is nil.
func (r *Record) Clone() *Record {
	if r == nil {
		return nil
	}
	return step.Convert(r, &Record{})
}

// The errors with which a journal turns a writer away.
var (
	// ErrLocked is wrapped together with the holder's name.
	ErrLocked   = errors.New("the upgrade is locked")
	ErrLockLost = errors.New("lost the lock on the upgrade")
)
