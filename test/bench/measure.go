//go:build unix

package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// cost is what one whole process took.
type cost struct{ seconds, mebibytes, processor float64 }

// stopwatchArgument makes this program run and measure the command that follows.
const stopwatchArgument = "stopwatch"

// stopwatch is a small process of its own, because a child's peak memory starts at that of its parent,
// and the lab's is large.
func stopwatch(command []string) (exitCode int) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	began := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	seconds, mebibytes := time.Since(began).Seconds(), 0.0
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		mebibytes = float64(usage.Maxrss) / 1024
		if runtime.GOOS == "darwin" {
			mebibytes /= 1024
		}
	}
	processor := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	fmt.Fprintf(os.Stderr, "\n%f %f %f", seconds, mebibytes, processor.Seconds())
	return cmd.ProcessState.ExitCode()
}

// measure runs a command to its end, and returns its standard output too. It may exit 0, or with one of the codes.
func measure(cmd *exec.Cmd, codes ...int) (spent cost, output []byte, err error) {
	cmd.Args = slices.Concat([]string{"bench", stopwatchArgument, cmd.Path}, cmd.Args[1:])
	if cmd.Path, err = os.Executable(); err != nil {
		return spent, nil, err
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !slices.Contains(codes, cmd.ProcessState.ExitCode()) {
		return spent, nil, fmt.Errorf("%s: %w\n%s%s", cmd.Args[2:], err, tail(stdout.Bytes()), tail(stderr.Bytes()))
	}
	lastLine := stderr.Bytes()[bytes.LastIndexByte(stderr.Bytes(), '\n')+1:]
	_, err = fmt.Sscan(string(lastLine), &spent.seconds, &spent.mebibytes, &spent.processor)
	return spent, stdout.Bytes(), err
}

func tail(output []byte) []byte { return output[max(0, len(output)-2000):] }

// medians takes turns between the contestants, so that a busy spell slows them all alike.
func medians(runs int, contestants ...func() (cost, error)) ([]cost, error) {
	all := make([][]cost, len(contestants))
	for range runs {
		for i, contestant := range contestants {
			spent, err := contestant()
			if err != nil {
				return nil, err
			}
			all[i] = append(all[i], spent)
		}
	}
	costs := make([]cost, len(contestants))
	for i, runs := range all {
		var seconds, memory, processor []float64
		for _, run := range runs {
			seconds, memory = append(seconds, run.seconds), append(memory, run.mebibytes)
			processor = append(processor, run.processor)
		}
		costs[i] = cost{median(seconds), median(memory), median(processor)}
	}
	return costs, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
