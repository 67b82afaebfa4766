// Package progress is the vocabulary in which running commands tell the operator what they do.
package progress

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/api"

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
)

// Event is one thing that happened. Its text may come from the cluster.
type Event struct {
	Kind        Kind
	Object      api.Object
	Message     string
	Done, Total int
}

// Func receives events, from several goroutines at once.
type Func func(Event)
