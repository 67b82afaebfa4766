// Package e2e runs the built plugin against labs, and judges it by what the cluster shows.
//
// The harness is in the harness_*_test.go files; every other file is one topic. A lab is costly,
// so a topic starts one and runs ordered subtests on it with step.
package e2e
