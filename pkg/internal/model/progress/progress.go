// Package progress is the vocabulary in which running commands tell the operator what they do.
package progress

import (
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Kind says what an event announces.
type Kind int

// The kinds of event.
const (
	// Info is a line of its own, such as "waiting for the lock".
	Info Kind = iota
	// Stage opens a stage of the plan. Message is its title; Done counts the stages before it.
	Stage
	// Started, Finished and Failed follow one step. Failed also covers a step that is skipped.
	Started
	Finished
	Failed
	// Count says that Done of Total items are through. It can come many times a second.
	Count
	// Soaking says that the gates watch the wave, and Judged, in one word, how that ended.
	Soaking
	Judged
)

// Event is one thing that happened. Its text may come from the cluster.
type Event struct {
	Kind        Kind
	Object      api.Object
	Message     string
	Done, Total int
	// Until is when a soak ends, or the wait for a workload that has started to move.
	Until time.Time
}

// Func receives events, from several goroutines at once.
type Func func(Event)
